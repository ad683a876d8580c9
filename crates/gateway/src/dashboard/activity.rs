//! The latest events, with their sessions, and whether what they announce still holds.

use std::collections::{HashMap, HashSet};

use control::session::{Label, SummaryState};
use control::{Event, EventKind};
use conversation::ConversationId;
use serde_json::{Value, json};

use crate::state::{Conversation, Core};

/// Newest first. Those of a session that has no label, as a forgotten one, are left out.
pub fn recent(core: &Core, labels: &HashMap<String, Label>) -> Vec<Value> {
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
        let mut described = json!(event);
        described["label"] = json!(label);
        described["repository"] = json!(label.repository.as_ref().map(|it| it.to_string_lossy()));
        let client = client::find(core.clients, Some(&label.client));
        described["text"] = client.respell(&event.kind.to_string()).into();
        described["is_current"] = is_current.into();
        Some(described)
    };
    core.events.recent().into_iter().rev().filter_map(describe).collect()
}

/// Why the conversation's last summary failed, until something else is tried.
pub fn last_failure(core: &Core, conversation: &Conversation) -> Option<Value> {
    let ConversationId { session, agent } = &conversation.id;
    let last = core.events.recent().into_iter().rfind(|event| {
        let is_step =
            event.kind.trigger().is_some() || matches!(event.kind, EventKind::Restored { .. });
        is_step && event.session == *session && event.agent == *agent
    })?;
    matches!(last.kind, EventKind::Failed { .. })
        .then(|| json!({ "time": last.time, "text": last.kind.to_string() }))
}
