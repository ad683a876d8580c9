//! The lines that wait for a session's next hook. [`engine::notices`] decides which are queued.

use std::collections::VecDeque;

use control::Event;
use conversation::ConversationId;
use engine::notices;
use engine::problem::ProblemKind;
use jiff::Timestamp;

#[derive(Default)]
pub struct Queue(VecDeque<Queued>);

pub(super) enum Queued {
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

    pub(super) fn take(&mut self) -> VecDeque<Queued> {
        std::mem::take(&mut self.0)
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

const MAX_QUEUED: usize = 8;
