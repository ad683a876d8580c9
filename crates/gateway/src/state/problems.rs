//! The problems that stand for each conversation. They outlast the conversation's time in memory,
//! since a user often asks for the status only after the agent has ended.

use std::time::Duration;

use config::compaction::Notices;
use control::EventKind;
use control::session::Label;
use conversation::ConversationId;
use engine::problem::{Problem, ProblemKind};
use engine::time::elapsed;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Conversation, Core, events, status};

#[derive(Default)]
pub struct Problems(Mutex<Vec<Standing>>);

#[derive(Clone)]
struct Standing {
    conversation: ConversationId,
    problem: Problem,
    /// The key of the account, upstream and model, if the problem is theirs and not the
    /// conversation's.
    account: Option<u64>,
    seen: Timestamp,
}

impl Problems {
    pub fn get(&self, conversation: &ConversationId, kind: ProblemKind) -> Option<Problem> {
        let problems = self.0.lock();
        let found = problems.iter().find(|it| it.is(conversation, kind));
        found.map(|it| it.problem.clone())
    }

    pub fn resolve(&self, conversation: &ConversationId, kind: ProblemKind) {
        self.0.lock().retain(|it| !it.is(conversation, kind));
    }

    /// Ends the problems that a served request disproves, for this conversation and for any other
    /// on the account.
    pub fn resolve_for_account(
        &self,
        conversation: &ConversationId,
        kind: ProblemKind,
        account: u64,
    ) {
        self.0.lock().retain(|it| {
            it.problem.kind() != kind
                || (it.conversation != *conversation && it.account != Some(account))
        });
    }
}

impl Standing {
    fn is(&self, conversation: &ConversationId, kind: ProblemKind) -> bool {
        self.problem.kind() == kind && self.conversation == *conversation
    }
}

/// Records a problem, and returns whether it is new for the conversation.
pub fn list(
    core: &Core,
    conversation: &Conversation,
    problem: Problem,
    account: Option<u64>,
) -> bool {
    let (id, kind) = (&conversation.id, problem.kind());
    if core.own_forks.contains(&id.session) {
        return false;
    }
    let mut problems = core.problems.0.lock();
    let older = problems.iter().position(|it| it.is(id, kind)).map(|at| problems.remove(at));
    if problems.len() == MAX_PROBLEMS {
        problems.remove(0);
    }
    problems.push(Standing { conversation: id.clone(), problem, account, seen: core.now() });
    older.is_none_or(|older| older.has_lapsed(core.now(), true))
}

/// Records a problem, and tells the agent and the log if it is new for the conversation.
pub fn raise(core: &Core, conversation: &Conversation, problem: Problem, account: Option<u64>) {
    let (id, kind, text) = (&conversation.id, problem.kind(), problem.to_string());
    let is_news = list(core, conversation, problem, account);
    // A failed summary has an event of its own, which also explains a context that stays large.
    let is_told = matches!(kind, ProblemKind::SummaryFailed | ProblemKind::AboveThreshold)
        && core.problems.get(id, ProblemKind::SummaryFailed).is_some();
    if is_news && !is_told {
        events::record(core, conversation, EventKind::note(text));
        if core.settings.get().compaction.notices != Notices::Off {
            conversation.session.lock().notices.push_problem(id.clone(), kind);
        }
    }
}

/// One line for each problem that stands, with the sessions that have it.
pub fn lines(core: &Core) -> Vec<String> {
    let standing = core.problems.0.lock().clone();
    let mut lines: Vec<(String, Vec<String>)> = Vec::new();
    // An unreadable request may name no session, so the gateway's own count reports those.
    let is_listed = |it: &&Standing| it.problem.kind() != ProblemKind::UnreadableRequest;
    for standing in standing.iter().rev().filter(is_listed) {
        let (id, live) = (&standing.conversation, core.conversations.get(&standing.conversation));
        if standing.has_lapsed(core.now(), live.as_ref().is_some_and(|it| it.session.is_open())) {
            continue;
        }
        let label =
            live.map_or_else(|| Label::new(&id.session, None), |it| status::label(core, &it));
        let text = standing.problem.to_string();
        let at = lines.iter().position(|(other, _)| *other == text).unwrap_or_else(|| {
            lines.push((text, Vec::new()));
            lines.len() - 1
        });
        if !lines[at].1.contains(&label.short_id) {
            lines[at].1.push(label.short_id);
        }
    }
    let line = |(text, sessions): (String, Vec<String>)| match &sessions[..] {
        [only] => format!("session {only}: {text}"),
        all => format!("{} sessions: {text}", all.len()),
    };
    lines.into_iter().map(line).collect()
}

impl Standing {
    /// A problem lapses with time, since a conversation that sends nothing cannot show that it has
    /// passed.
    fn has_lapsed(&self, now: Timestamp, is_open: bool) -> bool {
        match &self.problem {
            Problem::Rejected { resets: Some(resets), .. } => now >= resets.time,
            Problem::Rejected { .. } => elapsed(self.seen, now) > MEMORY,
            _ => !is_open && elapsed(self.seen, now) > MEMORY,
        }
    }
}

const MEMORY: Duration = Duration::from_hours(1);
const MAX_PROBLEMS: usize = 256;
