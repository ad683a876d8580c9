//! Choosing the hotspot, and forgetting it.

use anyhow::{Context, Result, anyhow, ensure};
use config::hotspot::Name;
use config::{Paths, Settings};
use control::Answer;
use control::machine::HotspotSet;
use host::secrets;
use serde_json::json;
use store::journal::{Entry, Journal, Undo};

use crate::machine::{set, undo, with_journal};

/// Fails with what this machine lacks.
pub async fn check_machine(paths: &Paths) -> Result<()> {
    super::missing(&Settings::load(paths)?.hotspot).await.map_or(Ok(()), |it| Err(anyhow!(it)))
}

pub async fn choose(paths: &Paths, HotspotSet { name, password }: HotspotSet) -> Result<Answer> {
    let name: Name = name.parse().map_err(anyhow::Error::msg)?;
    check_machine(paths).await?;
    let (entry, secret) = (entry(&name), secret(&name));
    if let Some(password) = password.filter(|it| !it.is_empty()) {
        let raw_key = password.len() == 64 && password.bytes().all(|it| it.is_ascii_hexdigit());
        let phrase = (8..=63).contains(&password.len()) && !password.contains(char::is_control);
        ensure!(phrase || raw_key, "a Wi-Fi password has 8 to 63 characters");
        let (home, entry) = (paths.clone(), entry.clone());
        with_journal(paths, move |journal| {
            let replaces = journal.entries().contains(&entry);
            journal.record(entry.clone())?;
            let stored = secrets::set(&home, &secret, &password);
            if stored.is_err() && !replaces {
                // Or `off` and `uninstall` would need the keychain that is not there.
                journal.strike(&entry.what)?;
            }
            Ok(stored?)
        })
        .await?;
    }
    set(paths, FEATURE, json!({ "name": name }))?;
    undo(paths, move |it| it.feature == FEATURE && *it != entry).await?;
    Ok(Answer { text: format!("The hotspot is {name}. `pauseless hotspot test` tries a join.") })
}

pub async fn turn_off(paths: &Paths) -> Result<Answer> {
    config::unset(paths, "hotspot.name")?;
    undo(paths, |entry| entry.feature == FEATURE).await?;
    Ok(Answer { text: "No hotspot is set, and no password is stored.".into() })
}

/// The journal knows whether there is one, so a machine without a keychain is never asked.
pub(super) fn stored(paths: &Paths, name: &Name) -> Result<Option<String>> {
    if !Journal::read(paths)?.contains(&entry(name)) {
        return Ok(None);
    }
    let gone = "its password is gone from the keychain: run `pauseless hotspot set` again";
    secrets::get(paths, &secret(name))?.context(gone).map(Some)
}

/// It has the network in its name, so a password is never offered to another network.
fn secret(name: &Name) -> String {
    format!("hotspot {}", name.as_str())
}

fn entry(name: &Name) -> Entry {
    Entry::new(FEATURE, format!("the password of {name}"), Undo::Secret { name: secret(name) })
}

const FEATURE: &str = "hotspot";
