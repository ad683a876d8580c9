//! The machine that pauseless runs on, macOS and Linux behind one interface.

mod notify;
pub mod process;
mod repository;
pub mod secrets;
pub mod service;
pub mod trust;

pub use notify::notify;
pub use repository::repository;
