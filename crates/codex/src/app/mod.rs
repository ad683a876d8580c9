//! Codex as a program: launch, settings, hooks, rollouts and forks.
