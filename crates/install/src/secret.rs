//! Putting a secret in the keychain so that it can be undone.

use config::Paths;
use store::journal::{Entry, Journal, Undo};

#[derive(Clone)]
pub struct Secret {
    pub feature: &'static str,
    /// What it is, for a person to read.
    pub what: String,
    /// The secret's name in the keychain.
    pub name: String,
}

impl Secret {
    pub fn entry(&self) -> Entry {
        Entry::new(self.feature, &self.what, Undo::Secret { name: self.name.clone() })
    }

    pub fn store(&self, paths: &Paths, value: &str) -> anyhow::Result<()> {
        let mut journal = Journal::open(paths)?;
        let replaces = journal.entries().contains(&self.entry());
        journal.record(self.entry())?;
        let stored = host::secrets::set(paths, &self.name, value);
        if stored.is_err() && !replaces {
            // Its undo would need the keychain that is not there.
            journal.strike(&self.what)?;
        }
        Ok(stored?)
    }
}
