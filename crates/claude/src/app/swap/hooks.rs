//! Running the user's `PreCompact`, `SessionStart` and `PostCompact` hooks as the client does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use client::user_hooks::{Event, Output, PRE_COMPACT, SESSION_START, first_line};
use config::files;
use control::swap::{CompactionEvent, HookOutcome};
use host::program::End;
use tokio::process::Command;

use super::{Session, http_hook};
use crate::api::phrases;
use crate::app::env;
use crate::app::setup::{Handler, Hook, config_dir};

pub(super) async fn run(
    session: &Session,
    event: &CompactionEvent,
    in_background: bool,
) -> HookOutcome {
    let event = Event::new(event, session.input.clone());
    let hooks = session.setup.hooks(event.name, event.subject);
    let call =
        async |index, hook: &Hook| call(session, hook, event.name, index, &event.input).await;
    let take = |outcome: &mut HookOutcome, output| take(outcome, event.name, in_background, output);
    event.run(&hooks, in_background, call, take).await
}

/// A reply over HTTP counts as the output of a command that succeeded.
async fn call(
    session: &Session,
    hook: &Hook,
    event: &str,
    index: usize,
    input: &str,
) -> anyhow::Result<Output> {
    let Handler { kind, timeout, .. } = &hook.handler;
    let limit = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let limit = limit.filter(|limit| !limit.is_zero()).unwrap_or(DEFAULT_TIMEOUT);
    match &**kind {
        "command" => {
            let mut command = command(session, hook)?;
            if event == SESSION_START {
                command.env(env::ENV_FILE, env_file(session, index).unwrap_or("/dev/null".into()));
            }
            Output::until(End::Exit, &mut command, input, limit).await
        }
        "http" if event != SESSION_START => {
            http_hook::post(&session.setup, &hook.handler, input, limit).await
        }
        "mcp_tool" => bail!("only Claude Code can reach its MCP servers, so use a command hook"),
        // The client does not run hooks of the other types at a compaction either.
        _ => Ok(Output { code: Some(0), stdout: String::new(), stderr: String::new() }),
    }
}

fn command(session: &Session, Hook { handler, plugin }: &Hook) -> anyhow::Result<Command> {
    let mut variables = vec![(env::PROJECT_DIR.to_owned(), session.project.display().to_string())];
    let mut placeholders = variables.clone();
    if let Some(plugin) = plugin {
        files::create_private_dir(&plugin.data)?;
        let folders = [("CLAUDE_PLUGIN_ROOT", &plugin.root), ("CLAUDE_PLUGIN_DATA", &plugin.data)];
        variables.extend(folders.map(|(name, path)| (name.to_owned(), path.display().to_string())));
        placeholders.clone_from(&variables);
        variables.extend(plugin.options.iter().map(|(name, value)| {
            let name = name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            (format!("CLAUDE_PLUGIN_OPTION_{name}"), value.clone())
        }));
        let options = plugin.options.iter().chain(&plugin.defaults);
        placeholders
            .extend(options.map(|(name, value)| (format!("user_config.{name}"), value.clone())));
    }
    let fill = |text: &str| {
        placeholders.iter().fold(text.to_owned(), |text, (name, value)| {
            text.replace(&format!("${{{name}}}"), value)
        })
    };
    let (program, args) = match (&handler.args, handler.shell.as_deref()) {
        (Some(args), _) => (fill(&handler.command), args.iter().map(|arg| fill(arg)).collect()),
        (None, Some("powershell")) => {
            ("pwsh".into(), vec!["-NoProfile".into(), "-Command".into(), fill(&handler.command)])
        }
        (None, _) => {
            ensure!(
                !handler.command.contains("${user_config."),
                "a shell command may not hold an option"
            );
            // The client fills in a plugin's folders, also between single quotes.
            let script =
                if plugin.is_some() { fill(&handler.command) } else { handler.command.clone() };
            ("/bin/sh".into(), vec!["-c".into(), script])
        }
    };
    let mut command = Command::new(program);
    command.args(args).envs(variables).current_dir(&session.cwd);
    Ok(command)
}

/// One of the files that the client's shell commands source. Its number is past the client's own.
fn env_file(session: &Session, index: usize) -> Option<PathBuf> {
    let folder = config_dir()?.join("session-env").join(session.field("session_id")?);
    files::create_private_dir(&folder).ok()?;
    Some(folder.join(format!("sessionstart-hook-{}.sh", 1_000 + index)))
}

/// Gives an output the effect that it has in the client.
fn take(
    outcome: &mut HookOutcome,
    event: &str,
    in_background: bool,
    output: Output,
) -> anyhow::Result<()> {
    let (json, code, Output { stdout, stderr, .. }) = (output.json(), output.code, &output);
    let field = |pointer| json.as_ref()?.pointer(pointer)?.as_str();
    let blocks = code == Some(2) || field("/decision") == Some("block");
    if event == PRE_COMPACT && blocks && !in_background {
        let reason = field("/reason").unwrap_or(stderr);
        outcome.block.get_or_insert_with(|| first_line(reason).to_owned());
        return Ok(());
    }
    if json.is_none() {
        output.ensure_success()?;
    }
    let text = match (event, &json) {
        (SESSION_START, Some(_)) => {
            outcome
                .notices
                .extend(field("/systemMessage").map(|text| format!("{event} says: {text}")));
            field("/hookSpecificOutput/additionalContext").unwrap_or_default()
        }
        (PRE_COMPACT, Some(json)) if json.get("hookSpecificOutput").is_some() => {
            bail!("this event takes no hookSpecificOutput, so print plain text")
        }
        (SESSION_START | PRE_COMPACT, _) if !in_background && code == Some(0) && stdout != "{}" => {
            stdout
        }
        _ => "",
    };
    if !text.trim().is_empty() {
        let label = if event == SESSION_START { phrases::COMPACT_HOOK_OUTPUT } else { "" };
        outcome.texts.push(format!("{label}{text}"));
    }
    Ok(())
}

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
