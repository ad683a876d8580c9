//! `pauseless hotspot`.

use std::io::{IsTerminal, Read, stdin};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use config::hotspot::{Hotspot, Name};
use config::{Paths, Settings};
use control::daemon::ensure_running;
use control::lid::{HotspotSet, HotspotStatus, Join};
use lid::hotspot;

use super::Format;
use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Choose the network; its password is asked for, or read from standard input
    Set {
        /// The network's name, exactly as the phone shows it
        #[arg(allow_hyphen_values = true)]
        name: Name,
    },
    /// Join it now, leaving the present network, and report each step
    Test,
    /// Show what is set, and what the gateway sees
    Status(Format),
    /// Forget the network and its password
    Off,
}

pub async fn run(command: Command, paths: &Paths) -> Result<()> {
    match command {
        Command::Set { name } => {
            hotspot::check_support(paths).await?;
            let choice = HotspotSet { name: name.as_str().into(), password: Some(password()?) };
            say(hotspot::choose(paths, choice).await?.text)?;
        }
        Command::Off => say(hotspot::turn_off(paths).await?.text)?,
        Command::Test => return test(paths),
        Command::Status(format) => return print(&status(paths).await?, format),
    }
    Ok(control::Client::ask::<control::Health>(paths, "/health").map(drop)?)
}

pub async fn status(paths: &Paths) -> Result<HotspotStatus> {
    Ok(match control::Client::ask(paths, "/machine/hotspot")? {
        Some(status) => status,
        None => hotspot::status(Settings::load(paths)?.hotspot, None).await,
    })
}

/// Never an argument, which other users and the shell's history would see.
fn password() -> Result<String> {
    if stdin().is_terminal() {
        let prompt = "Password (none for an open network, or to keep the stored one)";
        return Ok(dialoguer::Password::new()
            .with_prompt(prompt)
            .allow_empty_password(true)
            .interact()?);
    }
    let mut text = String::new();
    stdin().take(1_024).read_to_string(&mut text).context("the password is not UTF-8 text")?;
    Ok(text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n']).to_owned())
}

/// The gateway does it, since its rights and its keychain are the ones that count later.
fn test(paths: &Paths) -> Result<()> {
    let settings = Settings::load(paths)?.hotspot;
    let name = settings.name.context(hotspot::NONE_SET)?;
    eprintln!("Joining {name}. Keep the phone's hotspot screen open.");
    // It may first wait for a join that is under way, and for the keychain.
    let timeout = settings.join_time.get() * 6 + Duration::from_secs(120);
    let client = ensure_running(paths, None)?.with_timeout(timeout);
    let join: Join = client.post("/machine/hotspot/test", &())?;
    join.steps.iter().try_for_each(say)?;
    ensure!(join.ok, "the join failed");
    Ok(())
}

fn print(status: &HotspotStatus, format: Format) -> Result<()> {
    let mut lines = vec![("Hotspot", status.state.clone())];
    if let Some(name) = &status.settings.name {
        lines.push(("Set to", rules(name, &status.settings)));
    }
    if let Some((join, step)) =
        status.last_join.as_ref().and_then(|it| Some((it, it.steps.last()?)))
    {
        let time = control::local_time(join.time);
        let outcome = if join.ok { "worked".into() } else { format!("failed: {}", step.detail) };
        lines.push(("Last join", format!("{time}, {outcome}")));
    }
    lines.extend(status.missing.clone().map(|missing| ("Missing", missing)));
    format.print(status, lines, &status.problems)
}

fn rules(name: &Name, settings: &Hotspot) -> String {
    let conditions = match (settings.needs_lid_shut, settings.needs_session) {
        (true, true) => " with the lid shut and a session open",
        (true, false) => " with the lid shut",
        (false, true) => " with a session open",
        (false, false) => "",
    };
    format!("join {name} when offline{conditions}")
}
