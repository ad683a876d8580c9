//! The headers and the body of the client's requests.

use serde_json::{Value, json};

use super::history::History;
use super::texts::text;
use super::{Agent, Attribution, Credential, texts};
use crate::catalog::Spec;
use crate::digest::Digest;
use crate::request::{ATTRIBUTION, Body};
use crate::rules::beta;

/// What a request is for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Purpose {
    Turn,
    /// `/btw`.
    Aside(String),
    Compaction(Compaction),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Compaction {
    /// `manual`, `auto` or `reactive`.
    pub trigger: &'static str,
    pub focus: Option<String>,
    /// How many messages are summarised.
    pub cut: usize,
    /// The first message that is kept.
    pub keep: usize,
}

const BETAS: [&str; 10] = [
    "claude-code-20250219",
    "interleaved-thinking-2025-05-14",
    beta::CONTEXT_MANAGEMENT,
    beta::PER_TURN,
    beta::TOOL_CHANGES,
    "thinking-token-count-2026-05-13",
    "advanced-tool-use-2025-11-20",
    "effort-2025-11-24",
    beta::DISPLAY_UPDATES,
    "extended-cache-ttl-2025-04-11",
];

impl Agent {
    pub(super) fn headers_for(&self, purpose: &Purpose) -> Vec<(&'static str, String)> {
        let mut betas = BETAS.to_vec();
        betas.extend(self.config.auto_mode.then_some(beta::SAFEGUARDS));
        betas.extend(self.config.resumption.then_some(beta::RESUMPTION));
        let credential = match &self.config.credential {
            Credential::ApiKey(key) => ("x-api-key", key.clone()),
            Credential::Subscription(token) => {
                betas.insert(1, beta::OAUTH);
                ("authorization", format!("Bearer {token}"))
            }
        };
        let mut headers = vec![
            credential,
            ("accept", "application/json".into()),
            ("accept-encoding", "gzip, deflate, br, zstd".into()),
            ("content-type", "application/json".into()),
            ("user-agent", "claude-cli/2.1.358 (external, cli)".into()),
            ("anthropic-beta", betas.join(",")),
            ("anthropic-dangerous-direct-browser-access", "true".into()),
            ("anthropic-version", "2023-06-01".into()),
            ("x-app", "cli".into()),
            ("x-claude-code-session-id", self.session.clone()),
        ];
        headers.extend(self.agent.clone().map(|id| ("x-claude-code-agent-id", id)));
        if self.config.hints {
            headers.extend(self.hints(purpose));
        }
        headers
    }

    pub(super) fn body_for(&self, purpose: &Purpose) -> (String, History) {
        let mut history = self.history.clone();
        let marked_before = match purpose {
            Purpose::Turn => history.0.len(),
            Purpose::Aside(question) => history.add_user(texts::side_question(question), false),
            Purpose::Compaction(Compaction { focus, cut, .. }) => {
                history.0.truncate(*cut);
                history.add_user(vec![texts::compaction_instruction(focus.as_deref())], false)
            }
        };
        let lasting = matches!(self.config.credential, Credential::Subscription(_))
            && self.agent.is_none()
            && !matches!(purpose, Purpose::Compaction(_));
        let marker = match lasting {
            true => json!({"type": "ephemeral", "ttl": "1h"}),
            false => json!({"type": "ephemeral"}),
        };
        let user = json!({"device_id": "sim", "account_uuid": "", "session_id": self.session});
        let display = if self.agent.is_some() { "omitted" } else { "updates" };
        let mut rest = json!({
            "system": self.system(&marker),
            "tools": self.tools.definitions(),
            "metadata": {"user_id": user.to_string()},
            "max_tokens": Spec::find(&self.config.model).map_or(32_000, Spec::max_output),
            "thinking": {"type": "adaptive", "display": display},
            "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
            "output_config": {"effort": self.config.effort},
            "stream": self.config.stream,
        });
        if self.config.auto_mode {
            let context = json!({"v": 1, "permission_mode": "auto"});
            rest["safeguards"] =
                json!([{"type": "dangerous_tool_use", "classifier_context": context}]);
        }
        if self.config.resumption && *purpose == Purpose::Turn {
            rest["resumption"] = json!({"type": "enabled", "token": self.resumption_token});
        }
        let mut body = format!(r#"{{"model":{},"messages":["#, json!(self.config.model));
        history.write(&mut body, &marker, marked_before);
        body.push_str("],");
        body.push_str(&rest.to_string()[1..]);
        if self.config.fallback_credit {
            let token = serde_json::from_str::<Body>(&body).expect("its own body").credit_token();
            body.insert_str(1, &format!(r#""fallback_credit_token":"{token}","#));
        }
        (body, history)
    }

    fn hints(&self, purpose: &Purpose) -> Vec<(&'static str, String)> {
        let mut hints = Vec::new();
        let class = match purpose {
            Purpose::Aside(_) => "auxiliary",
            Purpose::Compaction(compaction) => {
                hints.push(("x-claude-code-compaction", compaction.trigger.into()));
                "compaction"
            }
            Purpose::Turn => {
                hints.push(("x-claude-code-prompt-id", self.prompt_id.clone()));
                let compacted = self.just_compacted;
                hints.extend(compacted.map(|how| ("x-claude-code-context-compacted", how.into())));
                if self.agent.is_some() { "subagent" } else { "main" }
            }
        };
        hints.push(("x-claude-code-request-class", class.into()));
        if self.agent.is_some() {
            hints.push(("x-claude-code-agent-type", "general-purpose".into()));
        }
        hints
    }

    fn system(&self, marker: &Value) -> Vec<Value> {
        let subagent = if self.agent.is_some() { " cc_is_subagent=true;" } else { "" };
        let steady = format!(
            "{ATTRIBUTION} cc_version=2.1.358.{:03x}; cc_entrypoint=cli;{subagent}",
            self.compactions
        );
        let attribution = match self.config.attribution {
            Attribution::Steady => Some(steady),
            Attribution::Changing => Some(format!(
                "{steady} cch={:05x}; cc_prompt_id={}; cc_turn_index={};",
                Digest(self.requests).then(Digest(1)).0 >> 44,
                self.prompt_id,
                self.requests
            )),
            Attribution::Off => None,
        };
        let role = if self.agent.is_some() { "Do the subtask. " } else { "Help the user. " };
        let prompt = [
            "You are a coding agent.".into(),
            texts::filler(role, self.config.system_tokens.max(1) * 4),
        ];
        let marked =
            prompt.map(|said| json!({"type": "text", "text": said, "cache_control": marker}));
        attribution.map(text).into_iter().chain(marked).collect()
    }
}
