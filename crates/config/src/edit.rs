//! Reading and changing one setting by its dotted name, keeping the file's comments and layout.

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Key, Table, TableLike};

use crate::parse::{unknown_setting, with_lowercase_names};
use crate::{Error, Paths, Settings, files};

/// The settings at or under `name`, with their values. The empty name stands for all of them.
pub fn get(settings: &Settings, name: &str) -> Result<Vec<(String, Value)>, Error> {
    let name = name.to_lowercase();
    let section = format!("{name}.");
    let mut found = flatten(settings);
    found.retain(|(key, _)| name.is_empty() || *key == name || key.starts_with(&section));
    match found.is_empty() {
        true => Err(Error::Refused(unknown_setting(&name, std::iter::empty()))),
        false => Ok(found),
    }
}

/// Stores values, all or none. Each is read as TOML (`true`, `3`, `["a"]`), or else as plain text.
pub fn set(paths: &Paths, changes: &[(&str, &str)]) -> Result<Settings, Error> {
    rewrite(paths, |document| {
        for (name, text) in changes {
            let typed = text.parse::<toml_edit::Value>().ok();
            let mut outcome = Ok(());
            for mut value in typed.into_iter().chain([(*text).into()]) {
                let (table, key) = parent(document, name)?;
                let slot = table.entry(&key).or_insert(Item::None);
                if let Some(old) = slot.as_value() {
                    *value.decor_mut() = old.decor().clone();
                }
                *slot = Item::Value(value);
                let checked = Settings::parse(&document.to_string(), &paths.settings).map(drop);
                // The first complaint is about the value as it was typed.
                outcome = if checked.is_ok() { checked } else { outcome.and(checked) };
                if outcome.is_ok() {
                    break;
                }
            }
            outcome.map_err(|error| match error {
                Error::Invalid { problem, .. } => {
                    Error::Refused(format!("cannot set `{name}`: {problem}"))
                }
                other => other,
            })?;
        }
        Ok(())
    })
}

/// Returns a setting to its default.
pub fn unset(paths: &Paths, name: &str) -> Result<Settings, Error> {
    rewrite(paths, |document| {
        let (table, key) = parent(document, name)?;
        match table.remove(&key) {
            Some(_) => Ok(()),
            None => get(&Settings::default(), name).map(drop),
        }
    })
}

pub(crate) fn rewrite(
    paths: &Paths,
    change: impl FnOnce(&mut DocumentMut) -> Result<(), Error>,
) -> Result<Settings, Error> {
    // Two commands at once must not lose each other's change.
    let _lock = files::lock(&paths.settings_lock())?;

    let text = files::read_text(&paths.settings)?.unwrap_or_default();
    let mut document = match with_lowercase_names(&text).parse::<DocumentMut>() {
        Ok(document) => document,
        Err(error) => {
            Settings::parse(&text, &paths.settings)?;
            return Err(Error::Refused(error.to_string()));
        }
    };
    change(&mut document)?;
    let text = document.to_string();
    let settings = Settings::parse(&text, &paths.settings)?;
    files::write_private(&paths.settings, text.as_bytes())?;
    Ok(settings)
}

/// The table that holds `name`, created if need be, and the name's last part.
pub(crate) fn parent<'a>(
    document: &'a mut DocumentMut,
    name: &str,
) -> Result<(&'a mut dyn TableLike, String), Error> {
    let unknown = || Error::Refused(unknown_setting(name, std::iter::empty()));
    let mut keys = Key::parse(&name.to_lowercase()).map_err(|_| unknown())?;
    let last = keys.pop().ok_or_else(unknown)?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in keys {
        let mut section = Table::new();
        section.set_implicit(true);
        let item = table.entry(key.get()).or_insert(Item::Table(section));
        table = item.as_table_like_mut().ok_or_else(unknown)?;
    }
    Ok((table, last.get().to_owned()))
}

pub(crate) fn flatten(settings: &Settings) -> Vec<(String, Value)> {
    fn walk(name: String, value: Value, found: &mut Vec<(String, Value)>) {
        let Value::Object(section) = value else {
            return found.push((name, value));
        };
        for (key, value) in section {
            let key = Key::new(key).to_string();
            walk(if name.is_empty() { key } else { format!("{name}.{key}") }, value, found);
        }
    }
    let mut found = Vec::new();
    walk(String::new(), serde_json::json!(settings), &mut found);
    found
}
