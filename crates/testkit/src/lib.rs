//! What the tests of pauseless share.
//!
//! - [`Home`] is a throwaway home, and the real binary in it.
//! - [`World`] adds the simulator, and a gateway on the simulator's clock.
//! - [`Claude`] and [`Screen`] drive the real client, headless and in a terminal. Tests that use
//!   them are `#[ignore]`d, and `scripts/e2e` runs them.

mod claude;
mod home;
pub mod net;
mod world;

use std::time::{Duration, Instant};

pub use claude::{Claude, Screen};
pub use home::{Home, Ran, free_address};
pub use world::World;

/// Waits for something that another process is about to do.
#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    let start = Instant::now();
    while !check() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Long, so that a busy machine fails no test.
pub const PATIENCE: Duration = Duration::from_secs(120);
