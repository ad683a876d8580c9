//! Telling the user what happens: in the client, in the log, and through their own command.

use std::time::Duration;

use config::compaction::{Notices, Trigger};
use control::session::Label;
use control::{Event, EventKind};
use engine::problem::ProblemKind;
use jiff::Timestamp;
use tokio::process::Command;

use super::{Conversation, Core, status};

pub fn announce(core: &Core, conversation: &Conversation, kind: EventKind) {
    let (event, level) = (record(core, conversation, kind), core.settings.get().compaction.notices);
    // A repeated failure is not shown again in the agent. `status` has the newest one.
    let is_repeat = matches!(event.kind, EventKind::Failed { trigger, .. } if trigger != Trigger::Manual)
        && core.problems.get(&conversation.id, ProblemKind::SummaryFailed).is_some();
    if !is_repeat || level == Notices::All {
        conversation.session.lock().notices.push_event(&event, level);
    }
}

/// Shows the session a note even with `compaction.notices` off, unless `until` has passed by then.
pub fn note_always(
    core: &Core,
    conversation: &Conversation,
    text: String,
    until: Option<Timestamp>,
) {
    let Event { agent, kind, .. } = record(core, conversation, EventKind::note(text));
    let prefix = if agent.is_some() { "subagent: " } else { "" };
    conversation.session.lock().notices.push_line(format!("{prefix}{kind}"), until);
}

/// Tells the session of each fault in the storage once.
pub fn warn_of_storage_fault(core: &Core, conversation: &Conversation) {
    let fault = core.storage.fault_notice();
    let knew = std::mem::replace(&mut conversation.session.lock().knows_of_fault, fault.is_some());
    if !knew && let Some(text) = fault {
        record(core, conversation, EventKind::note(text));
        if core.settings.get().compaction.notices != Notices::Off {
            conversation.session.lock().notices.push_storage_fault();
        }
    }
}

/// Logs the event, lists it for `status`, and runs the user's event command. The client is not
/// told.
pub(super) fn record(core: &Core, conversation: &Conversation, kind: EventKind) -> Event {
    let (id, settings, kind) = (&conversation.id, core.settings.get(), masked(kind));
    tracing::info!("{id}: {kind}");
    if settings.idle.notify && matches!(kind, EventKind::Held { .. }) {
        // The label becomes a program's argument, which other users can read, so it has no name or
        // title.
        let label = Label { name: None, title: None, ..status::label(core, conversation) };
        tokio::spawn(host::notify(format!("pauseless: {label}"), kind.to_string()));
    }
    let wanted = &settings.events.triggers;
    let is_wanted = kind.trigger().is_some_and(|why| wanted.is_empty() || wanted.contains(&why));
    let event =
        Event { time: core.now(), session: id.session.clone(), agent: id.agent.clone(), kind };
    // The user is not told of events in a fork that pauseless made.
    if core.own_forks.contains(&id.session) {
        return event;
    }
    if is_wanted && let Some(command) = settings.events.command.clone() {
        core.background.spawn(run_command(command, format!("{}\n", serde_json::json!(event))));
    }
    core.events.push(event.clone());
    event
}

/// Masks the event's free text, which may quote an upstream's error.
fn masked(mut kind: EventKind) -> EventKind {
    if let EventKind::Failed { reason: text, .. } | EventKind::Note { text, .. } = &mut kind {
        *text = mask::mask(text);
    }
    kind
}

async fn run_command(command: String, event: String) {
    let mut shell = Command::new("sh");
    shell.args(["-c", &command]).kill_on_drop(true);
    match host::program::status(&mut shell, event.as_bytes(), COMMAND_TIME).await {
        Ok(status) if status.success() => {}
        Ok(status) => tracing::warn!("events.command failed: {status}"),
        Err(error) => tracing::warn!("events.command failed: {error}"),
    }
}

const COMMAND_TIME: Duration = Duration::from_secs(30);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_events_text_is_masked() {
        let note = |text: &str| EventKind::note(format!("cannot reach http://me:{text}@proxy"));
        assert_eq!(masked(note("madeUp1")), note("[masked]"));
    }
}
