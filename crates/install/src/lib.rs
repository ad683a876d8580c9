//! Making a client that is started plainly use the gateway, and undoing that.
//!
//! - [`Plan`] is what `enable` would still have to do, which is also the drift.
//! - [`undo`] replays the journal that the plan writes ahead of each change.
//! - [`supervisor`] holds the gateway's port and keeps it running, under a service manager or without.
//! - [`hosts`] is the part that runs as root in that mode.

mod backup;
mod file;
pub mod hosts;
mod installation;
mod json;
mod plan;
mod secret;
pub mod sessions;
mod step;
pub mod supervisor;
pub mod undo;

use config::Paths;
use control::hook::{Call, HookEvent};

pub use installation::Installation;
pub use plan::Plan;
pub use secret::Secret;
pub use step::{Step, check_port};
pub use supervisor::revive;

/// What the journal calls the changes that `enable` makes.
pub const FEATURE: &str = "enable";

/// What a hook does before it calls the gateway. It fails silently, as hooks must.
pub fn on_hook(paths: &Paths, call: &Call) {
    if let (HookEvent::Start { .. }, Some(pid)) = (&call.event, call.client.pid) {
        sessions::register(paths, pid);
    }
    if !matches!(call.event, HookEvent::End { .. }) {
        revive(paths);
        // A session in the background has outlived the `run` that kept its gateway alive.
        let address = std::env::var(config::env::GATEWAY).ok().and_then(|it| it.parse().ok());
        if address.is_some() && !control::daemon::is_claimed(paths) {
            _ = control::daemon::ensure_running(paths, address);
        }
    }
}
