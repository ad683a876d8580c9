//! The problems that stand for each conversation. They outlast the conversation's time in memory,
//! since a user often asks for the status only after the agent has ended.

use std::time::Duration;

use conversation::ConversationId;
use engine::problem::{Problem, ProblemKind};
use engine::time::elapsed;
use jiff::Timestamp;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Problems(Mutex<Vec<Standing>>);

#[derive(Clone)]
pub(super) struct Standing {
    pub conversation: ConversationId,
    pub problem: Problem,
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

    /// Records a problem, and returns whether the conversation did not have it.
    pub(super) fn add(
        &self,
        id: &ConversationId,
        problem: Problem,
        account: Option<u64>,
        now: Timestamp,
    ) -> bool {
        let kind = problem.kind();
        let mut problems = self.0.lock();
        let older = problems.iter().position(|it| it.is(id, kind)).map(|at| problems.remove(at));
        if problems.len() == MAX_PROBLEMS {
            problems.remove(0);
        }
        problems.push(Standing { conversation: id.clone(), problem, account, seen: now });
        older.is_none_or(|older| older.has_lapsed(now, true))
    }

    /// All problems, oldest first, including any that have lapsed.
    pub(super) fn all(&self) -> Vec<Standing> {
        self.0.lock().clone()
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

    /// A problem lapses with time, since a conversation that sends nothing cannot show that it has
    /// passed.
    pub fn has_lapsed(&self, now: Timestamp, is_open: bool) -> bool {
        match &self.problem {
            Problem::Rejected { resets: Some(resets), .. } => now >= resets.time,
            Problem::Rejected { .. } => elapsed(self.seen, now) > MEMORY,
            _ => !is_open && elapsed(self.seen, now) > MEMORY,
        }
    }
}

const MEMORY: Duration = Duration::from_hours(1);
const MAX_PROBLEMS: usize = 256;
