//! Storing a secondary's key, and proving that the running gateway can read it.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use client::ClientApp;
use config::overflow::{Mode, Secondary, Slot};
use config::{Paths, Settings};
use control::{Check, Client, daemon};
use install::Secret;
use store::journal::{Entry, Undo};

use crate::CLIENTS;

/// What `doctor` says of the keys. Only a gateway that runs can tell.
pub fn findings(paths: &Paths, settings: &Settings) -> Vec<anyhow::Result<String>> {
    let is_in_use = settings.overflow.mode != Mode::Off && settings.secondaries().next().is_some();
    let Some(gateway) = Client::connect(paths).ok().filter(|_| is_in_use) else {
        return Vec::new();
    };
    match ask(gateway, "") {
        Ok(found) => {
            found.into_iter().map(|it| it.map_err(|it| anyhow!("overflow: {it}"))).collect()
        }
        Err(error) => vec![Err(error.context("overflow's keys cannot be checked"))],
    }
}

/// Starts no gateway: one that was started here would keep this shell's variables.
pub fn prove(
    paths: &Paths,
    client: &dyn ClientApp,
    secondary: &Secondary,
) -> anyhow::Result<String> {
    if daemon::find(paths).is_none() && !daemon::is_supervised(paths) {
        return Ok(match &secondary.key_env {
            Some(name) => format!(
                "No gateway is running. Start it from a shell that has {name}; under `pauseless \
                 enable` it sees no shell's variables, and needs a stored key."
            ),
            None => "No gateway is running, so none has read the key yet.".into(),
        });
    }
    let found = ask(daemon::ensure_running(paths, None)?, &format!("?agent={}", client.id()))?;
    let found =
        found.into_iter().next().context("the gateway has not taken up the new settings")?;
    let detail = found.map_err(|problem| anyhow!("the settings are saved, but {problem}"))?;
    Ok(format!("Checked: {detail}."))
}

fn ask(gateway: Client, query: &str) -> anyhow::Result<Vec<Result<String, String>>> {
    let checks: Vec<Check> =
        gateway.with_timeout(CHECK_TIME).post(&format!("/overflow/keys{query}"), &())?;
    Ok(checks.into_iter().map(|it| if it.ok { Ok(it.detail) } else { Err(it.detail) }).collect())
}

/// `text` is as it was typed or piped.
pub fn store(
    paths: &Paths,
    client: &dyn ClientApp,
    secondary: &Secondary,
    text: &str,
) -> anyhow::Result<()> {
    let key = text.trim_start_matches('\u{feff}').trim();
    ensure!(!key.is_empty(), "no key was given; nothing was changed");
    ensure!(
        key.bytes().all(|byte| byte.is_ascii_graphic()),
        "a key is one word of plain characters; nothing was changed"
    );
    let mut others =
        CLIENTS.iter().filter(|other| other.api() != client.api() && secondary.is_native());
    if let Some(other) = others.find(|other| other.api().issued(key)) {
        let name = other.name();
        bail!(
            "this is a key for the API of {name}, and not for {}; nothing was changed",
            secondary.name
        );
    }
    let origin = secondary.url.origin().ascii_serialization();
    let what = match client.overflow()?.fixed_url_setting() {
        None => format!("the key for {origin}"),
        Some(_) => format!("the key for {} at {origin}", client.name()),
    };
    let stored =
        Secret { feature: FEATURE, what, name: secondary.keychain_name() }.store(paths, key);
    stored.context("nothing was changed (--key-env takes the key from a variable instead)")
}

/// Whether this change to the computer is a key that was stored for `slot`.
pub fn is_stored_for(entry: &Entry, slot: Slot) -> bool {
    entry.feature == FEATURE
        && matches!(&entry.undo, Undo::Secret { name } if name.starts_with(slot.keychain_prefix()))
}

const FEATURE: &str = "overflow";
/// A locked keychain waits a minute for its password, for each key.
const CHECK_TIME: Duration = Duration::from_secs(150);
