//! Making a client that is started plainly use the gateway, and undoing that.
//!
//! - [`Plan`] is what `enable` would still have to do, which is also the drift.
//! - [`undo`] replays the journal that the plan writes ahead of each change.
//! - [`leftovers`] finds our values in a client's files where the journal does not know them.
//! - [`supervisor`] holds the gateway's port and keeps it running, under a service manager or without.
//! - [`hosts`] is the part that runs as root in that mode.

mod backup;
mod file;
pub mod hosts;
mod installation;
mod json;
pub mod leftovers;
mod patch;
mod plan;
mod secret;
pub mod sessions;
mod step;
pub mod supervisor;
mod target;
mod toml;
pub mod undo;
pub mod unread;

use client::{Bypass, ClientApp};
use config::Paths;
use control::hook::{Call, HookEvent, HookResponse};

pub use installation::Installation;
pub use plan::{Plan, Served};
pub use secret::Secret;
pub use step::{Step, check_port};
pub use supervisor::revive;

/// What the journal calls the changes that `enable` makes.
pub const FEATURE: &str = "enable";
/// The name of the user's service that runs the supervisor.
const GATEWAY_SERVICE: &str = "gateway";

/// What a hook does before it calls the gateway. It fails silently, as hooks must.
pub fn on_hook(paths: &Paths, client: &dyn ClientApp, call: &Call) {
    // A process that serves many sessions outlives them, and so says nothing of which are open.
    let pid = call.client.pid.filter(|_| !client.spec().shares_process);
    if let (HookEvent::Start { .. }, Some(pid)) = (&call.event, pid) {
        sessions::register(&paths.clients(), pid);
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

/// What a hook answers in a session that goes past the gateway, which is told nothing of it. Putting
/// off such a session's own compaction would leave it with none.
pub fn on_bypass(paths: &Paths, call: &Call, bypass: Bypass) -> HookResponse {
    if let (Bypass::Unread, Some(pid)) = (bypass, call.client.pid) {
        unread::register(paths, pid);
    }
    let text = "this session does not go through the gateway, since its own settings win over ours";
    let is_command = matches!(call.event, HookEvent::Command { .. });
    HookResponse { block: is_command.then(|| text.into()), ..HookResponse::default() }
}
