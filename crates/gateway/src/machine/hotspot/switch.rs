//! Choosing the hotspot, and forgetting it.

use anyhow::{Context, Result, anyhow, ensure};
use config::hotspot::Name;
use config::{Paths, Settings};
use control::Answer;
use control::machine::HotspotSet;
use host::secrets;
use install::Secret;
use serde_json::json;
use store::journal::Journal;

use crate::blocking;
use crate::machine::{set, undo};

/// Fails with what this machine lacks.
pub async fn check_machine(paths: &Paths) -> Result<()> {
    super::missing(&Settings::load(paths)?.hotspot).await.map_or(Ok(()), |it| Err(anyhow!(it)))
}

pub async fn choose(paths: &Paths, HotspotSet { name, password }: HotspotSet) -> Result<Answer> {
    let name: Name = name.parse().map_err(anyhow::Error::msg)?;
    check_machine(paths).await?;
    let (given, mut note) = (password.filter(|password| !password.is_empty()), "");
    let password = match Settings::load(paths)?.hotspot.name {
        // A corrected name keeps its password.
        Some(old) if given.is_none() && old != name => {
            let paths = paths.clone();
            let kept = blocking(move || stored(&paths, &old)).await?;
            if kept.is_some() {
                note = " It keeps the stored password; for an open network, turn the hotspot off first.";
            }
            kept
        }
        _ => given,
    };
    if let Some(password) = password {
        let raw_key = password.len() == 64 && password.bytes().all(|it| it.is_ascii_hexdigit());
        let phrase = (8..=63).contains(&password.len()) && !password.contains(char::is_control);
        ensure!(phrase || raw_key, "a Wi-Fi password has 8 to 63 characters");
        let (paths, secret) = (paths.clone(), secret(&name));
        blocking(move || secret.store(&paths, &password)).await?;
    }
    set(paths, FEATURE, json!({ "name": name }))?;
    let kept = secret(&name).entry();
    undo(paths, move |it| it.feature == FEATURE && *it != kept).await?;
    Ok(Answer {
        text: format!("The hotspot is {name}.{note} `pauseless hotspot test` tries a join."),
    })
}

pub async fn turn_off(paths: &Paths) -> Result<Answer> {
    config::unset(paths, "hotspot.name")?;
    undo(paths, |entry| entry.feature == FEATURE).await?;
    Ok(Answer { text: "No hotspot is set, and no password is stored.".into() })
}

/// The journal knows whether there is one, so a machine without a keychain is never asked.
pub(super) fn stored(paths: &Paths, name: &Name) -> Result<Option<String>> {
    let secret = secret(name);
    if !Journal::read(paths)?.contains(&secret.entry()) {
        return Ok(None);
    }
    let gone = "its password is gone from the keychain: run `pauseless hotspot set` again";
    secrets::get(paths, &secret.name)?.context(gone).map(Some)
}

/// It has the network in its name, so a hand edit of the name offers it to no other network.
fn secret(name: &Name) -> Secret {
    let what = format!("the password of {name}");
    Secret { feature: FEATURE, what, name: format!("hotspot {}", name.as_str()) }
}

const FEATURE: &str = "hotspot";
