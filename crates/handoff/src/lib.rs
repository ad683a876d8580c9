//! HANDOFF.md: brief, write, commit.
