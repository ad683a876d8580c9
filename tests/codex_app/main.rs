//! Codex as a program: how it is started, its hooks, and what pauseless reads of its files.

mod estimate;
mod launch;
mod real_client;
