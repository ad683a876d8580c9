//! Making plain `claude` use the gateway, and undoing that.

pub mod json;
pub mod undo;
