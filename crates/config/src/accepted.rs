//! Guarding against slips in the settings file: an editor that empties it while it saves, a sync
//! tool that cuts it short, a line or a digit that is lost.
//!
//! The settings last in force are kept in the data folder. Where the file differs from them in a way
//! that would send a request elsewhere, spend more or delete text, the accepted value stays in force
//! until a command confirms the change.

use std::path::Path;
use std::{fmt, io};

use toml_edit::{DocumentMut, Item};

use crate::edit::{self, flatten};
use crate::overflow::Mode;
use crate::{Error, Paths, Settings, files};

/// The settings that apply, and where they differ from the file.
#[derive(Debug)]
pub struct InForce {
    pub settings: Settings,
    pub held: Vec<Held>,
    /// The file with the held values in it. It is the next accepted copy.
    pub text: String,
}

/// A change in the file that is not in force.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Held {
    /// The file is empty or missing.
    Everything,
    Missing(&'static str),
    /// A limit on storage is lower.
    Lowered(&'static str),
    /// This setting is missing, and without it the secondary is another host.
    Secondary(&'static str),
}

impl InForce {
    pub fn load(paths: &Paths) -> Result<Self, Error> {
        Self::over(paths, read(paths).as_deref())
    }

    /// Reads the file, and holds it against the `accepted` copy.
    pub fn over(paths: &Paths, accepted: Option<&str>) -> Result<Self, Error> {
        let text = files::read_text(&paths.settings)?.unwrap_or_default();
        if let Some(accepted) = accepted
            && text.trim().is_empty()
            && let Ok(settings) = Settings::parse(accepted, &paths.settings)
            && settings != Settings::default()
        {
            // What was held before the file was emptied is in the copy, and so stays in force.
            return Ok(Self { settings, held: vec![Held::Everything], text: accepted.into() });
        }
        Self::resolve(&text, accepted, &[], &paths.settings)
    }

    /// `confirmed` names the settings or sections that a command is changing.
    pub(crate) fn resolve(
        text: &str,
        accepted: Option<&str>,
        confirmed: &[&str],
        path: &Path,
    ) -> Result<Self, Error> {
        let new = Settings::parse(text, path)?;
        let Some((accepted, Ok(old))) = accepted.map(|text| (text, Settings::parse(text, path)))
        else {
            return Ok(Self { settings: new, held: Vec::new(), text: text.into() });
        };
        let (mut file, accepted) = (edit::document(text, path)?, edit::document(accepted, path)?);
        let (old_values, new_values) = (flatten(&old), flatten(&new));
        let mut held = Vec::new();
        for (name, guard) in GUARDED {
            let is_same = old_values.iter().any(|old| old.0 == name && new_values.contains(old));
            if is_same || confirmed.iter().any(|section| edit::is_within(name, section)) {
                continue;
            }
            let is_missing = item(&file, name).is_none();
            held.push(match guard {
                Guard::Kept | Guard::Limit(_) if is_missing => Held::Missing(name),
                Guard::KeptIf(matters) if is_missing && matters(&old, &new) => Held::Missing(name),
                Guard::Limit(is_lower) if is_lower(&old, &new) => Held::Lowered(name),
                _ => continue,
            });
            copy(name, &accepted, &mut file)?;
        }
        let mut settings = Settings::parse(&file.to_string(), path)?;
        // A file that is cut short after `provider` names that preset's host in place of the user's.
        for name in SECONDARY_HOST {
            let is_confirmed = confirmed.iter().any(|section| {
                edit::is_within(name, section) || edit::is_within("overflow.provider", section)
            });
            if is_confirmed || item(&file, name).is_some() || item(&accepted, name).is_none() {
                continue;
            }
            let Some(secondary) = new.overflow.secondary() else { continue };
            if old.overflow.secondary().is_some_and(|old| old.url != secondary.url) {
                copy(name, &accepted, &mut file)?;
                held.push(Held::Secondary(name));
                settings.overflow.mode = Mode::Off;
            }
        }
        Ok(Self { settings, held, text: file.to_string() })
    }

    /// What is held and what to do about it, for the user. `None` if the file is in force.
    pub fn notice(&self) -> Option<String> {
        let held: Vec<_> = self.held.iter().map(ToString::to_string).collect();
        (!held.is_empty()).then(|| {
            format!(
                "{}. `pauseless config restore` puts the file right, and `pauseless config accept` \
                 takes it as it is",
                held.join("; ")
            )
        })
    }
}

impl Held {
    /// The setting that it concerns. `None` for all.
    pub(crate) fn name(self) -> Option<&'static str> {
        match self {
            Self::Everything => None,
            Self::Missing(name) | Self::Lowered(name) | Self::Secondary(name) => Some(name),
        }
    }
}

/// It names no value, since a URL may hold a password.
impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everything => f.write_str(
                "the settings file is empty or missing, so the last settings stay in force",
            ),
            Self::Missing(name) => {
                write!(f, "`{name}` is gone from the settings file, and keeps its last value")
            }
            Self::Lowered(name) => write!(
                f,
                "`{name}` was lowered in the settings file, which deletes text, so it keeps its last value"
            ),
            Self::Secondary(name) => {
                write!(f, "`{name}` is gone from the settings file, so overflow is off")
            }
        }
    }
}

