//! What is stored, what is never stored, and what a crash or a failing disk does to it.

mod crashes;
mod deleted_folder;
mod forgetting;
mod secrets;
mod storage_faults;
mod storage_off;
mod stored_first;
