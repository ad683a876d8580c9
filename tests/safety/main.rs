//! No wrong result, leak or loss under default settings.

mod forgetting;
mod identity;
mod requests;
mod storage_faults;
mod summaries;
