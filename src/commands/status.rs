//! `pauseless status`.

use config::units::Tokens;
use config::{Paths, Settings};
use control::{Client, Error, Status};
use serde_json::json;

use super::session;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    let status: Status = match Client::connect(paths) {
        Err(Error::NotRunning) => {
            let listen = Settings::load(paths)?.listen;
            return Ok(match args.json {
                true => say(format!("{:#}", json!({ "running": false, "listen": listen }))),
                false => say(format!(
                    "The gateway is not running. `pauseless run` starts it, at {listen}."
                )),
            }?);
        }
        client => client?.get("/status")?,
    };
    if args.json {
        let mut report = json!({ "running": true });
        client::additions::merge(&mut report, json!(status));
        return Ok(say(format!("{report:#}"))?);
    }
    say(format!(
        "Gateway   running at {}, version {}, process {}",
        status.listen, status.version, status.pid
    ))?;
    say(format!("Upstream  {}", status.upstream))?;
    say(format!("Requests  {}, of which {} unreadable", status.requests, status.unreadable))?;
    say(format!("Log       {}", paths.log().display()))?;
    for problem in &status.problems {
        say(format!("\nProblem: {problem}"))?;
    }
    for conversation in &status.conversations {
        say(format!("\n{}", session::headline(conversation)))?;
        let next = conversation.threshold.map(|it| format!(" · next summary at {}", Tokens(it)));
        let counts = format!("swaps {} · pauses {}", conversation.swaps, conversation.pauses);
        say(format!("  {}{} · {counts}", conversation.brief(), next.unwrap_or_default()))?;
    }
    Ok(())
}
