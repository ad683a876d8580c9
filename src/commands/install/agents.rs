//! Which agents a command is about when `--agent` names none.

use std::os::unix::fs::PermissionsExt;

use client::ClientApp;
use install::Installation;

use crate::CLIENTS;

pub type Client = &'static dyn ClientApp;

pub fn enabled(installation: Option<&Installation>) -> Vec<Client> {
    let is_enabled = |client: &Client| installation.is_some_and(|it| it.has(*client));
    CLIENTS.iter().filter(is_enabled).collect()
}

/// Those that are on `PATH`, or else the first of all.
pub fn installed() -> Vec<Client> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let is_installed = |client: &Client| {
        let files = std::env::split_paths(&folders).map(|it| it.join(client.spec().program));
        files
            .flat_map(|file| file.metadata())
            .any(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let found: Vec<_> = CLIENTS.iter().filter(is_installed).collect();
    if found.is_empty() { vec![CLIENTS.default] } else { found }
}

/// Those that are enabled, or else those that are installed. At least one.
pub fn in_use(installation: Option<&Installation>) -> Vec<Client> {
    Some(enabled(installation)).filter(|it| !it.is_empty()).unwrap_or_else(installed)
}

pub fn name(client: Client) -> &'static str {
    client.name()
}

/// Their commands, as in "`claude` and `codex`".
pub fn programs(clients: &[Client]) -> String {
    let quoted = clients.iter().map(|client| format!("`{}`", client.spec().program));
    quoted.collect::<Vec<_>>().join(" and ")
}
