//! `pauseless run`.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use client::launch::{self, Launch};
use client::setup::Setup;
use client::supervise;
use config::{Paths, Settings, files};
use control::session::Conversation;
use control::{Client, daemon};
use jiff::Timestamp;

#[derive(clap::Args)]
pub struct Args {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub fn run(Args { args }: Args, paths: &Paths) -> anyhow::Result<ExitCode> {
    let settings = Settings::load(paths)?;
    let folder = std::env::current_dir()?;
    let setup = Setup::read(&folder, &args)?;
    if let Some(reason) = launch::bypass(&setup) {
        eprintln!("pauseless: {reason}. This session runs without pauseless.");
        return Ok(supervise::run(Command::new(launch::PROGRAM).args(args))?.into());
    }
    let address = daemon::ensure_running(paths, None)?.address;
    let mut launch = Launch::new(paths, &settings, &setup, address)?;
    introduce(paths, &settings);
    let started = Timestamp::now();
    supervise::keep_gateway_alive(paths.clone(), address);
    let code = supervise::run(&mut launch.command)?;
    mention_outgrown(paths, &folder, started);
    Ok(code.into())
}

/// Says once what the gateway does in the user's name.
pub fn introduce(paths: &Paths, settings: &Settings) {
    let marker = paths.data.join("introduced");
    if marker.exists() {
        return;
    }
    eprintln!(
        "pauseless, before your first session:\n\
         \x20 It makes requests of its own on your login or key: summaries, and reads that keep an\n\
         \x20 idle session's cache warm. Idle work stops at ${:.2} a day, at API prices.\n\
         \x20   all of them off:  pauseless config set compaction.enabled false\n\
         \x20   idle work off:    pauseless config set idle.mode off\n\
         \x20 It stores conversation text on this machine, in {}\n\
         \x20   off:              pauseless config set storage.enabled false\n\
         \x20   delete it:        pauseless forget --all\n\
         \x20 It can show the context in Claude Code's status line, if you have none of your own.\n\
         \x20   on:               pauseless config set compaction.status_line true\n",
        settings.idle.daily_cap.0,
        paths.data.display()
    );
    _ = files::write_private(&marker, b"");
}

fn mention_outgrown(paths: &Paths, folder: &Path, since: Timestamp) {
    let sessions = Client::connect(paths).and_then(|client| {
        client.with_timeout(std::time::Duration::from_secs(1)).get::<Vec<Conversation>>("/sessions")
    });
    let ours = |it: &&Conversation| it.folder.as_deref() == Some(folder) && it.last_used >= since && !it.open;
    for session in sessions.iter().flatten().filter(|it| it.outgrown && it.agent.is_none()).filter(ours) {
        eprintln!(
            "pauseless: this session has outgrown the model's window. Resume it with `pauseless run \
             --resume {}`, or run `pauseless release {}` first to resume it with plain `claude`.",
            session.session,
            session.short_id()
        );
    }
}
