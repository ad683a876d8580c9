//! Keeping the computer awake with its lid shut.

mod status;
mod switch;

pub use status::{LoopState, status};
pub use switch::{daemon_script, install_daemon, remove_daemon, turn_off, turn_on};
