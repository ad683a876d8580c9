//! This process's own use of the processor and of memory.

/// Runs `work` on a thread that gives way to others, and waits for it.
pub fn at_low_priority<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let lowered = || {
        // Only on Linux does a thread have a priority of its own.
        if cfg!(target_os = "linux") {
            _ = rustix::process::nice(10);
        }
        work()
    };
    let outcome = std::thread::scope(|scope| scope.spawn(lowered).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Has the allocator give large blocks back at once. Left alone, glibc's keeps the largest that each
/// thread has ever used, and a long session's memory only grows.
pub fn keep_little_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: these calls take two numbers, and lock the allocator's state themselves.
    unsafe {
        use nix::libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, mallopt};
        mallopt(M_ARENA_MAX, 2);
        mallopt(M_MMAP_THRESHOLD, 1 << 20);
        mallopt(M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// Gives back the pages that are free in the midst of the heap.
pub fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: it takes a number, and locks the allocator's state itself.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
