//! Running the user's `PreCompact`, `SessionStart` and `PostCompact` hooks for a swap. Each
//! client's crate decides which hooks run, and what their output means.

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, ensure};
use control::swap::{CompactionEvent, HookOutcome};
use futures_util::future::join_all;
use host::program::End;
use regex::Regex;
use serde_json::{Map, Value, json};
use tokio::process::Command;

/// One of the user's hooks. Its `Display` form names it in a notice when it fails.
pub trait UserHook: Display {
    /// Whether the client goes on without waiting for this hook.
    fn is_async(&self) -> bool;
}

pub struct Event {
    pub name: &'static str,
    /// The text against which a hook's matcher is tested.
    pub subject: &'static str,
    /// The JSON that each hook gets on its standard input.
    pub input: String,
}

/// The exit code and the output of one hook.
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The fields that the client gives to every hook in the conversation of this subagent, or in the
/// main conversation. `input` may be the main conversation's, if no hook has called from the subagent.
pub fn input_for(agent: Option<String>, mut input: Map<String, Value>) -> Map<String, Value> {
    input.extend(agent.map(|agent| ("agent_id".to_owned(), agent.into())));
    input
}

impl Event {
    /// Builds the event for the user's hooks. `input` has the fields that the client gives to every
    /// hook.
    pub fn new(event: &CompactionEvent, mut input: Map<String, Value>) -> Self {
        let trigger = |manual: &bool| if *manual { "manual" } else { "auto" };
        let (name, subject, fields) = match event {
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
        input.insert("hook_event_name".into(), name.into());
        input.extend(fields.as_object().cloned().unwrap_or_default());
        Self { name, subject, input: format!("{}\n", Value::Object(input)) }
    }

    /// Runs hooks concurrently: the asynchronous ones if `in_background` is true, and otherwise the
    /// rest. `call` runs one hook, and gets its index in `hooks`. `take` adds that hook's output to
    /// the outcome, with the effect that the output has in the client.
    pub async fn run<H: UserHook>(
        &self,
        hooks: &[H],
        in_background: bool,
        call: impl AsyncFn(usize, &H) -> anyhow::Result<Output>,
        take: impl Fn(&mut HookOutcome, Output) -> anyhow::Result<()>,
    ) -> HookOutcome {
        let has_background_hooks = hooks.iter().any(H::is_async);
        let due = hooks.iter().enumerate().filter(|(_, hook)| hook.is_async() == in_background);
        let runs = due.map(async |(index, hook)| (hook, call(index, hook).await));
        let mut outcome = HookOutcome { has_background_hooks, ..HookOutcome::default() };
        for (hook, output) in join_all(runs).await {
            if let Err(error) = output.and_then(|output| take(&mut outcome, output)) {
                outcome.notices.push(format!("{} hook [{hook}] failed: {error:#}", self.name));
            }
        }
        outcome
    }
}

impl Output {
    /// Runs a hook until its output is closed. Like Codex, this also waits for a background process
    /// that the hook leaves with that output open.
    pub async fn of(command: &mut Command, input: &str, limit: Duration) -> anyhow::Result<Self> {
        Self::until(End::ClosedOutput, command, input, limit).await
    }

    pub async fn until(
        end: End,
        command: &mut Command,
        input: &str,
        limit: Duration,
    ) -> anyhow::Result<Self> {
        let output = host::program::output_until(end, command, input.as_bytes(), limit).await?;
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| {
            String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_OUTPUT_BYTES)]).trim().to_owned()
        });
        Ok(Self { code: output.status.code(), stdout, stderr })
    }

    /// Parses the hook's standard output. Returns `None` unless that is a JSON object.
    pub fn json(&self) -> Option<Value> {
        serde_json::from_str(&self.stdout).ok().filter(Value::is_object)
    }

    pub fn ensure_success(&self) -> anyhow::Result<()> {
        let code = self.code.context("a signal ended it")?;
        let failure = format!("exit code {code} {}", first_line(&self.stderr));
        ensure!(code == 0, "{}", failure.trim_end());
        Ok(())
    }
}

/// The outcome to report when the client's settings cannot be read, so that no hook was run.
pub fn not_run(error: anyhow::Error) -> HookOutcome {
    let notices = vec![format!("your compaction hooks were not run: {error:#}")];
    HookOutcome { notices, ..HookOutcome::default() }
}

/// Tests a hook's matcher. A matcher of plain words is a list of names, and any other is a regular
/// expression.
pub fn matches(matcher: &str, subject: &str) -> bool {
    if matches!(matcher, "" | "*") {
        true
    } else if matcher.chars().all(|c| c.is_ascii_alphanumeric() || "_- ,|".contains(c)) {
        matcher.split(['|', ',']).any(|name| name.trim() == subject)
    } else {
        Regex::new(matcher).is_ok_and(|pattern| pattern.is_match(subject))
    }
}

/// Shortens a hook's message to the part that the user is shown.
pub fn first_line(text: &str) -> &str {
    let line = text.lines().next().unwrap_or_default();
    &line[..line.floor_char_boundary(MAX_REASON_BYTES)]
}

pub const PRE_COMPACT: &str = "PreCompact";
pub const SESSION_START: &str = "SessionStart";
pub const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_REASON_BYTES: usize = 300;
