//! Codex as a program: how it is started, its hooks, and what pauseless reads of its files.

mod estimate;
mod launch;
mod providers;
mod real_client;
