//! Claude Code's hook protocol: from its payload to a call of the gateway, and back.

use std::path::{Path, PathBuf};

use client::Hook;
use config::Paths;
use control::handoff::Secrets;
use control::hook::{Call, ClientFacts, HookEvent, Reply, StartSource};
use control::swap::SessionProcess;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::app::setup::Originals;
use crate::app::{env, environment, settings_file, slash};

/// Only what we use. A tool's output, which may be large, is skipped and never sent on.
#[derive(Deserialize)]
pub struct Payload {
    hook_event_name: String,
    session_id: String,
    #[serde(default)]
    cwd: PathBuf,
    transcript_path: Option<PathBuf>,
    prompt_id: Option<String>,
    agent_id: Option<String>,
    agent_type: Option<String>,
    /// From `--name` or `/rename`. Only some events have it.
    session_title: Option<String>,
    source: Option<StartSource>,
    reason: Option<String>,
    trigger: Option<String>,
    /// Raw, since a lone surrogate in it must not lose the event.
    prompt: Option<Box<RawValue>>,
}

impl Hook for Payload {
    fn call(&self) -> Option<Call> {
        let event = match self.hook_event_name.as_str() {
            "SessionStart" => {
                HookEvent::Start { source: self.source.unwrap_or(StartSource::Other) }
            }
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
            "PreCompact" if self.trigger.as_deref() == Some("auto") => {
                HookEvent::Compacting { agent: self.agent_id.clone() }
            }
            "Stop" => HookEvent::TurnOver,
            "SessionEnd" => HookEvent::End { reason: self.reason.clone().unwrap_or_default() },
            _ => return None,
        };
        let var = |name: &str| std::env::var(name).ok();
        let is_set = |name: &str| var(name).is_some_and(|value| env::is_true(&value));
        let tokens = |name| var(name)?.trim().parse().ok();
        let folder = var(env::PROJECT_DIR).map_or_else(|| self.cwd.clone(), PathBuf::from);
        let limits = crate::app::setup::limits::of_running_client(&folder, var);
        let client = ClientFacts {
            pid: var(env::CLIENT_PID).and_then(|pid| pid.parse().ok()),
            folder,
            worktree: self.worktree().map(Path::to_owned),
            name: self.session_title.clone(),
            transcript: self.transcript_path.clone(),
            attended: is_set(env::ATTENDED),
            compaction_off: env::NO_AUTO_COMPACT
                .into_iter()
                .chain([env::USER_AUTO_COMPACT_OFF])
                .any(is_set),
            idle_compaction_off: is_set(env::USER_IDLE_COMPACTION_OFF),
            idle_floor: tokens(env::IDLE_FLOOR),
            limits,
        };
        Some(Call { process: self.process(), ..Call::new(self.session_id.clone(), event, client) })
    }

    fn worktree(&self) -> Option<&Path> {
        worktree(&self.cwd)
    }

    fn prepare(&self, paths: &Paths, call: &Call) {
        if matches!(call.event, HookEvent::Start { .. }) {
            settings_file::sweep(paths);
            if let Some(originals) = Originals::inherited() {
                _ = originals.restore_in_shell();
                _ = environment::refresh_bundle(paths, &originals);
            }
        }
    }

    fn blocked_reason(&self, call: &Call) -> Option<String> {
        let is_misled = call.event == HookEvent::Prompt
            && Originals::inherited()?.hides_base_url(call.client.pid?);
        is_misled.then(|| {
            format!(
                "this session was started with its own {}, which `pauseless enable` overrides, so \
                 your key would go to another upstream. Start it with `pauseless run` in place of \
                 `claude`.",
                env::BASE_URL
            )
        })
    }

    fn output(&self, mut reply: Reply) -> Option<Value> {
        if matches!(
            self.source,
            Some(StartSource::Startup | StartSource::Resume | StartSource::Fork)
        ) {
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

impl Payload {
    fn process(&self) -> Option<SessionProcess> {
        let variables = std::env::vars_os().filter(|(name, _)| name != env::ENV_FILE);
        let variables = variables
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let fields = [
            ("session_id", Some(&*self.session_id)),
            ("transcript_path", self.transcript_path.as_deref().and_then(Path::to_str)),
            ("cwd", self.cwd.to_str()),
            ("prompt_id", self.prompt_id.as_deref()),
            ("agent_id", self.agent_id.as_deref()),
            ("agent_type", self.agent_type.as_deref()),
        ];
        Some(SessionProcess {
            program: control::daemon::program().ok()?,
            variables: Secrets(variables.collect()),
            agent: self.agent_id.clone(),
            input: fields
                .into_iter()
                .filter_map(|(name, value)| Some((name.into(), value?.into())))
                .collect(),
        })
    }
}

/// The worktree of the client's own making that a folder is in.
pub(crate) fn worktree(folder: &Path) -> Option<&Path> {
    folder
        .ancestors()
        .find(|path| path.parent().is_some_and(|it| it.ends_with(".claude/worktrees")))
}
