//! No wrong result, leak or loss under default settings.

mod requests;
mod summaries;
