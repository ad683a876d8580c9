//! The journal's file, in each of its versions.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Entry, Undo};

pub fn write(entries: &[Entry]) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec_pretty(&json!({ "version": VERSION, "entries": entries }))
}

/// The error completes a sentence about the file.
pub fn read(text: &str) -> Result<Vec<Entry>, String> {
    let damaged = |error| {
        format!("is damaged ({error}): mend it, or undo what it lists by hand and delete it")
    };
    let file: Value = serde_json::from_str(text).map_err(damaged)?;
    match file["version"].as_u64() {
        None if file.is_array() => Vec::deserialize(file).map(name_clients).map_err(damaged),
        Some(version) if version > VERSION => {
            Err("is from a newer pauseless, and is left untouched: use that one".into())
        }
        _ => Vec::deserialize(&file["entries"]).map_err(damaged),
    }
}

/// Version 1 was a bare list, in which all that `enable` changed was for Claude Code, apart from
/// the gateway's own start and its service.
fn name_clients(entries: Vec<Entry>) -> Vec<Entry> {
    let service = entries.iter().find(|it| matches!(it.undo, Undo::UserService { .. }));
    let service = service.map(|it| it.what.clone()).unwrap_or_default();
    let name = |entry: Entry| {
        let is_shared = match &entry.undo {
            Undo::UserService { .. } => true,
            Undo::Remove { path } => {
                path.ends_with("enabled.json") || service.contains(&format!("{}/", path.display()))
            }
            _ => false,
        };
        let client = (entry.feature == "enable" && !is_shared).then_some("claude");
        entry.for_client(client)
    };
    entries.into_iter().map(name).collect()
}

const VERSION: u64 = 2;
