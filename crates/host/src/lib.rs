//! The machine that pauseless runs on, macOS and Linux behind one interface.

mod notify;
pub mod process;

pub use notify::notify;
