//! `pauseless pin`, `pins` and `unpin`.

use anyhow::ensure;
use config::Paths;
use control::session::{PIN_FROM_AGENT, SessionCommand};

use super::session;
use super::target::{self, Target};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Have the model keep some words of yours, over any summary
    Pin {
        #[command(flatten)]
        session: Named,
        /// A fact, a rule or a correction; put `--` before one that starts with a dash
        #[arg(required = true, value_name = "TEXT")]
        words: Vec<String>,
    },
    /// List a session's pins
    Pins(Named),
    /// Remove a pin, or all of a session's
    Unpin {
        #[command(flatten)]
        session: Named,
        /// The pin's number, as `pauseless pins` shows it
        #[arg(value_name = "N", required_unless_present = "all")]
        number: Option<u32>,
        /// Remove every pin
        #[arg(long, conflicts_with = "number")]
        all: bool,
    },
}

#[derive(clap::Args)]
pub struct Named {
    /// A session's name, title or id, or the start of one [default: this folder's]
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
}

pub fn run(command: Command, paths: &Paths) -> anyhow::Result<()> {
    let (Named { session }, order) = match command {
        Command::Pin { session, words } => (session, SessionCommand::Pin { text: words.join(" ") }),
        Command::Pins(session) => (session, SessionCommand::Pins),
        Command::Unpin { session, number, .. } => (session, SessionCommand::Unpin { number }),
    };
    // The gateway also looks at this process's ancestors, but knows only the agents that use it.
    ensure!(order == SessionCommand::Pins || target::shell_sessions().is_empty(), PIN_FROM_AGENT);
    session::order(&Target { session }, order, paths)
}
