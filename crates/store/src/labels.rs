//! The labels of all stored sessions, for a command that runs with no gateway.
//!
//! Names and titles come from the conversation, so they are kept with its text and go with it. The
//! rest is in the ledger too, which knows a session for longer.

use std::collections::HashMap;

use config::Paths;
use engine::label::{self, Label};

use crate::Error;
use crate::checkpoints::Checkpoints;
use crate::ledger::Ledger;

/// By session id, told apart from each other. It creates no file.
pub fn read(paths: &Paths) -> Result<HashMap<String, Label>, Error> {
    let billed = if paths.ledger().exists() { Ledger::open(paths)?.labels()? } else { Vec::new() };
    // Costs can be reported without names, whatever has happened to the text.
    let path = paths.database();
    let named = path.exists().then(|| Checkpoints::open(Some(&path))?.labels());
    Ok(merge(billed, named.and_then(Result::ok).unwrap_or_default()))
}

/// By session id, told apart from each other. The second list has the newer facts.
pub fn merge(older: Vec<Label>, newer: Vec<Label>) -> HashMap<String, Label> {
    let mut all = HashMap::<String, Label>::new();
    for mut label in older.into_iter().chain(newer) {
        if let Some(old) = all.remove(&label.session) {
            label.name = label.name.or(old.name);
            label.title = label.title.or(old.title);
            if label.repository.is_none() {
                (label.repository, label.branch) = (old.repository, old.branch);
            }
            if label.client.is_empty() {
                label.client = old.client;
            }
        }
        all.insert(label.session.clone(), label);
    }
    label::tell_apart(all.values_mut());
    all
}
