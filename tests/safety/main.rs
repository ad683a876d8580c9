//! No wrong result, leak or loss under default settings.

mod authority;
mod forgetting;
#[allow(dead_code, reason = "the handoff suite uses the rest")]
#[path = "../handoff/rig.rs"]
mod handoff_rig;
mod handoffs;
mod identity;
#[cfg(target_os = "linux")]
mod large_results;
mod launching;
mod requests;
mod settings_slips;
mod storage_faults;
mod stored_first;
mod summaries;
