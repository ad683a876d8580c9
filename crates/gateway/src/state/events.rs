//! Telling the user what happens: in Claude Code, in the log, and through their own command.

use std::collections::VecDeque;
use std::time::Duration;

use control::{Event, EventKind};
use parking_lot::Mutex;
use tokio::process::Command;

use super::{Conversation, State};
use crate::Core;

#[derive(Default)]
pub struct Events(Mutex<VecDeque<Event>>);

impl Events {
    pub fn recent(&self) -> Vec<Event> {
        self.0.lock().iter().cloned().collect()
    }
}

impl Core {
    pub(crate) fn announce(&self, conversation: &Conversation, state: &mut State, kind: EventKind) {
        let (id, kind) = (&conversation.id, kind.masked());
        tracing::info!("{id}: {kind}");
        let settings = self.settings.get();
        if settings.compaction.notices {
            match &conversation.parent {
                // A subagent's warning is of no use to the user.
                Some(_) if matches!(kind, EventKind::Approaching { .. }) => {}
                Some(parent) => {
                    keep(&mut parent.lock().notices, format!("subagent: {kind}"), MAX_NOTICES)
                }
                None => keep(&mut state.notices, kind.to_string(), MAX_NOTICES),
            }
        }
        if settings.idle.notify && matches!(kind, EventKind::Held { .. }) {
            tokio::spawn(host::notify("pauseless".into(), kind.to_string()));
        }
        let wanted = &settings.events.triggers;
        let subscribed = kind.trigger().is_some_and(|it| wanted.is_empty() || wanted.contains(&it));
        let event =
            Event { time: self.now(), session: id.session.clone(), agent: id.agent.clone(), kind };
        if let Some(command) = settings.events.command.clone().filter(|_| subscribed) {
            self.background.spawn(tell(command, format!("{}\n", serde_json::json!(event))));
        }
        keep(&mut self.events.0.lock(), event, MAX_EVENTS);
    }

    pub(crate) fn note(&self, conversation: &Conversation, text: impl Into<String>) {
        self.announce(
            conversation,
            &mut conversation.lock(),
            EventKind::Note { text: text.into() },
        );
    }

    /// A note that the session is shown even with `compaction.notices` off.
    pub(crate) fn note_always(&self, conversation: &Conversation, text: String) {
        if !self.settings.get().compaction.notices {
            let main = conversation.parent.as_deref().unwrap_or(conversation);
            keep(&mut main.lock().notices, text.clone(), MAX_NOTICES);
        }
        self.note(conversation, text);
    }
}

async fn tell(command: String, event: String) {
    let mut shell = Command::new("sh");
    shell.args(["-c", &command]).kill_on_drop(true);
    match host::program::status(&mut shell, event.as_bytes(), COMMAND_TIME).await {
        Ok(status) if status.success() => {}
        Ok(status) => tracing::warn!("events.command failed: {status}"),
        Err(error) => tracing::warn!("events.command failed: {error}"),
    }
}

fn keep<T>(newest: &mut VecDeque<T>, item: T, most: usize) {
    if newest.len() == most {
        newest.pop_front();
    }
    newest.push_back(item);
}

const MAX_NOTICES: usize = 8;
const MAX_EVENTS: usize = 100;
const COMMAND_TIME: Duration = Duration::from_secs(30);
