//! What is stored, what is never stored, and what a crash or a failing disk does to it.

mod crashes;
mod forgetting;
mod secrets;
mod storage_faults;
mod stored_first;
