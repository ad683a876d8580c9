//! The processor time that lid-closed work and the hotspot take, with their default timing.
//!
//! It runs on Linux, and needs what `scripts/e2e.d/lid.sh` installs.

#[cfg(target_os = "linux")]
mod linux;

fn main() {
    #[cfg(target_os = "linux")]
    linux::measure();
    #[cfg(not(target_os = "linux"))]
    println!("This benchmark runs only on Linux.");
}
