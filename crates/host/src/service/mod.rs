//! Services under launchd and systemd: the user's own, and the system's, which run as root.

mod definition;
mod script;
pub mod system;
pub mod user;

use std::path::PathBuf;

pub use script::Script;

/// A process that is started at login or boot, and again whenever it fails.
#[derive(Clone, Debug, Default)]
pub struct Service {
    /// One lowercase word, such as `gateway`.
    pub name: String,
    pub description: String,
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Arguments for a run of the program after each end, a crash too. Only systemd can do that.
    pub after_end: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manager {
    Launchd,
    Systemd,
}

impl Manager {
    /// The one of this platform, which need not be running.
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    /// What the manager calls a service of ours.
    pub fn label(self, name: &str) -> String {
        match self {
            Self::Launchd => format!("local.pauseless.{name}"),
            Self::Systemd => format!("pauseless-{name}.service"),
        }
    }

    fn file_name(self, name: &str) -> String {
        match self {
            Self::Launchd => format!("{}.plist", self.label(name)),
            Self::Systemd => self.label(name),
        }
    }
}

impl std::fmt::Display for Manager {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Launchd => "launchd",
            Self::Systemd => "systemd",
        })
    }
}

/// Loads a launchd job afresh. `bootout` returns before the job is gone, and until then
/// `bootstrap` fails.
fn bootstrap(script: Script, domain: &str, label: &str, file: &str) -> Script {
    script
        .attempt(["launchctl", "bootout", &format!("{domain}/{label}")])
        .attempt(["launchctl", "enable", &format!("{domain}/{label}")])
        .insist(["launchctl", "bootstrap", domain, file])
}
