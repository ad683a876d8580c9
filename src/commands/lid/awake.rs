//! `pauseless awake`.

use anyhow::{Result, ensure};
use config::awake::{Awake, During, Floor, Mode, TimeLimit};
use config::{Paths, Settings};
use control::lid::{AwakeOn, AwakeStatus, Outcome, PowerState};
use lid::awake;

use super::Format;
use crate::commands::keyword;
use crate::terminal::{confirm, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep the computer awake when its lid is shut; options that are left out stay as they were
    On {
        /// Only while plugged in (the default), or on battery too
        #[arg(long, ignore_case = true, value_parser = keyword::<Mode>(&["ac", "always"]))]
        mode: Option<Mode>,
        /// While the gateway is on (the default), a session is open, or one is working
        #[arg(long = "while", value_name = "WHEN", ignore_case = true)]
        #[arg(value_parser = keyword::<During>(&["on", "open", "working"]))]
        during: Option<During>,
        /// Let it sleep this long after it was last used, such as 8h; or `none`
        #[arg(long, value_name = "TIME")]
        limit: Option<TimeLimit>,
        /// Let it sleep when the battery is down to this
        #[arg(long, value_name = "PERCENT")]
        battery_floor: Option<Floor>,
        /// Ask no questions
        #[arg(long, short)]
        yes: bool,
    },
    /// Let it sleep again, and restore what was changed
    Off,
    /// Show what is set, and what the computer does
    Status(Format),
}

pub async fn run(command: Command, paths: &Paths) -> Result<()> {
    match command {
        Command::On { mode, during, limit, battery_floor, yes } => {
            let options = AwakeOn { mode, during, limit, battery_floor, confirmed: false };
            turn_on(options, yes, paths).await
        }
        Command::Off => turn_off(paths).await,
        Command::Status(format) => print(&status(paths).await?, format),
    }
}

pub async fn status(paths: &Paths) -> Result<AwakeStatus> {
    Ok(match control::Client::ask(paths, "/machine/awake")? {
        Some(status) => status,
        None => awake::status(Settings::load(paths)?.awake, None).await,
    })
}

async fn turn_on(mut options: AwakeOn, yes: bool, paths: &Paths) -> Result<()> {
    let text = loop {
        match awake::turn_on(paths, options).await? {
            Outcome::Done { text } => break text,
            Outcome::Confirm { text } => {
                eprintln!("{text}");
                confirm("Go on?", yes)?;
                options.confirmed = true;
            }
            Outcome::NeedsRoot { text, .. } => {
                eprintln!("{text} As root:\n\n{}\n", awake::daemon_script()?);
                confirm("Install it?", yes)?;
                awake::install_daemon(paths).await?;
            }
        }
    };
    say(format!("{text}\n"))?;
    control::daemon::ensure_running(paths, None)?;
    let status = status(paths).await?;
    print(&status, Format::default())?;
    ensure!(status.problems.is_empty(), "it does not work as it is set; see above");
    Ok(())
}

async fn turn_off(paths: &Paths) -> Result<()> {
    loop {
        match awake::turn_off(paths).await? {
            Outcome::NeedsRoot { text, .. } => {
                eprintln!("{text}");
                awake::remove_daemon(paths)?;
            }
            Outcome::Done { text } | Outcome::Confirm { text } => {
                // The gateway lets go before it answers.
                control::Client::ask::<AwakeStatus>(paths, "/machine/awake")?;
                return Ok(say(text)?);
            }
        }
    }
}

fn print(status: &AwakeStatus, format: Format) -> Result<()> {
    let mut lines = vec![("Awake", status.state.clone())];
    lines.extend(status.settings.enabled.then(|| ("Set to", rules(&status.settings))));
    lines.extend(status.power.map(|power| ("Power", describe(power))));
    lines.extend(status.missing.clone().map(|missing| ("Missing", missing)));
    format.print(status, lines, &status.problems)
}

fn rules(settings: &Awake) -> String {
    let power = match settings.mode {
        Mode::Ac => "only while plugged in".to_owned(),
        Mode::Always => format!("on battery too, down to {}%", settings.battery_floor.0),
    };
    let during = match settings.during {
        During::On => "",
        During::Open => ", while a session is open",
        During::Working => ", while a session is working",
    };
    let limit = settings.limit.0.map(|limit| format!(", until {limit} after its last use"));
    format!("{power}{during}{}", limit.unwrap_or_default())
}

fn describe(power: PowerState) -> String {
    format!(
        "{}, {}, lid {}{}",
        if power.on_mains { "plugged in" } else { "unplugged" },
        power.battery.map_or("no battery".into(), |charge| format!("battery at {charge}%")),
        if power.lid_shut { "shut" } else { "open" },
        if power.hot { ", too hot" } else { "" },
    )
}
