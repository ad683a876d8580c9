//! `enable`, its three modes, `doctor`, and undoing it all. `scripts/e2e` runs those that need more
//! than Rust.

mod bypass;
mod codex;
mod doctor;
#[cfg(target_os = "linux")]
mod hosts;
mod launch;
mod leaving;
mod leftovers;
mod overflow_key;
mod packaging;
mod proxy;
mod real_client;
mod run;
mod run_leftovers;
mod services;
mod settings;
mod supervisor;
mod support;
