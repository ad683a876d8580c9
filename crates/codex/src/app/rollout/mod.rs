//! Rollouts: the files in which Codex keeps its threads, a line for each event.

mod files;
mod identity;
mod line;
mod reader;
mod work;

pub use files::{find, history, thread_name, thread_names};
pub use line::is_rollout;
pub use reader::read;
pub use work::read_work;
