//! The lines that wait for a session's next hook. [`engine::notices`] decides which are shown.

use std::collections::VecDeque;

use control::{Event, EventKind};
use conversation::ConversationId;
use engine::event::Notice;
use engine::notices;
use engine::problem::ProblemKind;
use jiff::Timestamp;

use super::{Core, Session};

#[derive(Default)]
pub struct Queue(VecDeque<Queued>);

enum Queued {
    Event(Event),
    /// The storage has a fault. Its text is looked up when the notice is shown.
    StorageFault,
    /// A conversation's problem, if it still stands when it is shown.
    Problem(ConversationId, ProblemKind),
    /// A line that is shown at every notice level, with the time at which it stops being true.
    Line(String, Option<Timestamp>),
}

impl Queue {
    pub fn push_line(&mut self, line: String, until: Option<Timestamp>) {
        self.push(Queued::Line(line, until));
    }

    pub(super) fn push_storage_fault(&mut self) {
        self.0.retain(|queued| !matches!(queued, Queued::StorageFault));
        self.push(Queued::StorageFault);
    }

    pub(super) fn push_problem(&mut self, conversation: ConversationId, kind: ProblemKind) {
        self.0.retain(
            |it| !matches!(it, Queued::Problem(id, own) if (id, *own) == (&conversation, kind)),
        );
        self.push(Queued::Problem(conversation, kind));
    }

    /// Call this for every event, since an event that is not shown may still outdate one that is
    /// queued.
    pub(super) fn push_event(&mut self, event: &Event, level: config::compaction::Notices) {
        self.0.retain(|queued| match queued {
            Queued::Event(older) if older.agent == event.agent => {
                !notices::supersedes(&event.kind, &older.kind)
            }
            _ => true,
        });
        if level >= notices::level(&event.kind, event.agent.is_some()) {
            self.push(Queued::Event(event.clone()));
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// If the queue is full, the oldest event is dropped, or else the oldest line.
    fn push(&mut self, queued: Queued) {
        if self.0.len() == MAX_QUEUED {
            let event = self.0.iter().position(|queued| matches!(queued, Queued::Event(_)));
            self.0.remove(event.unwrap_or(0));
        }
        self.0.push_back(queued);
    }
}

/// Empties the session's queue, and returns the lines that still hold.
pub fn take(core: &Core, session: &Session) -> Vec<String> {
    let queue = std::mem::take(&mut session.lock().notices);
    let show = |queued| match queued {
        Queued::Event(event) => current(core, event),
        Queued::StorageFault => core.storage.fault_notice().as_deref().map(mask::mask),
        Queued::Problem(id, kind) => {
            let prefix = if id.agent.is_some() { "subagent: " } else { "" };
            core.problems.get(&id, kind).map(|problem| format!("{prefix}{problem}"))
        }
        Queued::Line(line, until) => until.is_none_or(|until| core.now() < until).then_some(line),
    };
    queue.0.into_iter().filter_map(show).collect()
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

const MAX_QUEUED: usize = 8;
