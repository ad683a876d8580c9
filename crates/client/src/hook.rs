//! The trait for one call of `pauseless hook`, and the hook protocol that both clients follow.

use std::path::{Path, PathBuf};

use config::{Paths, env};
use control::handoff::Secrets;
use control::hook::{Call, HookEvent, HookResponse, StartSource};
use control::session::{Scope, SessionCommand};
use control::swap::SessionProcess;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// One call of `pauseless hook` by the client.
pub trait Hook {
    /// The message for the gateway. Returns `None` for an event that pauseless does not use.
    fn call(&self) -> Option<Call>;

    /// If the prompt is a session command in a wrong form, returns the explanation for the user. The
    /// prompt is then held back without asking the gateway.
    fn misuse(&self) -> Option<String> {
        None
    }

    /// Updates the files that the client needs at this event. Errors are ignored, since a hook must
    /// never disturb the session.
    fn prepare(&self, _paths: &Paths, _call: &Call) {}

    /// Returns how this session's requests avoid the gateway, if they do.
    fn bypass(&self, _paths: &Paths) -> Option<Bypass> {
        None
    }

    /// Returns the reason for the user, if this prompt must be held back.
    fn blocked_reason(&self, call: &Call) -> Option<String>;

    /// Writes the gateway's answer as the JSON that the client expects. `None` if there is nothing to say.
    fn output(&self, reply: HookResponse) -> Option<Value>;
}

/// The way in which a client that runs our hooks keeps its requests from the gateway.
#[derive(Clone, Copy, PartialEq)]
pub enum Bypass {
    /// The client sends its requests to another address.
    Elsewhere,
    /// The client has the gateway for its proxy, but would refuse our certificate, so its requests
    /// pass through a tunnel unread.
    Unread,
}

/// In the gateway's texts, this prefix stands before the name of a session command.
pub const COMMAND_PREFIX: &str = "/pauseless:";

/// The fields of a hook's input that pauseless uses. A tool's output, which may be large, is
/// skipped and never sent to the gateway.
#[derive(Deserialize)]
pub struct Payload {
    pub hook_event_name: String,
    pub session_id: String,
    #[serde(default)]
    pub cwd: PathBuf,
    pub transcript_path: Option<PathBuf>,
    pub agent_id: Option<String>,
    /// The session's name. Only Claude Code sends it, and only with some events.
    pub session_title: Option<String>,
    agent_type: Option<String>,
    prompt_id: Option<String>,
    turn_id: Option<String>,
    model: Option<Value>,
    source: Option<StartSource>,
    reason: Option<String>,
    trigger: Option<String>,
    /// The prompt stays raw JSON, because a lone surrogate in it would otherwise fail the whole
    /// payload.
    prompt: Option<Box<RawValue>>,
}

impl Payload {
    /// Returns `None` for an event that pauseless does not use. `parse` finds a session command in
    /// a prompt.
    pub fn event(&self, parse: fn(&str) -> Option<SessionCommand>) -> Option<HookEvent> {
        Some(match self.hook_event_name.as_str() {
            "SessionStart" => {
                HookEvent::Start { source: self.source.unwrap_or(StartSource::Other) }
            }
            "UserPromptSubmit" => {
                let order = self.prompt_text().and_then(|prompt| parse(&prompt));
                order.map_or(HookEvent::Prompt, |order| HookEvent::Command { order })
            }
            "PostToolUse" | "PostToolUseFailure" => {
                HookEvent::ToolDone { in_subagent: self.agent_id.is_some() }
            }
            "PreCompact" if self.trigger.as_deref() == Some("auto") => {
                HookEvent::Compacting { agent: self.agent_id.clone() }
            }
            "Stop" => HookEvent::TurnOver,
            "SessionEnd" => HookEvent::End { reason: self.reason.clone().unwrap_or_default() },
            _ => return None,
        })
    }

    /// What the user has typed, if this is the hook for a prompt.
    pub fn prompt_text(&self) -> Option<String> {
        serde_json::from_str(self.prompt.as_ref()?.get()).ok()
    }

    /// Describes how the client started this hook, so that the gateway can later start a process in
    /// the same environment.
    pub fn process(&self, client_id: &str) -> Option<SessionProcess> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        // The user's hooks get the model only from Codex, whose payloads are known by their turn
        // id.
        let model = self.turn_id.as_ref().and(self.model.as_ref());
        let fields = [
            ("session_id", Some(&*self.session_id)),
            ("transcript_path", self.transcript_path.as_deref().and_then(Path::to_str)),
            ("cwd", self.cwd.to_str()),
            ("prompt_id", self.prompt_id.as_deref()),
            ("turn_id", self.turn_id.as_deref()),
            ("model", model.and_then(Value::as_str)),
            ("agent_id", self.agent_id.as_deref()),
            ("agent_type", self.agent_type.as_deref()),
        ];
        Some(SessionProcess {
            program: control::daemon::program().ok()?,
            client_id: client_id.to_owned(),
            variables: Secrets(variables.collect()),
            agent: self.agent_id.clone(),
            input: fields
                .into_iter()
                .filter_map(|(name, value)| Some((name.into(), value?.into())))
                .collect(),
        })
    }

    /// Writes the gateway's answer as the JSON that the client expects. Returns `None` if there is
    /// nothing to say.
    pub fn output(&self, mut reply: HookResponse) -> Option<Value> {
        if matches!(self.source, Some(StartSource::Startup | StartSource::Resume)) {
            reply.notices.extend(std::env::var(env::INTRODUCTION));
        }
        let mut output = Map::new();
        if !reply.notices.is_empty() {
            let lines: Vec<_> =
                reply.notices.iter().map(|notice| format!("pauseless: {notice}")).collect();
            output.insert("systemMessage".into(), lines.join("\n").into());
        }
        if let Some(context) = reply.context {
            let specific =
                json!({ "hookEventName": self.hook_event_name, "additionalContext": context });
            output.insert("hookSpecificOutput".into(), specific);
        }
        if let Some(reason) = reply.block {
            output.extend([
                ("decision".into(), "block".into()),
                ("reason".into(), format!("pauseless: {reason}").into()),
            ]);
        }
        (!output.is_empty()).then_some(output.into())
    }
}

/// Parses a session command from its lowercase name. `argument` is what follows the name, or for
/// `compact` the focus. Returns `None` if the name is unknown or the command takes no such
/// argument.
pub fn command(name: &str, argument: &str) -> Option<SessionCommand> {
    let scope = match &*argument.to_lowercase() {
        "" => Some(Scope::Session),
        "repository" | "--repository" | "repo" | "--repo" => Some(Scope::Repository),
        _ => None,
    };
    Some(match (name, argument) {
        ("compact", "") => SessionCommand::Compact { focus: None },
        ("compact", focus) => SessionCommand::Compact { focus: Some(focus.to_owned()) },
        ("restore", "") => SessionCommand::Restore,
        ("summary", "") => SessionCommand::Summary,
        ("summary", "--full" | "full") => SessionCommand::SummaryInFull,
        ("pin", text) if !text.is_empty() => SessionCommand::Pin { text: text.to_owned() },
        ("pins", "") => SessionCommand::Pins,
        ("unpin", "--all" | "all") => SessionCommand::Unpin { number: None },
        ("unpin", number) => SessionCommand::Unpin { number: Some(number.parse().ok()?) },
        ("context", "") => SessionCommand::Context,
        ("status", "") => SessionCommand::Status,
        ("decline", "") => SessionCommand::Decline,
        ("off", _) => SessionCommand::Off { scope: scope? },
        ("on", _) => SessionCommand::On { scope: scope? },
        _ => return None,
    })
}
