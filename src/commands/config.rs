//! `pauseless config`.

use anyhow::{Context, ensure};
use config::accepted::InForce;
use config::{Edit, Paths, Settings, files};
use serde_json::Value;

use crate::terminal::{confirm, say, warn};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a setting, a section, or all settings
    Get {
        /// Such as compaction.threshold, or idle
        name: Option<String>,
    },
    /// Change a setting; a running gateway takes it up at once
    Set {
        /// Such as compaction.threshold
        name: String,
        /// Such as 300k, 90d, 2GB, true or '["~/work"]'
        #[arg(allow_hyphen_values = true)]
        value: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Return a setting to its default
    Unset {
        /// Such as compaction.threshold
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Open the settings file in your editor, and check it afterwards
    Edit,
    /// Print where the settings file is
    Path,
}

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask before a change that deletes stored text
    #[arg(long, short)]
    yes: bool,
}

pub fn run(command: Command, paths: &Paths) -> anyhow::Result<()> {
    let was_on_disk = Settings::load(paths).is_ok_and(|before| before.storage.enabled);
    match command {
        Command::Path => return Ok(say(paths.settings.display())?),
        Command::Get { name } => {
            get(&InForce::load(paths)?, &name.unwrap_or_default())?;
            return warn_of_held(paths);
        }
        Command::Set { name, value, consent } => {
            let settings = change(paths, Edit::Set(&[(&name, &value)]), consent.yes)?;
            for absent in settings.absent_exclusions(&name) {
                eprintln!("Saved, but there is no folder {absent} at present. Check its spelling.");
            }
        }
        Command::Unset { name, consent } => _ = change(paths, Edit::Unset(&name), consent.yes)?,
        Command::Edit => edit(paths)?,
    }
    let settings = Settings::load(paths)?;
    if was_on_disk && !settings.storage.enabled && paths.database().exists() {
        eprintln!(
            "The text that is stored already stays until it expires. `pauseless forget --disk` deletes it now."
        );
    }
    if let Some(address) =
        control::daemon::running_at(paths).filter(|address| *address != settings.listen.address())
    {
        eprintln!("The running gateway stays at {address} until `pauseless stop`.");
    }
    warn_of_held(paths)
}

/// Says so if the settings in force are not those of the file.
pub fn warn_of_held(paths: &Paths) -> anyhow::Result<()> {
    if let Some(notice) = InForce::load(paths)?.notice() {
        warn(notice);
    }
    Ok(())
}

fn change(paths: &Paths, edit: Edit, yes: bool) -> anyhow::Result<Settings> {
    if let Some(question) = store::retention::question(paths, edit, jiff::Timestamp::now())? {
        eprintln!("{question}");
        confirm("Go on?", yes)?;
    }
    Ok(edit.apply(paths)?)
}

fn get(in_force: &InForce, name: &str) -> anyhow::Result<()> {
    let meaning = |key: &str, value: &Value| {
        Settings::meaning_of_empty(key).filter(|_| value.as_array().is_some_and(Vec::is_empty))
    };
    match in_force.get(name)?.as_slice() {
        // One value is printed bare, for scripts.
        [(key, Value::String(text))] if key.eq_ignore_ascii_case(name) => say(text)?,
        [(key, Value::Null)] if key.eq_ignore_ascii_case(name) => {}
        [(key, value)] if key.eq_ignore_ascii_case(name) => {
            say(value)?;
            if let Some(meaning) = meaning(key, value) {
                eprintln!("An empty list means {meaning}.");
            }
        }
        found => found.iter().try_for_each(|(key, value)| match (value, meaning(key, value)) {
            (Value::Null, _) => say(format!("# {key} is not set")),
            (value, Some(meaning)) => say(format!("{key} = {value}  # {meaning}")),
            (value, None) => say(format!("{key} = {value}")),
        })?,
    }
    Ok(())
}

fn edit(paths: &Paths) -> anyhow::Result<()> {
    // An empty change refills a blank file, and records the settings that the edit must not lose.
    if InForce::load(paths).is_ok_and(|in_force| in_force.settings != Settings::default()) {
        Edit::Set(&[]).apply(paths)?;
    }
    if !paths.settings.exists() {
        files::write_private(&paths.settings, b"# `pauseless config get` lists every setting.\n")?;
    }
    // As git does it: the editor may have arguments, and the path is never read as shell.
    let status = std::process::Command::new("sh")
        .args(["-c", r#"eval "${VISUAL:-${EDITOR:-vi}}" '"$1"'"#, "sh"])
        .arg(&paths.settings)
        .status()?;
    ensure!(status.success(), "the editor failed: name another in VISUAL or EDITOR");
    Settings::load(paths).context("saved, but it needs another `pauseless config edit`")?;
    Ok(())
}
