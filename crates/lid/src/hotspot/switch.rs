//! Choosing the hotspot, and forgetting it.

use anyhow::{Context, Result, anyhow, ensure};
use config::Paths;
use config::hotspot::Name;
use control::Answer;
use control::lid::HotspotSet;
use host::{blocking, secrets};
use install::Secret;
use serde_json::json;
use store::journal::Journal;

use super::status::missing;
use crate::{load_settings, set, undo};

/// Fails with what this computer lacks.
pub async fn check_support(paths: &Paths) -> Result<()> {
    let missing = missing(&load_settings(paths).await?.hotspot).await;
    missing.map_or(Ok(()), |missing| Err(anyhow!(missing)))
}

pub async fn choose(paths: &Paths, HotspotSet { name, password }: HotspotSet) -> Result<Answer> {
    let name: Name = name.parse().map_err(anyhow::Error::msg)?;
    check_support(paths).await?;
    let (given, mut note) = (password.filter(|password| !password.is_empty()), "");
    let password = match load_settings(paths).await?.hotspot.name {
        // A corrected name keeps its password.
        Some(old) if given.is_none() && old != name => {
            let paths = paths.clone();
            let kept = blocking(move || stored_password(&paths, &old)).await?;
            if kept.is_some() {
                note = " It keeps the stored password; for an open network, turn the hotspot off first.";
            }
            kept
        }
        _ => given,
    };
    if let Some(password) = password {
        let raw_key = password.len() == 64 && password.bytes().all(|byte| byte.is_ascii_hexdigit());
        let phrase = (8..=63).contains(&password.len()) && !password.contains(char::is_control);
        ensure!(phrase || raw_key, "a Wi-Fi password has 8 to 63 characters");
        let (paths, secret) = (paths.clone(), secret(&name));
        blocking(move || secret.store(&paths, &password)).await?;
    }
    set(paths, FEATURE, json!({ "name": name })).await?;
    let kept = secret(&name).entry();
    undo(paths, move |entry| entry.feature == FEATURE && *entry != kept).await?;
    Ok(Answer {
        text: format!("The hotspot is {name}.{note} `pauseless hotspot test` tries a join."),
    })
}

pub async fn turn_off(paths: &Paths) -> Result<Answer> {
    let owned = paths.clone();
    blocking(move || config::unset(&owned, "hotspot.name")).await?;
    undo(paths, |entry| entry.feature == FEATURE).await?;
    Ok(Answer { text: "No hotspot is set, and no password is stored.".into() })
}

/// The journal knows whether there is one, so a computer without a keychain is never asked.
pub fn stored_password(paths: &Paths, name: &Name) -> Result<Option<String>> {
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
