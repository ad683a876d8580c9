//! Which agents a command is about when `--agent` names none.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Context, ensure};
use client::ClientApp;
use install::Installation;

use crate::CLIENTS;

pub type Client = &'static dyn ClientApp;

pub fn enabled(installation: Option<&Installation>) -> Vec<Client> {
    let is_enabled = |client: &Client| installation.is_some_and(|it| it.has(*client));
    CLIENTS.iter().filter(is_enabled).collect()
}

/// The clients whose program is on `PATH`, or else the default one.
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

/// The clients that are enabled, or else those that are installed. The list is never empty.
pub fn in_use(installation: Option<&Installation>) -> Vec<Client> {
    Some(enabled(installation)).filter(|it| !it.is_empty()).unwrap_or_else(installed)
}

/// Runs the client's program to learn its version. An error says how to mend the installation.
pub fn version(client: Client) -> anyhow::Result<String> {
    let (program, name) = (client.spec().program, client.name());
    let output = Command::new(program).arg("--version").output();
    let output =
        output.ok().with_context(|| format!("`{program}` is not on PATH: install {name}"))?;
    ensure!(output.status.success(), "`{program} --version` fails: install {name} again");
    Ok(format!("{program} is {}", String::from_utf8_lossy(&output.stdout).trim()))
}

/// Lists the clients' commands, as in "`claude` and `codex`".
pub fn programs(clients: &[Client]) -> String {
    let quoted = clients.iter().map(|client| format!("`{}`", client.spec().program));
    quoted.collect::<Vec<_>>().join(" and ")
}
