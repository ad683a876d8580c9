//! What a session costs, and what pauseless is estimated to save.

mod estimate;
mod ledger;
