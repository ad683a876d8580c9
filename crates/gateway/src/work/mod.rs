//! What the gateway does of its own accord.

mod archiving;
mod changes;
mod follow;
mod idle;
mod jobs;
pub mod own_call;
pub mod summary;
pub mod upkeep;
