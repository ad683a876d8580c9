//! Claude Code's transcripts: their requests, and how much work a session did.

mod line;
mod moved;
mod name;
mod reader;
mod work;

pub use moved::find_moved;
pub use name::read_recent_name;
pub use reader::read;
pub use work::read_work;
