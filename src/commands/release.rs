//! `pauseless release`: has Claude Code compact its own transcript, which the gateway answers.

use std::ffi::OsString;
use std::process::Stdio;

use anyhow::{Context, bail, ensure};
use client::launch::{self, Launch};
use client::setup::Setup;
use config::{Paths, Settings};
use control::daemon;

use super::session::Target;
use crate::terminal::say;

pub fn run(target: Target, paths: &Paths) -> anyhow::Result<()> {
    let gateway = daemon::ensure_running(paths, None)?;
    let session = target.find(&gateway)?;
    let name = session.short_id();
    ensure!(!session.open, "session {name} is open: type /compact in it, which does the same");
    if !session.outgrown {
        return Ok(say(format!(
            "Session {name} fits the model's window, so plain `claude` can resume it as it is."
        ))?);
    }
    let folder = session.folder.clone().map_or_else(std::env::current_dir, Ok)?;
    let args = [
        "-p",
        "--output-format=stream-json",
        "--verbose",
        &format!("--resume={}", session.session),
        "/compact",
    ];
    let setup = Setup::read(&folder, &args.map(OsString::from))?;
    if let Some(reason) = launch::bypass(&setup) {
        bail!("{reason}");
    }
    let mut launch = Launch::new(paths, &Settings::load(paths)?, &setup, gateway.address)?;
    let output = (launch
        .command
        .current_dir(&folder)
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output())
    .with_context(|| format!("cannot start `claude` in {}", folder.display()))?;
    let lines =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let lines: Vec<_> = lines.map_while(Result::ok).collect();
    if !lines.iter().any(|line| line["subtype"] == "compact_boundary") {
        let reason =
            lines.iter().rev().find_map(|line| line["result"].as_str().filter(|it| !it.is_empty()));
        bail!(
            "Claude Code did not compact the session, and it is unchanged: {}",
            reason.unwrap_or("it gave no reason")
        );
    }
    Ok(say(format!("Released. Resume it with `claude --resume {}`.", session.session))?)
}
