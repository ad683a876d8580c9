//! Summaries, swaps, and all that keeps a long session within its limits.

mod authority;
mod bounds;
mod context;
mod dialogue;
mod findings;
mod identity;
mod invalid_summaries;
#[cfg(target_os = "linux")]
mod large_results;
mod limits;
mod loses_nothing;
mod pins;
mod real_client;
mod requests;
mod summaries;
mod swaps;
