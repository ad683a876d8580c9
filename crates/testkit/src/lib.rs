//! What the tests of pauseless share.
//!
//! - [`Home`] is a throwaway home, and the real binary in it.
//! - [`World`] adds the simulator, and a gateway on the simulator's clock.
//! - [`Claude`], [`codex`] and [`Screen`] drive the real clients, headless and in a terminal. Tests
//!   that use them are `#[ignore]`d, and `scripts/e2e` runs them.
//! - [`Browser`] drives Chromium, and `laptop` stands in for a computer's power and Wi-Fi.

mod browser;
mod claude;
pub mod codex;
pub mod findings;
mod home;
#[cfg(all(feature = "laptop", target_os = "linux"))]
pub mod laptop;
pub mod net;
mod screen;
mod world;

use std::time::{Duration, Instant};

pub use browser::Browser;
pub use claude::Claude;
pub use home::{Home, Ran, free_address};
pub use screen::Screen;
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

/// Long, so that a busy computer fails no test.
pub const PATIENCE: Duration = Duration::from_secs(120);
