//! Making plain claude use the gateway, and undoing that.
