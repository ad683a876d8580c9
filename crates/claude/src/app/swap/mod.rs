//! `pauseless swap-task`: what Claude Code does beside the summary when it compacts, done for a swap.
//! It runs in the session's own environment.

mod hooks;
mod http_hook;
mod instructions;
mod loaded;
mod markdown;

use std::path::{Path, PathBuf};

use anyhow::Context;
use control::swap::{Request, Task};
use serde_json::{Map, Value};

use crate::app::env;
use crate::app::setup::Setup;
use loaded::Loaded;

use crate::api::files::SessionFiles;

/// Returns the JSON to print.
pub async fn run(Request { agent, input, task, .. }: Request) -> anyhow::Result<String> {
    let session = Session::new(client::user_hooks::input_for(agent, input));
    Ok(match task {
        Task::ReadWorkspace => serde_json::to_string(&read_workspace(&session?).await)?,
        Task::RunHooks { event, in_background } => serde_json::to_string(&match session {
            Ok(session) => hooks::run(&session, &event, in_background).await,
            Err(error) => client::user_hooks::not_run(error),
        })?,
    })
}

struct Session {
    /// The fields that the client gives to every hook.
    input: Map<String, Value>,
    /// Where the client was started.
    project: PathBuf,
    /// The folder in which the session's shell is now.
    cwd: PathBuf,
    setup: Setup,
}

impl Session {
    fn new(input: Map<String, Value>) -> anyhow::Result<Self> {
        let cwd = PathBuf::from(input.get("cwd").and_then(Value::as_str).unwrap_or_default());
        let project = env::folder(env::PROJECT_DIR).unwrap_or_else(|| cwd.clone());
        // The client's command line may turn hooks off, so nothing is run if it cannot be read.
        let pid = std::env::var(env::CLIENT_PID).ok().and_then(|pid| pid.parse().ok());
        let client =
            pid.and_then(host::process::find).context("Claude Code's process was not found")?;
        let setup = Setup::read(&project, client.arguments.get(1..).unwrap_or_default())?;
        let cwd = if cwd.is_dir() { cwd } else { project.clone() };
        Ok(Self { input, project, cwd, setup })
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.input.get(name)?.as_str()
    }

    /// The project, or the worktree that the session has entered.
    fn folder(&self) -> &Path {
        crate::app::hook::worktree(&self.cwd).unwrap_or(&self.project)
    }
}

async fn read_workspace(session: &Session) -> SessionFiles {
    let transcript = session.field("transcript_path").map(Path::new);
    let loaded = transcript.and_then(|path| Loaded::read(path).ok());
    let is_subagent = session.field("agent_id").is_some();
    // A subagent's messages are in another file.
    let knows_prompts = loaded.is_some() && !is_subagent;
    let loaded = loaded.unwrap_or_default();
    let plan = loaded.plan.clone().and_then(|path| Some((markdown::read(path.as_ref())?, path)));
    SessionFiles {
        instructions: instructions::at_start(session, &loaded),
        lists_all_instructions: loaded.since.is_some(),
        nested: instructions::on_demand(session, &loaded),
        memory: instructions::memory(session, &loaded),
        plan: plan.filter(|(text, _)| !text.trim().is_empty()).map(|(text, path)| (path, text)),
        git: client::git::state(session.folder()).await,
        typed_mid_turn: knows_prompts.then_some(loaded.typed_mid_turn),
        is_subagent,
    }
}
