//! Reading and changing one setting by its dotted name, keeping the file's comments and layout.

use std::path::Path;

use serde_json::Value;
use toml_edit::{DocumentMut, Item};

use crate::accepted::{self, Held, InForce};
use crate::document::{self, parent};
use crate::names::{flatten, is_within, with_lowercase_names};
use crate::wording::unknown_setting;
use crate::{Error, Paths, Settings, files};

/// The settings at or under `name`, with their values. The empty name stands for all of them.
pub fn get(settings: &Settings, name: &str) -> Result<Vec<(String, Value)>, Error> {
    let mut found = flatten(settings);
    found.retain(|(key, _)| is_within(key, name));
    if found.is_empty() {
        return Err(Error::Refused(unknown_setting(&name.to_lowercase(), std::iter::empty())));
    }
    Ok(found)
}

impl InForce {
    /// Works as [`get`] does, but gives each quantity as the user wrote it: `"400k"` or
    /// `"3months"`.
    pub fn get(&self, name: &str) -> Result<Vec<(String, Value)>, Error> {
        let file = toml_edit::de::from_str::<Value>(&with_lowercase_names(&self.text));
        let written = flatten(&file.unwrap_or_default());
        let is_quantity = |text: &str| text.starts_with(|c: char| c.is_ascii_digit() || c == '$');
        let mut found = get(&self.settings, name)?;
        for (key, value) in found.iter_mut().filter(|(_, it)| it.is_string() || it.is_number()) {
            match written.iter().find(|(name, _)| name == key) {
                Some((_, Value::String(text))) if is_quantity(text) => *value = text.trim().into(),
                Some((_, number @ Value::Number(_))) => *value = number.clone(),
                _ => {}
            }
        }
        Ok(found)
    }
}

pub fn set(paths: &Paths, changes: &[(&str, &str)]) -> Result<Settings, Error> {
    Edit::Set(changes).apply(paths)
}

pub fn unset(paths: &Paths, name: &str) -> Result<Settings, Error> {
    Edit::Unset(name).apply(paths)
}

/// A change that the user has asked for. Unlike a hand edit, it is never held back.
#[derive(Clone, Copy)]
pub enum Edit<'a> {
    /// Stores values, all or none. Each is read as TOML (`true`, `3`, `["a"]`), or else as text.
    Set(&'a [(&'a str, &'a str)]),
    /// Returns a setting to its default.
    Unset(&'a str),
}

impl Edit<'_> {
    /// The settings that [`apply`](Self::apply) would put in force.
    pub fn preview(self, paths: &Paths) -> Result<Settings, Error> {
        Ok(self.draft(paths)?.in_force.settings)
    }

    pub fn apply(self, paths: &Paths) -> Result<Settings, Error> {
        let _lock = files::lock(&paths.settings_lock())?;
        self.draft(paths)?.save(paths)
    }

    fn draft(self, paths: &Paths) -> Result<Draft, Error> {
        let path = &paths.settings;
        match self {
            Self::Set(changes) => {
                let names: Vec<_> = changes.iter().map(|(name, _)| *name).collect();
                Draft::new(paths, &names, |document| {
                    changes.iter().try_for_each(|(name, text)| set_one(document, name, text, path))
                })
            }
            Self::Unset(name) => Draft::new(paths, &[name], |document| {
                let (table, key) = parent(document, name)?;
                match table.remove(&key) {
                    Some(_) => Ok(()),
                    None => get(&Settings::default(), name).map(drop),
                }
            }),
        }
    }
}

/// Changes the file. `confirmed` names what the change is about, so that it is not held back.
pub(crate) fn rewrite(
    paths: &Paths,
    confirmed: &[&str],
    change: impl FnOnce(&mut DocumentMut) -> Result<(), Error>,
) -> Result<Settings, Error> {
    // Two commands at once must not lose each other's change.
    let _lock = files::lock(&paths.settings_lock())?;
    Draft::new(paths, confirmed, change)?.save(paths)
}

/// A new text for the file, checked and not yet written.
struct Draft {
    text: String,
    in_force: InForce,
}

impl Draft {
    fn new(
        paths: &Paths,
        confirmed: &[&str],
        change: impl FnOnce(&mut DocumentMut) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let (path, accepted) = (&paths.settings, accepted::read(paths));
        let text = match InForce::over(paths, accepted.as_deref()) {
            // The file is blank, so the change is to the settings that are in force.
            Ok(in_force) if in_force.held == [Held::Everything] => in_force.text,
            _ => files::read_text(path)?.unwrap_or_default(),
        };
        let mut document = document::parse(&text, path)?;
        change(&mut document)?;
        let text = document.to_string();
        Ok(Self { in_force: InForce::resolve(&text, accepted.as_deref(), confirmed, path)?, text })
    }

    /// The file goes first: after a crash in between, the change is held and can be made again.
    fn save(self, paths: &Paths) -> Result<Settings, Error> {
        files::write_private(&paths.settings, self.text.as_bytes())?;
        accepted::write(paths, &self.in_force.text)?;
        Ok(self.in_force.settings)
    }
}

fn set_one(document: &mut DocumentMut, name: &str, text: &str, path: &Path) -> Result<(), Error> {
    let typed = text.parse::<toml_edit::Value>().ok();
    let earlier_mistake = Settings::parse(&document.to_string(), path).err();
    let mut first_problem = None;
    for mut value in typed.into_iter().chain([text.into()]) {
        let (table, key) = parent(document, name)?;
        let slot = table.entry(&key).or_insert(Item::None);
        if let Some(old) = slot.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *slot = Item::Value(value);
        match Settings::parse(&document.to_string(), path) {
            Ok(_) => return Ok(()),
            // The file has a mistake elsewhere, and the new value is not to blame.
            Err(Error::Invalid { problem, .. }) if matches!(&earlier_mistake, Some(Error::Invalid { problem: earlier, .. }) if *earlier == problem) =>
            {
                let mistake = earlier_mistake.map(|it| it.to_string()).unwrap_or_default();
                return Err(Error::Refused(format!(
                    "{mistake}. Mend that first, with `pauseless config edit`"
                )));
            }
            // The first problem is about the value as it was typed.
            Err(Error::Invalid { problem, .. }) => _ = first_problem.get_or_insert(problem),
            Err(other) => return Err(other),
        }
    }
    Err(Error::Refused(format!("cannot set `{name}`: {}", first_problem.unwrap_or_default())))
}
