//! Telling the user what happens: in Claude Code, in the log, and through their own command.

use std::collections::VecDeque;
use std::process::Stdio;
use std::time::Duration;

use control::{Event, Happening};
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;

use super::{Conversation, State};
use crate::Gateway;

#[derive(Default)]
pub struct Events(Mutex<VecDeque<Event>>);

impl Events {
    pub fn recent(&self) -> Vec<Event> {
        self.0.lock().iter().cloned().collect()
    }
}

impl Gateway {
    pub(crate) fn announce(
        &self,
        conversation: &Conversation,
        state: &mut State,
        happening: Happening,
    ) {
        let id = &conversation.id;
        tracing::info!("{id}: {happening}");
        let settings = self.settings.get();
        if settings.compaction.notices {
            match &conversation.parent {
                // A subagent's warning is of no use to the user.
                Some(_) if matches!(happening, Happening::Approaching { .. }) => {}
                Some(parent) => {
                    keep(&mut parent.lock().notices, format!("subagent: {happening}"), MOST_NOTICES)
                }
                None => keep(&mut state.notices, happening.to_string(), MOST_NOTICES),
            }
        }
        if settings.idle.notify && matches!(happening, Happening::Held { .. }) {
            let text = happening.to_string();
            tokio::task::spawn_blocking(move || host::notify("pauseless", &text));
        }
        let wanted = &settings.events.triggers;
        let subscribed =
            happening.trigger().is_some_and(|it| wanted.is_empty() || wanted.contains(&it));
        let event = Event {
            time: self.now(),
            session: id.session.clone(),
            agent: id.agent.clone(),
            happening,
        };
        if let Some(command) = settings.events.command.clone().filter(|_| subscribed) {
            self.background.spawn(tell(command, serde_json::json!(event).to_string()));
        }
        keep(&mut self.events.0.lock(), event, MOST_EVENTS);
    }

    pub(crate) fn note(&self, conversation: &Conversation, text: impl Into<String>) {
        self.announce(
            conversation,
            &mut conversation.lock(),
            Happening::Note { text: text.into() },
        );
    }
}

async fn tell(command: String, event: String) {
    let run = async {
        let mut child = tokio::process::Command::new("sh")
            .args(["-c", &command])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // The command need not read it.
            _ = stdin.write_all((event + "\n").as_bytes()).await;
        }
        child.wait().await
    };
    match tokio::time::timeout(COMMAND_TIME, run).await {
        Ok(Ok(status)) if status.success() => {}
        Ok(Ok(status)) => tracing::warn!("events.command failed: {status}"),
        Ok(Err(error)) => tracing::warn!("events.command did not start: {error}"),
        Err(_) => tracing::warn!("events.command was ended after {COMMAND_TIME:?}"),
    }
}

fn keep<T>(newest: &mut VecDeque<T>, item: T, most: usize) {
    if newest.len() == most {
        newest.pop_front();
    }
    newest.push_back(item);
}

const MOST_NOTICES: usize = 8;
const MOST_EVENTS: usize = 100;
const COMMAND_TIME: Duration = Duration::from_secs(30);
