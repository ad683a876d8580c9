//! The settings in force, which are the user's file unless that has lost something by accident.
//!
//! An editor empties a file while it saves, and a sync tool can cut one short. So a copy of the
//! settings that were last in force is kept in the data folder. An empty file keeps all of them. A
//! missing line means the default, except where the default could leak or delete text.

use std::path::Path;
use std::{fmt, io};

use crate::document::{self, item};
use crate::names::{flatten, is_within};
use crate::{Error, Paths, Settings, files};

#[derive(Debug)]
pub struct InForce {
    pub settings: Settings,
    pub held: Vec<Held>,
    /// The file's text with the held values put back. This becomes the next accepted copy.
    pub text: String,
}

/// A change in the file that is not in force.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Held {
    /// The file is empty or missing.
    Everything,
    /// The line of this setting is missing.
    Missing(&'static str),
}

impl Settings {
    /// Reads the settings that are in force.
    pub fn load(paths: &Paths) -> Result<Self, Error> {
        Ok(InForce::load(paths)?.settings)
    }
}

impl InForce {
    pub fn load(paths: &Paths) -> Result<Self, Error> {
        Self::over(paths, read(paths).as_deref())
    }

    /// Reads the file, and takes what it must not lose from the `accepted` copy.
    pub fn over(paths: &Paths, accepted: Option<&str>) -> Result<Self, Error> {
        let text = files::read_text(&paths.settings)?.unwrap_or_default();
        if let Some(accepted) = accepted
            && text.trim().is_empty()
            && let Ok(settings) = Settings::parse(accepted, &paths.settings)
            && settings != Settings::default()
        {
            return Ok(Self { settings, held: vec![Held::Everything], text: accepted.into() });
        }
        Self::resolve(&text, accepted, &[], &paths.settings)
    }

    /// `confirmed` names the settings or sections that a command is changing, which are never held.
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
        let (mut file, accepted) = (document::parse(text, path)?, document::parse(accepted, path)?);
        let (old_values, new_values) = (flatten(&old), flatten(&new));
        let same_preset = new.overflow.provider.is_some_and(|it| old.overflow.provider == Some(it));
        let mut held = Vec::new();
        for name in GUARDED.iter().chain(if same_preset { PRESET_HOST } else { &[] }) {
            let (None, Some(value)) = (item(&file, name), item(&accepted, name)) else { continue };
            let was_default =
                old_values.iter().any(|old| old.0 == *name && new_values.contains(old));
            if !was_default && !confirmed.iter().any(|section| is_within(name, section)) {
                let (table, key) = document::parent(&mut file, name)?;
                table.insert(&key, value.clone());
                held.push(Held::Missing(name));
            }
        }
        let text = file.to_string();
        Ok(Self { settings: Settings::parse(&text, path)?, held, text })
    }

    /// Tells the user what is held and what to do about it. `None` if the file is in force as it is.
    pub fn notice(&self) -> Option<String> {
        let held: Vec<_> = self.held.iter().map(ToString::to_string).collect();
        (!held.is_empty()).then(|| held.join("; "))
    }
}

/// The text names no value, since a URL may hold a password.
impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everything => f.write_str(
                "the settings file is empty or missing, so the last settings stay in force: \
                 `pauseless config edit` writes them back",
            ),
            Self::Missing(name) => write!(
                f,
                "`{name}` is gone from the settings file, and keeps its last value: write it again, \
                 or run `pauseless config unset {name}`"
            ),
        }
    }
}

/// The accepted copy, which is `None` before the first `config set` and the first gateway.
pub fn read(paths: &Paths) -> Option<String> {
    files::read_text(&paths.accepted_settings()).ok()?
}

/// Replaces the accepted copy. The caller holds [`Paths::settings_lock`].
pub fn write(paths: &Paths, text: &str) -> io::Result<()> {
    if read(paths).as_deref() == Some(text) {
        return Ok(());
    }
    files::write_private(&paths.accepted_settings(), text.as_bytes())
}

/// The settings that were last in force, for when the file has a mistake.
pub fn settings(paths: &Paths) -> Option<Settings> {
    Settings::parse(&read(paths)?, &paths.settings).ok()
}

/// The settings that keep their last value when their line is missing.
const GUARDED: &[&str] = &[
    "upstream.url",
    "upstream.openai_url",
    "upstream.chatgpt_url",
    "upstream.proxy",
    "upstream.no_proxy",
    "compaction.exclude",
    "overflow.exclude",
    "storage.enabled",
    "storage.keep",
    "storage.max_size",
];

/// The secondary's upstream is guarded too while the file names the same `overflow.provider`,
/// because without these lines requests would go to that preset's own host.
const PRESET_HOST: &[&str] = &["overflow.url", "overflow.region"];
