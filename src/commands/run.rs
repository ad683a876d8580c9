//! `pauseless run`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use client::start::Intent;
use client::{AppSpec, ClientApp, introduction, supervise};
use config::checkout::Checkout;
use config::{Paths, Settings, env};
use control::session::Conversation;
use control::{Client, Status, daemon};
use jiff::Timestamp;

use crate::CLIENTS;

#[derive(clap::Args)]
pub struct Args {
    /// For `claude`, or after a leading `--agent codex` for `codex`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub fn run(Args { args }: Args, paths: &Paths) -> anyhow::Result<ExitCode> {
    let (client, args) = choose_client(&args);
    let intent = client.intent(args);
    if matches!(intent, Intent::Help | Intent::Standalone) {
        return Ok(supervise::run(client, Command::new(client.spec().program).args(args))?.into());
    }
    let settings = Settings::load(paths)?;
    super::config::warn_of_held(paths)?;
    let folder = std::env::current_dir()?;
    let setup = client.read_setup(&folder, args)?;
    let folder = setup.folder().unwrap_or(&folder);
    // Only a hook tells the gateway which folder a session is in.
    let unseen = setup.hooks_stopper().filter(|_| settings.compaction.exclude.covers(folder));
    let unseen = unseen.map(|it| {
        format!("compaction is off in this folder, and with {it} the gateway cannot tell")
    });
    if let Some(reason) = setup.bypass_reason().or(unseen) {
        eprintln!("pauseless: {reason}. This session runs without pauseless.");
        return Ok(
            supervise::run(client, &mut setup.launch_bypassing(paths, args)?.command)?.into()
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
    let id = handoff::new_id();
    launch.command.env(env::LAUNCH, &id);
    let started = Timestamp::now();
    supervise::keep_gateway_alive(paths.clone(), gateway.address);
    let code = supervise::run(client, &mut launch.command);
    // A client that failed before its first request, as on a wrong option, was no session.
    if !matches!(code, Ok(0)) && introduced_at.is_some_and(|before| before == requests()) {
        introduction::show_again(paths);
    }
    let code = code?;
    mention_outgrown(paths, client, folder, started);
    super::handoff::announce(paths, &id);
    Ok(code.into())
}

/// The client that a leading `--agent` names, and the arguments for it. Claude Code has an option
/// of that name too, which gets any other value, and whatever follows a leading `--`.
fn choose_client(args: &[OsString]) -> (&'static dyn ClientApp, &[OsString]) {
    // clap has dropped that `--`.
    let mut typed = std::env::args_os().skip_while(|arg| arg != "run").skip(1);
    let (name, rest) = match args {
        _ if typed.next().is_some_and(|first| first == "--") => (None, args),
        [option, name, rest @ ..] if option == "--agent" => (name.to_str(), rest),
        [option, rest @ ..] => (option.to_str().and_then(|it| it.strip_prefix("--agent=")), rest),
        [] => (None, args),
    };
    let named =
        CLIENTS.iter().find(|it| name.is_some_and(|name| name.eq_ignore_ascii_case(it.id())));
    named.map_or((CLIENTS.default, args), |client| (client, rest))
}

fn mention_outgrown(paths: &Paths, client: &dyn ClientApp, folder: &Path, since: Timestamp) {
    let sessions = Client::connect(paths).and_then(|gateway| {
        gateway.with_timeout(Duration::from_secs(1)).get::<Vec<Conversation>>("/sessions")
    });
    // The client may have moved to a worktree.
    let repository = Checkout::of(folder).repository;
    let ours = |it: &&Conversation| {
        let is_here = it.label.repository.as_ref() == Some(&repository);
        is_here && it.client == client.id() && it.last_used >= since && !it.open
    };
    let AppSpec { program, resume_argument, .. } = client.spec();
    let is_default = client.id() == CLIENTS.default.id();
    let agent = if is_default { String::new() } else { format!(" --agent {}", client.id()) };
    for session in
        sessions.iter().flatten().filter(|it| it.outgrown && it.agent.is_none()).filter(ours)
    {
        eprintln!(
            "pauseless: this session has outgrown the model's window. Resume it with `pauseless \
             run{agent} {resume_argument} {}`, or run `pauseless release {}` first to resume it \
             with plain `{program}`.",
            session.session,
            session.short_id()
        );
    }
}
