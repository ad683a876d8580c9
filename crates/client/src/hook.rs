//! Claude Code's hook protocol: from its payload to a call of the gateway, and back.

use std::path::{Path, PathBuf};

use config::env;
use control::hook::{Call, ClientFacts, HookEvent, Reply};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::slash;

/// Only what we use. A tool's output, which may be large, is skipped and never sent on.
#[derive(Deserialize)]
pub struct Payload {
    hook_event_name: String,
    session_id: String,
    #[serde(default)]
    cwd: PathBuf,
    transcript_path: Option<PathBuf>,
    agent_id: Option<String>,
    source: Option<String>,
    reason: Option<String>,
    /// Raw, since a lone surrogate in it must not lose the event.
    prompt: Option<Box<RawValue>>,
}

impl Payload {
    /// `None` for an event that we do not know.
    pub fn call(&self) -> Option<Call> {
        let event = match self.hook_event_name.as_str() {
            "SessionStart" => HookEvent::Start { source: self.source.clone().unwrap_or_default() },
            "UserPromptSubmit" => {
                let prompt = self
                    .prompt
                    .as_ref()
                    .and_then(|it| serde_json::from_str::<String>(it.get()).ok());
                prompt
                    .and_then(|it| slash::parse(&it))
                    .map_or(HookEvent::Prompt, |order| HookEvent::Command { order })
            }
            "PostToolUse" | "PostToolUseFailure" => {
                HookEvent::ToolDone { in_subagent: self.agent_id.is_some() }
            }
            "Stop" => HookEvent::TurnOver,
            "SessionEnd" => HookEvent::End { reason: self.reason.clone().unwrap_or_default() },
            _ => return None,
        };
        let var = |name: &str| std::env::var(name).ok();
        let is_set = |name: &str| var(name).is_some_and(|value| env::is_true(&value));
        let tokens = |name| var(name)?.trim().parse().ok();
        let folder = var(env::PROJECT_DIR).map_or_else(|| self.cwd.clone(), PathBuf::from);
        let limits = crate::setup::limits::of_running_client(&folder, var);
        let client = ClientFacts {
            pid: var(env::CLIENT_PID).and_then(|pid| pid.parse().ok()),
            folder,
            transcript: self.transcript_path.clone(),
            attended: is_set(env::ATTENDED),
            compaction_off: env::NO_AUTO_COMPACT
                .into_iter()
                .chain([env::USER_AUTO_COMPACT_OFF])
                .any(is_set),
            idle_compaction_off: is_set(env::USER_IDLE_COMPACTION_OFF),
            idle_floor: tokens(env::IDLE_FLOOR),
            window: limits.window,
            limits,
        };
        Some(Call::new(self.session_id.clone(), event, client))
    }

    /// Where the session works, if it has entered a worktree of the client's own making.
    pub fn worktree(&self) -> Option<&Path> {
        let is_one =
            |path: &&Path| path.parent().is_some_and(|it| it.ends_with(".claude/worktrees"));
        self.cwd.ancestors().find(is_one)
    }

    /// What to print. `None` if there is nothing to say.
    pub fn output(&self, mut reply: Reply) -> Option<Value> {
        if matches!(self.source.as_deref(), Some("startup" | "resume" | "fork")) {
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
