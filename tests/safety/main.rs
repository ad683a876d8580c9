//! No wrong result, leak or loss under default settings.

mod requests;
mod summaries;
mod forgetting;
mod storage_faults;
