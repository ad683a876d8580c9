//! What pauseless keeps in SQLite. Each part has a file of its own, so that a long write to the
//! archive never holds up a checkpoint, and damage to one leaves the others usable.

pub mod archive;
pub mod checkpoints;
pub mod choices;
mod database;
pub mod handoffs;
pub mod journal;
pub mod labels;
pub mod ledger;
mod reopening;
pub mod retention;

pub use database::Error;
pub use reopening::{Fault, Reopening};
