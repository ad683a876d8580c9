//! The computer that pauseless runs on, macOS and Linux behind one interface.

mod bus;
mod notify;
pub mod power;
pub mod process;
pub mod program;
pub mod resources;
pub mod secrets;
pub mod service;
pub mod stand_in;
pub mod trust;
pub mod wifi;

pub use notify::notify;

/// An async runtime that works on the thread that drives it.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Runs work that waits for the disk, or takes more than a moment, off the runtime's thread.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task.
        Err(_) => std::future::pending().await,
    }
}
