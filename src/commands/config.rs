//! `pauseless config`.

use anyhow::{Context, ensure};
use config::{Paths, Settings, files};
use serde_json::Value;

use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a setting, a section, or all settings
    Get { name: Option<String> },
    /// Change a setting; a running gateway takes it up at once
    Set {
        name: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Return a setting to its default
    Unset { name: String },
    /// Open the settings file in your editor, and check it afterwards
    Edit,
    /// Print where the settings file is
    Path,
}

pub fn run(command: Command, paths: &Paths) -> anyhow::Result<()> {
    let was_on_disk = Settings::load(paths).is_ok_and(|before| before.storage.enabled);
    let settings = match command {
        Command::Get { name } => return get(&Settings::load(paths)?, &name.unwrap_or_default()),
        Command::Path => return Ok(say(paths.settings.display())?),
        Command::Set { name, value } => config::set(paths, &[(&name, &value)])?,
        Command::Unset { name } => config::unset(paths, &name)?,
        Command::Edit => edit(paths)?,
    };
    if was_on_disk && !settings.storage.enabled && paths.database().exists() {
        eprintln!(
            "The text that is stored already stays until it expires. `pauseless forget --disk` deletes it now."
        );
    }
    if let Some(address) =
        control::daemon::running_at(paths).filter(|it| *it != settings.listen.address())
    {
        eprintln!("The running gateway stays at {address} until `pauseless stop`.");
    }
    Ok(())
}

fn get(settings: &Settings, name: &str) -> anyhow::Result<()> {
    match config::get(settings, name)?.as_slice() {
        // One value is printed bare, for scripts.
        [(key, Value::String(text))] if key.eq_ignore_ascii_case(name) => say(text)?,
        [(key, Value::Null)] if key.eq_ignore_ascii_case(name) => {}
        [(key, value)] if key.eq_ignore_ascii_case(name) => say(value)?,
        found => found.iter().try_for_each(|(key, value)| match value {
            Value::Null => say(format!("# {key} is not set")),
            value => say(format!("{key} = {value}")),
        })?,
    }
    Ok(())
}

fn edit(paths: &Paths) -> anyhow::Result<Settings> {
    if !paths.settings.exists() {
        files::write_private(&paths.settings, b"# `pauseless config get` lists every setting.\n")?;
    }
    // As git does it: the editor may have arguments, and the path is never read as shell.
    let status = std::process::Command::new("sh")
        .args(["-c", r#"eval "${VISUAL:-${EDITOR:-vi}}" '"$1"'"#, "sh"])
        .arg(&paths.settings)
        .status()?;
    ensure!(status.success(), "the editor failed ({status}): set VISUAL or EDITOR");
    Settings::load(paths).context("saved, but it needs another `pauseless config edit`")
}
