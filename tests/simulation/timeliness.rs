//! A summary starts in time, whatever the upstream says of its usage.

use std::collections::{HashMap, HashSet};

use sim::{Kind, Record};

use crate::Tally;
use crate::promises::{Conversation, summary_in};

/// A summary is asked for after one reply, and reaches the upstream during one of the next requests.
const MAX_OVERDUE_REQUESTS: u32 = 4;

pub struct Timeliness {
    threshold: u64,
    stretches: HashMap<Conversation, Stretch>,
    /// The sessions in which the gateway has had a reason to hold its summaries back: a command, a
    /// limit, a failed request of its own, or a change of the history that leaves a summary unused.
    excused: HashSet<String>,
}

/// A conversation's requests under one summary, or under none.
struct Stretch {
    summary: Option<String>,
    /// The smallest prompt, which is what no summary can remove.
    floor: u64,
    has_asked: bool,
    overdue_requests: u32,
}

impl Timeliness {
    pub fn new(threshold: u64) -> Self {
        Self { threshold, stretches: HashMap::new(), excused: HashSet::new() }
    }

    pub fn excuse(&mut self, session: &str) {
        self.excused.insert(session.into());
    }

    /// A fork starts in its parent's view, which the user may have restored.
    pub fn on_fork(&mut self, parent: &str, fork: &str) {
        if self.excused.contains(parent) {
            self.excuse(fork);
        }
    }

    pub fn check(&mut self, conversation: &Conversation, record: &Record, tally: &mut Tally) {
        let (session, subagent) = conversation;
        let is_own = record.kind.is_summary() || record.kind == Kind::KeepWarm;
        if record.status == 429 || (is_own && (record.error.is_some() || record.fault.is_some())) {
            self.excuse(session);
        }
        if subagent.is_some() || self.excused.contains(session) {
            return;
        }
        if record.kind.is_summary()
            && !record.is_ignored
            && let Some(stretch) = self.stretches.get_mut(conversation)
            && !std::mem::replace(&mut stretch.has_asked, true)
        {
            tally.add("summaries in time");
        }
        if record.kind != Kind::Ordinary || record.error.is_some() || record.fault.is_some() {
            return;
        }
        let (summary, tokens) = (summary_in(record).map(String::from), record.usage.prompt());
        let new = || Stretch {
            summary: summary.clone(),
            floor: tokens,
            has_asked: false,
            overdue_requests: 0,
        };
        let stretch = self.stretches.entry(conversation.clone()).or_insert_with(new);
        if stretch.summary != summary {
            *stretch = new();
        }
        stretch.floor = stretch.floor.min(tokens);
        let is_overdue = !stretch.has_asked && tokens > stretch.floor + self.threshold * 3 / 2;
        stretch.overdue_requests = if is_overdue { stretch.overdue_requests + 1 } else { 0 };
        assert!(
            stretch.overdue_requests <= MAX_OVERDUE_REQUESTS,
            "{} has {tokens} tokens, the threshold is {}, and no summary has started",
            record.id,
            self.threshold
        );
    }
}
