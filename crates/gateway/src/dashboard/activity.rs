//! The latest events, with their sessions, and whether what they announce still holds.

use std::collections::{HashMap, HashSet};

use control::session::{Label, SummaryState};
use control::{Event, EventKind};
use conversation::ConversationId;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::state::{Conversation, Core};

#[derive(Serialize, JsonSchema)]
pub struct Activity {
    /// The event's own fields, without a note's `text`, which is given below.
    #[serde(flatten)]
    #[schemars(with = "Event")]
    event: serde_json::Value,
    label: Label,
    repository: Option<String>,
    text: String,
    /// Whether the conversation's summary is still in the state that the event announced.
    is_current: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Failure {
    #[schemars(with = "String")]
    time: Timestamp,
    text: String,
}

/// The latest events, newest first. A session that has no label, as a forgotten one, shows none.
pub fn recent(core: &Core, labels: &HashMap<String, Label>) -> Vec<Activity> {
    let mut seen = HashSet::new();
    let describe = |event: Event| {
        let label = labels.get(&event.session)?;
        let id = ConversationId { session: event.session.clone(), agent: event.agent.clone() };
        let announced = match event.kind {
            EventKind::Started { .. } => Some(SummaryState::Writing),
            EventKind::Ready { .. } => Some(SummaryState::Ready),
            EventKind::Held { .. } => Some(SummaryState::Held),
            _ => None,
        };
        let is_current = announced.is_some_and(|state| {
            let conversation = core.conversations.get(&id);
            seen.insert(id) && conversation.is_some_and(|it| it.status(core).summary == state)
        });
        let mut fields = serde_json::json!(event);
        fields.as_object_mut()?.shift_remove("text");
        let client = core.clients.find(Some(&label.client));
        Some(Activity {
            event: fields,
            label: label.clone(),
            repository: label.repository.as_ref().map(|it| it.to_string_lossy().into_owned()),
            text: client.with_command_syntax(&event.kind.to_string()),
            is_current,
        })
    };
    core.events.recent().into_iter().rev().filter_map(describe).collect()
}

/// Why the conversation's last summary failed, until something else is tried.
pub fn last_failure(core: &Core, conversation: &Conversation) -> Option<Failure> {
    let ConversationId { session, agent } = &conversation.id;
    let last = core.events.recent().into_iter().rfind(|event| {
        let is_step =
            event.kind.trigger().is_some() || matches!(event.kind, EventKind::Restored { .. });
        is_step && event.session == *session && event.agent == *agent
    })?;
    matches!(last.kind, EventKind::Failed { .. })
        .then(|| Failure { time: last.time, text: last.kind.to_string() })
}
