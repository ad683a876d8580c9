//! A secondary's key, from a variable or the keychain.

use std::collections::HashMap;
use std::sync::Arc;

use config::overflow::{Secondary, Slot};
use config::{Paths, Settings};
use host::blocking;
use parking_lot::Mutex;
use store::journal::{Journal, Undo};

use super::Overflow;

/// A secondary's key. The type has no `Debug`, so that a key cannot reach a log.
#[derive(Clone)]
pub struct Key {
    /// `None` for a server that may need none.
    pub secret: Option<String>,
    /// Where the key came from, or why there is none.
    pub source: String,
}

impl Key {
    /// Removes the key from a text, since providers quote a key that they refuse.
    pub fn hidden_in(&self, text: &str) -> String {
        self.secret.as_ref().map_or_else(|| text.into(), |secret| text.replace(secret, "[key]"))
    }
}

/// The keychain is asked once for each version of the settings, and again after a refusal.
#[derive(Default)]
pub struct Cache(Mutex<HashMap<Slot, (Arc<Settings>, Key)>>);

impl Cache {
    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

impl Overflow {
    /// Finds the secondary's key. An error says how the user can provide one.
    pub(super) async fn key(&self, secondary: &Secondary) -> Result<Key, String> {
        let (settings, slot) = (self.core.settings.get(), secondary.slot());
        // One provider's key must never go to the provider that was set up before it.
        if settings.secondary(slot).as_ref() != Some(secondary) {
            return Err("the secondary has changed".into());
        }
        let known = self.keys.0.lock().get(&slot).cloned();
        if let Some((_, key)) = known.filter(|(read_for, _)| Arc::ptr_eq(read_for, &settings)) {
            return Ok(key);
        }
        let (paths, wanted) = (self.core.paths.clone(), secondary.clone());
        let key = blocking(move || find(&paths, &wanted)).await?;
        self.keys.0.lock().insert(slot, (settings, key.clone()));
        Ok(key)
    }

    /// Reads the key anew, and returns a sentence that says where it came from.
    pub(super) async fn check_key(&self, secondary: &Secondary) -> Result<String, String> {
        self.keys.clear();
        self.last_errors.clear(secondary);
        self.key(secondary).await.map(|key| match key.secret {
            Some(_) => {
                format!("the gateway reads the key for {} from {}", secondary.name, key.source)
            }
            None => format!("no key for {} is stored, so none is sent", secondary.name),
        })
    }
}

fn find(paths: &Paths, secondary: &Secondary) -> Result<Key, String> {
    let found = |secret: String, source: String| {
        let secret = Some(secret.trim().to_owned()).filter(|secret| !secret.is_empty());
        secret.is_some().then_some(Key { secret, source })
    };
    let variable = |name: &str| found(std::env::var(name).ok()?, format!("the variable {name}"));
    let (provider, name) = (&secondary.name, secondary.keychain_name());
    let store = format!("{} --key-stdin", secondary.slot().setup_command());
    if let Some(name) = &secondary.key_env {
        return variable(name).ok_or_else(|| {
            let remedy = match control::daemon::is_supervised(paths) {
                true => "It runs as a service, which sees no shell's variables, so store the key",
                false => "Run `pauseless stop` and start again from a shell that has it, or store the key",
            };
            format!(
                "the gateway has no variable {name} with the key for {provider}. {remedy}: \
                 `printenv {name} | {store}`"
            )
        });
    }
    let stored = host::secrets::get(paths, &name);
    let why_not = match &stored {
        Ok(_) => format!("no key for {provider} is stored; `{store}` stores one"),
        Err(error) => {
            format!("the gateway {error}. In that case, store the key again with `{store}`")
        }
    };
    let stored = stored.ok().flatten().and_then(|secret| found(secret, "the keychain".into()));
    let was_stored = || {
        let (undo, entries) = (Undo::Secret { name }, Journal::read(paths).unwrap_or_default());
        entries.iter().any(|entry| entry.undo == undo)
    };
    match stored.or_else(|| variable(secondary.usual_key_env?)) {
        Some(key) => Ok(key),
        None if secondary.needs_key() || was_stored() => Err(why_not),
        None => Ok(Key { secret: None, source: why_not }),
    }
}
