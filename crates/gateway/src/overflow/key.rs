//! The secondary's key, from a variable or the keychain.

use std::sync::Arc;

use config::overflow::Secondary;
use config::{Paths, Settings};
use host::blocking;
use parking_lot::Mutex;

use super::Overflow;

/// Has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Key {
    /// `None` for a server that may need none.
    pub secret: Option<String>,
    /// Where it came from, or why there is none.
    pub source: String,
}

impl Key {
    /// Providers quote a key that they refuse.
    pub fn hidden_in(&self, text: &str) -> String {
        self.secret.as_ref().map_or_else(|| text.into(), |secret| text.replace(secret, "[key]"))
    }
}

/// The keychain is asked once for each version of the settings, and again after a refusal.
#[derive(Default)]
pub struct Cache(Mutex<Option<(Arc<Settings>, Key)>>);

impl Cache {
    pub fn clear(&self) {
        *self.0.lock() = None;
    }
}

impl Overflow {
    pub(super) async fn key(&self, secondary: &Secondary) -> Result<Key, String> {
        let settings = self.core.settings.get();
        // One provider's key must never go to the one that was set up before it.
        if settings.overflow.secondary().as_ref() != Some(secondary) {
            return Err("the secondary has changed".into());
        }
        let known = self.key.0.lock().clone();
        if let Some((_, key)) = known.filter(|(read_for, _)| Arc::ptr_eq(read_for, &settings)) {
            return Ok(key);
        }
        let (paths, wanted) = (self.core.paths.clone(), secondary.clone());
        let key = blocking(move || find(&paths, &wanted)).await?;
        *self.key.0.lock() = Some((settings, key.clone()));
        Ok(key)
    }
}

fn find(paths: &Paths, secondary: &Secondary) -> Result<Key, String> {
    let found = |secret: String, source: String| {
        let secret = Some(secret.trim().to_owned()).filter(|secret| !secret.is_empty());
        secret.is_some().then_some(Key { secret, source })
    };
    let variable = |name: &str| found(std::env::var(name).ok()?, format!("the variable {name}"));
    if let Some(name) = &secondary.key_env {
        return variable(name).ok_or_else(|| {
            format!(
                "the gateway has no variable {name} with the key for {}; set it, run `pauseless \
                 stop`, and start again from that shell",
                secondary.name
            )
        });
    }
    let stored = host::secrets::get(paths, &secondary.keychain_name());
    let why_not = match &stored {
        Ok(_) => format!(
            "no key for {} is stored; `pauseless overflow setup` stores one",
            secondary.name
        ),
        Err(error) => error.to_string(),
    };
    let stored = stored.ok().flatten().and_then(|secret| found(secret, "the keychain".into()));
    match stored.or_else(|| variable(secondary.usual_key_env?)) {
        Some(key) => Ok(key),
        None if secondary.needs_key() => Err(why_not),
        None => Ok(Key { secret: None, source: why_not }),
    }
}
