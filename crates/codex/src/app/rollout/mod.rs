//! Rollouts: the files in which Codex keeps its threads, a line for each event.

mod files;

pub use files::{find, thread_name};
