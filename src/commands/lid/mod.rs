//! Work with the lid closed: `pauseless awake` and `pauseless hotspot`.

mod awake;
mod hotspot;

use anyhow::Result;
use config::{Paths, Settings};
use host::power::daemon;
use serde::Serialize;

use super::section::Section;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep working with the lid shut
    #[command(subcommand)]
    Awake(awake::Command),
    /// Join your phone's hotspot when the computer is offline
    #[command(subcommand)]
    Hotspot(hotspot::Command),
    /// Run by launchd as root, on macOS
    #[command(subcommand, hide = true)]
    RootLid(RootLid),
}

#[derive(clap::Subcommand)]
pub enum RootLid {
    /// Disable sleep whenever this user's gateway holds a lease
    Serve { user: u32 },
    /// Put back the earlier value
    Undo,
}

pub fn run(command: Command, paths: &Paths) -> Result<()> {
    host::runtime()?.block_on(async {
        match command {
            Command::Awake(command) => awake::run(command, paths).await,
            Command::Hotspot(command) => hotspot::run(command, paths).await,
            Command::RootLid(RootLid::Serve { user }) => daemon::serve(user).await,
            Command::RootLid(RootLid::Undo) => daemon::undo().await,
        }
    })
}

/// What `pauseless status` says of these features. It asks the computer nothing while they are off.
pub fn status(paths: &Paths) -> Section {
    let mut section = Section::default();
    let Ok(settings) = Settings::load(paths) else { return section };
    let fill = async {
        if settings.awake.enabled || daemon::has_record() {
            let status = awake::status(paths).await?;
            section.json["awake"] = serde_json::json!(status);
            section.lines.push(("Awake", status.state));
            section.problems.extend(status.problems);
        }
        if let Some(name) = settings.hotspot.name {
            let status = hotspot::status(paths).await?;
            section.json["hotspot"] = serde_json::json!(status);
            section.lines.push(("Hotspot", format!("{name}: {}", status.state)));
            section.problems.extend(status.problems);
        }
        anyhow::Ok(())
    };
    let filled = host::runtime().map_err(Into::into).and_then(|runtime| runtime.block_on(fill));
    section.problems.extend(filled.err().map(|error| format!("{error:#}")));
    section
}

#[derive(clap::Args, Default)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Format {
    fn print(
        self,
        status: &impl Serialize,
        lines: Vec<(&'static str, String)>,
        problems: &[String],
    ) -> Result<()> {
        let (problems, json) = (problems.to_vec(), serde_json::json!(status));
        Ok(Section { lines, problems, json }.print(self.json)?)
    }
}
