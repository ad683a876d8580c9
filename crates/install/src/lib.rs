//! Making plain `claude` use the gateway, and undoing that.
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

use client::setup::Originals;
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
pub fn on_hook(paths: &Paths, event: &HookEvent) {
    if matches!(event, HookEvent::Start { .. }) {
        sessions::register(paths);
        client::settings_file::sweep(paths);
        if let Some(originals) = Originals::inherited() {
            _ = originals.restore_in_shell();
            _ = client::environment::refresh_bundle(paths, &originals);
        }
    }
    if !matches!(event, HookEvent::End { .. }) {
        revive(paths);
        // A session in the background has outlived the `run` that kept its gateway alive.
        let address =
            std::env::var(client::environment::GATEWAY).ok().and_then(|it| it.parse().ok());
        if address.is_some() && !control::daemon::is_claimed(paths) {
            _ = control::daemon::ensure_running(paths, address);
        }
    }
}

/// Why a hook must hold this prompt back, if it must.
pub fn objection(call: &Call) -> Option<String> {
    let is_misled =
        call.event == HookEvent::Prompt && Originals::inherited()?.hides_base_url(call.client.pid?);
    is_misled.then(|| {
        format!(
            "this session was started with its own {}, which `pauseless enable` overrides, so your \
             key would go to another upstream. Start it with `pauseless run` in place of `claude`.",
            config::env::BASE_URL
        )
    })
}
