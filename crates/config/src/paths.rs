//! Where pauseless keeps its files.

use std::io;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::env;

/// The settings file, and the folder for everything else. Nothing is created until it is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Paths {
    pub settings: PathBuf,
    pub data: PathBuf,
}

impl Paths {
    /// `PAUSELESS_HOME` if it is set, or else the platform's folders.
    pub fn discover() -> io::Result<Self> {
        if let Some(home) = env::folder(env::HOME) {
            return Ok(Self::under(&std::path::absolute(home)?));
        }
        let platform = etcetera::base_strategy::choose_native_strategy().map_err(|_| {
            io::Error::other(format!("cannot find a home folder: set HOME or {}", env::HOME))
        })?;
        let data = platform.data_dir().join("pauseless");
        // macOS reserves its preferences folder for property lists.
        let settings_dir = match cfg!(target_os = "macos") {
            true => data.clone(),
            false => platform.config_dir().join("pauseless"),
        };
        Ok(Self { settings: settings_dir.join("config.toml"), data })
    }

    pub fn under(home: &Path) -> Self {
        Self { settings: home.join("config.toml"), data: home.to_owned() }
    }

    /// Whether pauseless makes a file of this name in the data folder.
    pub fn owns(name: &str) -> bool {
        NAMES.iter().any(|ours| match name.strip_prefix(ours) {
            Some("") => true,
            Some("-wal" | "-shm" | "-journal") => ours.ends_with(".db"),
            Some(rest) if ours.ends_with(".log") => {
                rest.strip_prefix('.').is_some_and(|number| number.parse::<u32>().is_ok())
            }
            _ => false,
        })
    }
}

/// Names each file once, for its method and for [`Paths::owns`].
macro_rules! data_files {
    ($($(#[$doc:meta])* $method:ident: $name:literal,)+) => {
        impl Paths {
            $($(#[$doc])* pub fn $method(&self) -> PathBuf {
                self.data.join($name)
            })+
        }

        const NAMES: &[&str] = &[$($name),+];
    };
}

data_files! {
    /// The checkpoints, and what is known of each conversation.
    database: "pauseless.db",
    archive: "archive.db",
    /// What was forgotten, and the sessions for which compaction is off.
    choices: "choices.db",
    ledger: "ledger.db",
    handoffs: "handoffs.db",
    log: "gateway.log",
    /// Locked by the running gateway, and holds its address.
    lock: "gateway.lock",
    /// Locked by the running supervisor, and holds its process id.
    supervisor_lock: "keeper.lock",
    settings_lock: "config.lock",
    /// The settings that were last in force. See [`crate::accepted`].
    accepted_settings: "accepted.toml",
    /// The secret that the control API asks for.
    token: "token",
    routes: "routes",
    /// While this folder exists, secrets are files in it, and the keychain is not touched.
    secrets: "secrets",
    /// The local authority's key, and after it the certificate.
    authority: "authority.key",
    authority_lock: "authority.lock",
    journal: "undo.json",
    journal_lock: "undo.lock",
    /// Exists from the first step of `enable` to the last of `disable`.
    installation: "enabled.json",
    /// A file for each client that is running.
    clients: "clients",
    /// A file for each running client that uses the gateway as its proxy, and must not be decrypted.
    unread_clients: "unread",
    /// The slash commands, for a session from `run`.
    plugin: "plugin",
    /// The plans' limits, as last reported.
    limits: "limits.json",
    /// Windows and other limits that errors and compactions have shown.
    learned_limits: "learned-limits.json",
    /// Where the API's real host was last found.
    api_addresses: "api-addresses.json",
    /// Leads a browser to the dashboard.
    sign_in_page: "dashboard.html",
    /// Exists once the first-use notice has been shown.
    introduced: "introduced",
    /// Exists in the throwaway home of `pauseless demo`.
    demo_mark: "demo.mark",
}
