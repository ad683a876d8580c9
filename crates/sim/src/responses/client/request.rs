//! The client's requests as it writes them.

use std::sync::Arc;

use serde_json::{Value, json};

use super::items::{self, Entry};
use super::{CodexAgent, CodexLogin};
use crate::responses::limits::TURN_STATE;
use crate::responses::login::ACCOUNT;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Turn,
    Compaction,
}

impl CodexAgent {
    pub(super) fn input_for(&self, purpose: Purpose) -> Vec<Arc<Entry>> {
        let mut input = self.history.clone();
        if purpose == Purpose::Compaction {
            let mut size: u64 = input.iter().map(|entry| entry.tokens()).sum();
            for output in input.iter_mut().rev().take_while(|entry| entry.is_output()) {
                if size > self.window() {
                    size -= output.tokens();
                    let mut stub = output.value.clone();
                    stub["output"] = "Output exceeded the available model context.".into();
                    *output = Entry::new(stub);
                }
            }
            input.push(Entry::new(json!({"type": "compaction_trigger"})));
        }
        input
    }

    pub(super) fn body_for(&self, purpose: Purpose, input: &[Arc<Entry>]) -> String {
        let ids = &self.ids;
        let mut rest = json!({
            "tool_choice": "auto",
            "parallel_tool_calls": false,
            "reasoning": {"effort": self.config.effort, "context": "all_turns"},
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": ids.session,
            "text": {"verbosity": "low"},
            "client_metadata": {
                "session_id": ids.session,
                "thread_id": ids.thread,
                "turn_id": ids.turn,
                "x-codex-window-id": self.window_id(),
                "x-codex-turn-metadata": self.metadata(purpose).to_string(),
            },
        });
        if let Some(parent) = &ids.parent {
            rest["client_metadata"]["x-codex-parent-thread-id"] = parent.as_str().into();
            rest["client_metadata"]["x-openai-subagent"] = "collab_spawn".into();
        }
        let input = input.iter().map(|entry| entry.json.as_str()).collect::<Vec<_>>().join(",");
        let (model, rest) = (json!(self.config.model), rest.to_string());
        format!(r#"{{"model":{model},"stream":true,"input":[{input}],{}"#, &rest[1..])
    }

    /// Without `content-encoding`, which comes with the compression.
    pub(super) fn headers_for(&self, purpose: Purpose) -> Vec<(&'static str, String)> {
        let mut headers = vec![
            ("version", "0.177.4".into()),
            ("x-codex-beta-features", "remote_compaction_v2".into()),
            ("x-codex-window-id", self.window_id()),
            ("x-codex-turn-metadata", self.metadata(purpose).to_string()),
            ("x-openai-internal-codex-responses-lite", "true".into()),
            ("x-client-request-id", self.ids.thread.clone()),
            ("session-id", self.ids.session.clone()),
            ("thread-id", self.ids.thread.clone()),
            ("accept", "text/event-stream".into()),
            ("content-type", "application/json".into()),
            ("authorization", format!("Bearer {}", self.config.login.secret())),
            ("originator", "codex_exec".into()),
            ("user-agent", "codex_exec/0.177.4 (simulated)".into()),
            ("accept-encoding", "zstd,gzip".into()),
        ];
        if let CodexLogin::ChatGpt { account, .. } = &self.config.login {
            headers.push((ACCOUNT, account.clone()));
            headers.push(("x-codex-routing-hint", format!("model={}", self.config.model)));
        }
        if let Some(parent) = &self.ids.parent {
            headers.push(("x-codex-parent-thread-id", parent.clone()));
            headers.push(("x-openai-subagent", "collab_spawn".into()));
        }
        headers.extend(self.turn_state.clone().map(|state| (TURN_STATE, state)));
        headers
    }

    fn window_id(&self) -> String {
        format!("{}:{}", self.ids.thread, self.ids.window)
    }

    fn metadata(&self, purpose: Purpose) -> Value {
        let ids = &self.ids;
        let mut metadata = json!({
            "session_id": ids.session,
            "thread_id": ids.thread,
            "agent_name": self.name(),
            "turn_id": ids.turn,
            "window_id": self.window_id(),
            "window_number": ids.window,
            "request_kind": if purpose == Purpose::Compaction { "compaction" } else { "turn" },
            "history_initialization": ids.initialization,
            "thread_source": ids.source,
            "workspaces": {items::PROJECT: {"has_changes": false}},
            "model": self.config.model,
            "reasoning_effort": self.effort,
        });
        if purpose == Purpose::Compaction {
            metadata["compaction"] = match self.compaction {
                Some(true) => json!({"trigger": "manual", "reason": "user_requested"}),
                _ => json!({"trigger": "auto", "reason": "context_limit"}),
            };
        }
        for (field, id) in
            [("parent_thread_id", &ids.parent), ("forked_from_thread_id", &ids.forked_from)]
        {
            if let Some(id) = id {
                metadata[field] = id.as_str().into();
            }
        }
        metadata
    }
}
