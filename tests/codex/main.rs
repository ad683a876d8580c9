//! Codex through the gateway: scripted on the virtual clock, and the real one under `scripts/e2e`.

mod simulator;
