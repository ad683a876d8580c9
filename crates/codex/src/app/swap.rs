//! `pauseless swap-task`: reading the git state, and running the user's compaction hooks as Codex
//! does when it compacts.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use client::user_hooks::{self, Event, Output, PRE_COMPACT, SESSION_START};
use control::swap::{CompactionEvent, HookOutcome, Request, Task};
use nix::unistd::{User, getuid};
use serde_json::{Map, Value};
use tokio::process::Command;

use super::env;
use super::setup::Setup;
use super::setup::hooks::Hook;

/// Returns the JSON to print.
pub async fn run(Request { agent, input, task, .. }: Request) -> anyhow::Result<String> {
    let input = user_hooks::input_for(agent, input);
    Ok(match task {
        Task::ReadWorkspace => {
            serde_json::to_string(&client::git::state(&folder_in(&input)).await)?
        }
        Task::RunHooks { event, in_background } => {
            let outcome = run_hooks(input, &event, in_background).await;
            serde_json::to_string(&outcome.unwrap_or_else(user_hooks::not_run))?
        }
    })
}

async fn run_hooks(
    input: Map<String, Value>,
    event: &CompactionEvent,
    in_background: bool,
) -> anyhow::Result<HookOutcome> {
    let folder = folder_in(&input);
    // Codex's command line may turn hooks off, so nothing is run if it cannot be read.
    let pid = std::env::var(env::CLIENT_PID).ok().and_then(|pid| pid.parse().ok());
    let setup = Setup::of_process(pid.context("Codex's process is not known")?, &folder)?;
    let event = Event::new(event, input);
    let hooks = setup.trusted_hooks(event.name, event.subject);
    let call = async |_, hook: &Hook| {
        let limit = Duration::from_secs(hook.handler.timeout_seconds());
        Output::of(&mut command(hook, &folder), &event.input, limit).await
    };
    let take = |outcome: &mut HookOutcome, output| take(outcome, event.name, in_background, output);
    Ok(event.run(&hooks, in_background, call, take).await)
}

fn folder_in(input: &Map<String, Value>) -> PathBuf {
    input.get("cwd").and_then(Value::as_str).unwrap_or_default().into()
}

fn command(hook: &Hook, folder: &Path) -> Command {
    let mut script = hook.handler.command.clone();
    // Codex takes the account's shell, whatever `SHELL` says.
    let shell = User::from_uid(getuid()).ok().flatten().map(|user| user.shell);
    let mut command = Command::new(shell.filter(|it| is_shell(it)).unwrap_or("/bin/sh".into()));
    for plugin in hook.plugin.iter() {
        for (name, path) in [("PLUGIN_ROOT", &plugin.root), ("PLUGIN_DATA", &plugin.data)] {
            for name in [name.to_owned(), format!("CLAUDE_{name}")] {
                script = script.replace(&format!("${{{name}}}"), &path.to_string_lossy());
                command.env(name, path);
            }
        }
    }
    command.arg("-c").arg(script).env_remove(env::CLIENT_PID).current_dir(folder);
    command
}

/// Codex uses no other shells.
fn is_shell(path: &Path) -> bool {
    path.exists() && ["bash", "zsh", "sh"].iter().any(|name| path.ends_with(name))
}

/// Gives an output the effect that it has in Codex.
fn take(
    outcome: &mut HookOutcome,
    event: &str,
    in_background: bool,
    output: Output,
) -> anyhow::Result<()> {
    output.ensure_success()?;
    let json = output.json();
    let field = |pointer| json.as_ref()?.pointer(pointer)?.as_str();
    outcome.notices.extend(field("/systemMessage").map(|text| format!("{event} says: {text}")));
    let stops = json.as_ref().is_some_and(|json| json["continue"] == false);
    if event == PRE_COMPACT && stops && !in_background {
        let reason = user_hooks::first_line(field("/stopReason").unwrap_or_default());
        outcome.block.get_or_insert_with(|| reason.to_owned());
    }
    let text = match json {
        Some(_) => field("/hookSpecificOutput/additionalContext").unwrap_or_default(),
        None => &output.stdout,
    };
    if event == SESSION_START && !text.trim().is_empty() {
        outcome.texts.push(text.to_owned());
    }
    Ok(())
}
