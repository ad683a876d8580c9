//! Reading and changing one setting by its dotted name, keeping the file's comments and layout.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Key, Table, TableLike};

use crate::accepted::{self, Held, InForce};
use crate::parse::{unknown_setting, with_lowercase_names};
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
    /// The same as [`get`], with each quantity as the user wrote it: `"400k"` or `"3months"`.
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
    /// Puts the file in force as it is.
    Accept,
    /// Writes the held values back into the file.
    Restore,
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
            Self::Accept => {
                let text = files::read_text(path)?.unwrap_or_default();
                Ok(Draft { in_force: InForce::resolve(&text, None, &[], path)?, text })
            }
            Self::Restore => {
                let in_force = InForce::load(paths)?;
                let accepted = document(&in_force.text, path)?;
                Draft::new(paths, &[], |document| {
                    let mut names = in_force.held.iter().copied().filter_map(Held::name);
                    names.try_for_each(|name| accepted::copy(name, &accepted, document))
                })
            }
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
        let mut document = document(&text, path)?;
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

/// The text as a document with lowercase names. Its values are not checked.
pub(crate) fn document(text: &str, path: &Path) -> Result<DocumentMut, Error> {
    with_lowercase_names(text).parse().or_else(|error: toml_edit::TomlError| {
        // This words the same error with its line.
        Settings::parse(text, path)?;
        Err(Error::Refused(crate::wording::syntax(error.message())))
    })
}

/// Whether `name` is `section`, or a setting in it. The empty section holds all.
pub(crate) fn is_within(name: &str, section: &str) -> bool {
    let rest = name.strip_prefix(&section.to_lowercase());
    section.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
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

pub(crate) fn flatten(settings: &impl Serialize) -> Vec<(String, Value)> {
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
