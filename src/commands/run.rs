//! `pauseless run`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use client::start::Intent;
use client::{introduction, supervise};
use config::{Paths, Settings, env};
use control::session::Conversation;
use control::{Client, Status, daemon};
use jiff::Timestamp;

use crate::CLIENT;

#[derive(clap::Args)]
pub struct Args {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub fn run(Args { args }: Args, paths: &Paths) -> anyhow::Result<ExitCode> {
    let intent = CLIENT.intent(&args);
    if intent == Intent::Help {
        return Ok(supervise::run(CLIENT, Command::new(CLIENT.spec().program).args(args))?.into());
    }
    let settings = Settings::load(paths)?;
    super::config::warn_of_held(paths)?;
    let folder = std::env::current_dir()?;
    let setup = CLIENT.read_setup(&folder, &args)?;
    // Only a hook tells the gateway which folder a session is in.
    let unseen = setup.hooks_stopper().filter(|_| settings.compaction.exclude.covers(&folder));
    let unseen = unseen.map(|it| {
        format!("compaction is off in this folder, and with {it} the gateway cannot tell")
    });
    if let Some(reason) = setup.bypass_reason().or(unseen) {
        eprintln!("pauseless: {reason}. This session runs without pauseless.");
        return Ok(
            supervise::run(CLIENT, &mut setup.launch_bypassing(paths, &args)?.command)?.into()
        );
    }
    install::revive(paths);
    let gateway = daemon::ensure_running(paths, None)?.with_timeout(Duration::from_secs(1));
    let mut launch = setup.launch(paths, &settings, gateway.address)?;
    let requests = || gateway.get::<Status>("/status").ok().map(|status| status.requests);
    let mut introduced_at = None;
    if intent == Intent::Session
        && let Some(text) = introduction::once(paths, &settings)
    {
        eprintln!("pauseless: {text}");
        // The client's own screen hides that until it exits.
        if std::io::stdout().is_terminal() {
            launch.command.env(env::INTRODUCTION, text);
        }
        introduced_at = Some(requests());
    }
    let started = Timestamp::now();
    supervise::keep_gateway_alive(paths.clone(), gateway.address);
    let code = supervise::run(CLIENT, &mut launch.command);
    // A client that failed before its first request, as on a wrong option, was no session.
    if !matches!(code, Ok(0)) && introduced_at.is_some_and(|before| before == requests()) {
        introduction::show_again(paths);
    }
    let code = code?;
    mention_outgrown(paths, &folder, started);
    Ok(code.into())
}

fn mention_outgrown(paths: &Paths, folder: &Path, since: Timestamp) {
    let sessions = Client::connect(paths).and_then(|client| {
        client.with_timeout(Duration::from_secs(1)).get::<Vec<Conversation>>("/sessions")
    });
    let ours = |it: &&Conversation| {
        it.folder.as_deref() == Some(folder) && it.last_used >= since && !it.open
    };
    for session in
        sessions.iter().flatten().filter(|it| it.outgrown && it.agent.is_none()).filter(ours)
    {
        eprintln!(
            "pauseless: this session has outgrown the model's window. Resume it with `pauseless run \
             --resume {}`, or run `pauseless release {}` first to resume it with plain `claude`.",
            session.session,
            session.short_id()
        );
    }
}
