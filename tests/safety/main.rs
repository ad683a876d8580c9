//! No wrong result, leak or loss under default settings.

mod authority;
mod forgetting;
mod identity;
mod launching;
mod requests;
mod settings_slips;
mod storage_faults;
mod summaries;
