//! The lines that a session's hook shows: those of its queue that still hold.

use control::{Event, EventKind};
use conversation::ConversationId;
use engine::event::Notice;
use engine::notices;

use super::notice_queue::Queued;
use super::{Core, Session};

/// Empties the session's queue, and returns the lines that still hold.
pub fn take(core: &Core, session: &Session) -> Vec<String> {
    let queue = session.lock().notices.take();
    let show = |queued| match queued {
        Queued::Event(event) => current(core, event),
        Queued::StorageFault => core.storage.fault_notice().as_deref().map(mask::mask),
        Queued::Problem(id, kind) => {
            let prefix = if id.agent.is_some() { "subagent: " } else { "" };
            core.problems.get(&id, kind).map(|problem| format!("{prefix}{problem}"))
        }
        Queued::Line(line, until) => until.is_none_or(|until| core.now() < until).then_some(line),
    };
    queue.into_iter().filter_map(show).collect()
}

fn current(core: &Core, Event { time, session, agent, kind }: Event) -> Option<String> {
    if matches!(kind, EventKind::Note { notice: Some(Notice::Halted), .. })
        && !core.accounts.quirks().any_halted(core.now())
    {
        return None;
    }
    let prefix = if agent.is_some() { "subagent: " } else { "" };
    let kind = match core.conversations.get(&ConversationId { session, agent }) {
        Some(conversation) => notices::current(kind, time, &conversation.status(core))?,
        // For a subagent that has ended, only the notes about the upstream are still worth showing.
        None => Some(kind).filter(|kind| matches!(kind, EventKind::Note { .. }))?,
    };
    Some(format!("{prefix}{kind}"))
}
