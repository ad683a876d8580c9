//! Recording a conversation's problem, and telling the user of it.

use config::compaction::Notices;
use control::EventKind;
use engine::problem::{Problem, ProblemKind};

use super::{Conversation, Core, events};

/// Records a problem, and returns whether it is new for the conversation.
pub fn list(
    core: &Core,
    conversation: &Conversation,
    problem: Problem,
    account: Option<u64>,
) -> bool {
    let id = &conversation.id;
    !core.own_forks.contains(&id.session) && core.problems.add(id, problem, account, core.now())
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