/// The accepted copy. `None` before the first `config set` and the first gateway.
pub fn read(paths: &Paths) -> Option<String> {
    files::read_text(&paths.accepted_settings()).ok()?
}

/// The caller holds [`Paths::settings_lock`].
pub fn write(paths: &Paths, text: &str) -> io::Result<()> {
    if read(paths).as_deref() == Some(text) {
        return Ok(());
    }
    files::write_private(&paths.accepted_settings(), text.as_bytes())
}

/// The settings last in force, for when the file has a mistake.
pub fn settings(paths: &Paths) -> Option<Settings> {
    Settings::parse(&read(paths)?, &paths.settings).ok()
}

/// Gives a setting in `to` the value that it has in `from`, or none if it has none there.
pub(crate) fn copy(name: &str, from: &DocumentMut, to: &mut DocumentMut) -> Result<(), Error> {
    let (table, key) = edit::parent(to, name)?;
    match item(from, name) {
        Some(value) => table.insert(&key, value.clone()),
        None => table.remove(&key),
    };
    Ok(())
}

fn item<'a>(document: &'a DocumentMut, name: &str) -> Option<&'a Item> {
    name.split('.').try_fold(document.as_item(), |section, key| section.get(key))
}

/// When a setting keeps its accepted value. The functions get the accepted settings and the file's.
enum Guard {
    /// When it is missing from the file.
    Kept,
    /// When it is missing, and its default is the riskier value.
    KeptIf(fn(&Settings, &Settings) -> bool),
    /// When it is missing, or lower.
    Limit(fn(&Settings, &Settings) -> bool),
}

const GUARDED: [(&str, Guard); 21] = [
    // Where requests go.
    ("listen", Guard::Kept),
    ("upstream.url", Guard::Kept),
    ("upstream.openai_url", Guard::Kept),
    ("upstream.chatgpt_url", Guard::Kept),
    ("upstream.proxy", Guard::Kept),
    ("upstream.no_proxy", Guard::Kept),
    ("overflow.mode", Guard::KeptIf(|old, _| old.overflow.mode == Mode::Off)),
    ("overflow.chain", Guard::Kept),
    ("overflow.exclude", Guard::Kept),
    ("hotspot.witnesses", Guard::Kept),
    // What is sent, spent or committed in the user's name.
    ("compaction.enabled", Guard::Kept),
    ("compaction.exclude", Guard::Kept),
    ("idle.mode", Guard::Kept),
    ("handoff.enabled", Guard::Kept),
    ("handoff.commit", Guard::Kept),
    ("idle.daily_cap", Guard::KeptIf(|old, new| old.idle.daily_cap.0 < new.idle.daily_cap.0)),
    (
        "handoff.daily_cap",
        Guard::KeptIf(|old, new| old.handoff.daily_cap.0 < new.handoff.daily_cap.0),
    ),
    (
        "overflow.daily_cap",
        Guard::KeptIf(|old, new| old.overflow.daily_cap.0 < new.overflow.daily_cap.0),
    ),
    // What is stored and deleted.
    ("storage.enabled", Guard::Kept),
    ("storage.keep", Guard::Limit(|old, new| new.storage.keep < old.storage.keep)),
    ("storage.max_size", Guard::Limit(|old, new| new.storage.max_size < old.storage.max_size)),
];
const SECONDARY_HOST: [&str; 2] = ["overflow.url", "overflow.region"];
