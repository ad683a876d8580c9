//! Joining a phone's hotspot when the computer is offline.

mod status;
mod switch;

pub use status::{LoopState, lid_shut, status};
pub use switch::{check_support, choose, stored_password, turn_off};

pub const NONE_SET: &str = "no hotspot is set: `pauseless hotspot set NAME` sets one";
