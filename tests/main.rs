//! The tests of the whole program, in one module for each page of the manual. `formats` and `terminal`
//! cut across the features. The seeded simulation is a binary of its own, so that it can be built alone.

mod clients;
mod codex;
mod compaction;
mod cost;
mod dashboard;
mod formats;
mod handoffs;
mod idle;
mod install;
#[cfg(target_os = "linux")]
mod lid_and_hotspot;
mod overflow;
mod plan;
mod privacy;
mod recall;
mod servers;
mod settings;
mod terminal;
mod usage;
