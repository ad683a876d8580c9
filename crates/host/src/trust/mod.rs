//! Standing in for the API's host: a local certificate authority, the system's trust in it, and
//! the hosts file.

mod authority;
pub mod hosts_file;
pub mod store;

pub use authority::{Authority, Leaf};
