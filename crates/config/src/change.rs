//! The changes of the settings that commands make, where one takes more than setting a value.

use crate::checkout::Checkout;
use crate::overflow::{Mode, NOT_SET_UP, Slot};
use crate::{Error, Paths, Settings, document, edit};

/// Adds a checkout's repository to the stored `compaction.exclude`, or takes it out.
pub fn exclude(paths: &Paths, checkout: &Checkout, excluded: bool) -> Result<Settings, Error> {
    let Checkout { repository, work_tree, .. } = checkout;
    let listed = Settings::load(paths)?.compaction.exclude;
    let entries = if excluded {
        [listed.without(&[repository]), vec![repository.to_string_lossy().into_owned()]].concat()
    } else {
        // The worktree may have an entry of its own.
        listed.without(&[repository, work_tree])
    };
    let list: toml_edit::Array = entries.into_iter().collect();
    edit::set(paths, &[("compaction.exclude", &list.to_string())])
}

pub fn set_overflow_mode(paths: &Paths, mode: Mode) -> Result<Settings, Error> {
    if mode == Mode::On && Settings::load(paths)?.secondaries().next().is_none() {
        return Err(Error::Refused(NOT_SET_UP.into()));
    }
    edit::set(paths, &[("overflow.mode", &serde_json::json!(mode).to_string())])
}

/// Replaces one secondary's settings with `choices` in one step, so that no request goes to one
/// provider with another's key or model. `keep_map` spares `[overflow.models]`.
pub fn choose_secondary(
    paths: &Paths,
    slot: Slot,
    choices: &[(String, &str)],
    keep_map: bool,
) -> Result<Settings, Error> {
    let mut replaced = match slot {
        Slot::Provider => vec!["provider", "url", "api", "region", "model", "window", "key_env"],
        Slot::OpenAiKey => vec!["codex"],
    };
    replaced.extend((slot == Slot::Provider && !keep_map).then_some("models"));
    // The mode is the other secondary's too.
    if Settings::load(paths)?.secondaries().all(|secondary| secondary.slot() == slot) {
        replaced.push("mode");
    }
    let names: Vec<_> = replaced.iter().map(|name| format!("overflow.{name}")).collect();
    let confirmed: Vec<_> = names.iter().map(String::as_str).collect();
    edit::rewrite(paths, &confirmed, |document| {
        let (section, _) = document::parent(document, "overflow.mode")?;
        for name in &replaced {
            section.remove(name);
        }
        for (name, text) in choices {
            let plain = text.parse::<toml_edit::Value>().ok();
            let plain = plain.filter(|it| it.is_integer() || it.is_float() || it.is_bool());
            let plain = plain.filter(|_| name != "overflow.model");
            let (table, key) = document::parent(document, name)?;
            table.insert(&key, toml_edit::value(plain.unwrap_or_else(|| (*text).into())));
        }
        Ok(())
    })
}
