//! Having Claude Code compact its own transcript, which the gateway answers.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, bail};
use config::{Paths, Settings};

use super::launch;
use super::setup::Setup;

pub fn compact(
    paths: &Paths,
    gateway: SocketAddr,
    session: &str,
    folder: &Path,
) -> anyhow::Result<()> {
    let args = [
        "-p",
        "--output-format=stream-json",
        "--verbose",
        &format!("--resume={session}"),
        "/compact",
    ];
    let setup = Setup::read(folder, &args.map(OsString::from))?;
    if let Some(reason) = launch::bypass(&setup) {
        bail!("{reason}");
    }
    let mut launch = launch::through_gateway(paths, &Settings::load(paths)?, &setup, gateway)?;
    // By itself the client would try for minutes to reach an API that is down.
    launch.command.env("CLAUDE_CODE_MAX_RETRIES", "2");
    let output = (launch.command.current_dir(folder).stdin(Stdio::null()).output())
        .with_context(|| format!("cannot start `claude` in {}", folder.display()))?;
    let lines =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let lines: Vec<_> = lines.map_while(Result::ok).collect();
    if !lines.iter().any(|line| line["subtype"] == "compact_boundary") {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let results = lines.iter().rev().filter_map(|line| line["result"].as_str());
        let reason = results.chain(stderr.lines().rev()).find(|it| !it.trim().is_empty());
        bail!(
            "Claude Code did not compact the session, and it is unchanged: {}",
            reason.unwrap_or("it gave no reason")
        );
    }
    Ok(())
}
