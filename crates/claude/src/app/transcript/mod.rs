//! Claude Code's transcripts: their requests, and how much work a session did.

mod line;
mod reader;
mod work;

pub use reader::read;
pub use work::read_work;
