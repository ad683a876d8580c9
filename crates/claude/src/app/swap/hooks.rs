//! Running the user's `PreCompact`, `SessionStart` and `PostCompact` hooks as the client does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use config::files;
use control::swap::{CompactionEvent, HookOutcome};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Session, http_hook};
use crate::api::phrases;
use crate::app::env;
use crate::app::setup::{Handler, Hook, config_dir};

/// What a hook gave back. A reply over HTTP counts as the output of a command that succeeded.
pub(super) struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub(super) async fn run(
    session: &Session,
    event: &CompactionEvent,
    in_background: bool,
) -> HookOutcome {
    let trigger = |manual: &bool| if *manual { "manual" } else { "auto" };
    let (name, matched, fields) = match event {
        CompactionEvent::Before { manual, focus } => {
            let trigger = trigger(manual);
            (PRE_COMPACT, trigger, json!({ "trigger": trigger, "custom_instructions": focus }))
        }
        CompactionEvent::Resumed { model } => {
            (SESSION_START, "compact", json!({ "source": "compact", "model": model }))
        }
        CompactionEvent::After { manual, summary } => {
            let trigger = trigger(manual);
            ("PostCompact", trigger, json!({ "trigger": trigger, "compact_summary": summary }))
        }
    };
    let mut input = session.input.clone();
    input.insert("hook_event_name".into(), name.into());
    input.extend(fields.as_object().cloned().unwrap_or_default());
    let input = format!("{}\n", Value::Object(input));

    let hooks = session.setup.hooks(name, matched);
    let has_background_hooks = hooks.iter().any(|hook| hook.handler.is_async());
    let hooks =
        hooks.iter().enumerate().filter(|(_, hook)| hook.handler.is_async() == in_background);
    let runs =
        hooks.map(async |(index, hook)| (hook, call(session, hook, name, index, &input).await));
    let mut outcome = HookOutcome { has_background_hooks, ..HookOutcome::default() };
    for (hook, output) in join_all(runs).await {
        let taken = output.and_then(|output| take(&mut outcome, name, in_background, output));
        if let Err(error) = taken {
            outcome.notices.push(format!("{name} hook [{}] failed: {error:#}", hook.handler));
        }
    }
    outcome
}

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
            let output = host::program::output(&mut command, input.as_bytes(), limit).await?;
            let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| {
                String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_OUTPUT_BYTES)])
                    .trim()
                    .to_owned()
            });
            Ok(Output { code: output.status.code(), stdout, stderr })
        }
        "http" if event != SESSION_START => {
            http_hook::post(&session.setup, &hook.handler, input, limit).await
        }
        "mcp_tool" => bail!("only Claude Code can reach its MCP servers, so use a command hook"),
        // The client does not run these at a compaction either.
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
    let Output { code, stdout, stderr } = output;
    let json = serde_json::from_str::<Value>(&stdout).ok().filter(Value::is_object);
    let field = |pointer| json.as_ref()?.pointer(pointer)?.as_str();
    let blocks = code == Some(2) || field("/decision") == Some("block");
    if event == PRE_COMPACT && blocks && !in_background {
        let reason = field("/reason").unwrap_or(&stderr);
        outcome.block.get_or_insert_with(|| first_line(reason).to_owned());
        return Ok(());
    }
    if code != Some(0) && json.is_none() {
        let code = code.context("a signal ended it")?;
        bail!("{}", format!("exit code {code} {}", first_line(&stderr)).trim_end());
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
            &stdout
        }
        _ => "",
    };
    if !text.trim().is_empty() {
        let label = if event == SESSION_START { phrases::COMPACT_HOOK_OUTPUT } else { "" };
        outcome.texts.push(format!("{label}{text}"));
    }
    Ok(())
}

fn first_line(text: &str) -> &str {
    let line = text.lines().next().unwrap_or_default();
    &line[..line.floor_char_boundary(MAX_REASON_BYTES)]
}

const PRE_COMPACT: &str = "PreCompact";
const SESSION_START: &str = "SessionStart";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
pub(super) const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_REASON_BYTES: usize = 300;
