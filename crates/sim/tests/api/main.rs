//! The simulator's own strictness: each rule refuses what it should, and no more.

mod agent;
mod cache;
mod compaction;
mod faults;
mod personalities;
mod responses;
mod support;
mod thinking;
mod threads;
mod transport;
mod validity;
