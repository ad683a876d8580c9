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
    let output =
        (launch.command.current_dir(folder).stdin(Stdio::null()).stderr(Stdio::inherit()).output())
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
    Ok(())
}
