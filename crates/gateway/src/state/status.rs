//! Describing the gateway and its conversations, for the control API and the dashboard.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use control::session;
use conversation::ConversationId;
use engine::event::Notice;
use store::ledger::{Filter, PlanUse};

use super::{Conversation, Core, Record, Revision};
use crate::refusal::Refusal;

/// What needs the user's attention, each with its remedy.
pub fn problems(core: &Core) -> Vec<String> {
    let listen = core.settings.get().listen.address();
    let unreadable = core.unreadable.load(Relaxed);
    let mut problems = core.storage.problems();
    problems.extend(core.settings.error());
    if core.accounts.quirks().any_halted(core.now()) {
        problems.push(Notice::Halted.to_string());
    }
    if listen != core.address {
        problems.push(format!(
            "`listen` is now {listen}; that takes effect after `pauseless stop`, with no session open"
        ));
    }
    if unreadable > 0 {
        problems.push(format!(
            "{unreadable} unreadable requests were relayed untouched, and so not compacted; the log \
             says why"
        ));
    }
    problems
}

/// Those in memory and those that are only stored, of one session or of all. It reads the disk.
pub fn known_conversations(core: &Core, only: Option<&str>) -> Vec<Arc<Conversation>> {
    let live =
        only.map_or_else(|| core.conversations.all(), |id| core.conversations.of_session(id));
    let mut found: HashMap<_, _> = live.into_iter().map(|own| (own.id.clone(), own)).collect();
    for (id, mut record) in core.storage.records::<Record>(only) {
        // An open session is in memory.
        record.session.open = false;
        let stored = |id: &ConversationId| {
            Arc::new(Conversation::new(id.clone(), None, (record, Revision::default()), core.now()))
        };
        found.entry(id).or_insert_with_key(stored);
    }
    found.into_values().collect()
}

pub fn describe(core: &Core, conversation: &Conversation) -> session::Conversation {
    let status = conversation.status(core);
    let (open, folder) = (conversation.session.is_open(), conversation.session.folder());
    let client = core.client_of(&conversation.session).id().to_owned();
    let state = conversation.lock();
    session::Conversation {
        session: conversation.id.session.clone(),
        agent: conversation.id.agent.clone(),
        client,
        folder,
        title: state.title.clone(),
        model: state.model.clone(),
        open,
        last_used: status.last_used,
        sent_tokens: status.sent_tokens,
        held_tokens: status.client_tokens,
        threshold: status.threshold,
        outgrown: status.outgrown,
        summary: status.summary,
        trigger: status.trigger,
        swaps: status.swaps,
        pauses: status.pauses,
    }
}

/// What a session has used of its plan. It reads the disk.
pub fn plan_use(core: &Core, session: &str) -> Result<Option<PlanUse>, Refusal> {
    let filter = Filter { session: Some(session.to_owned()), ..Filter::default() };
    let mut report = core.storage.ledger()?.plan_report(&filter, &core.settings.get().plan)?;
    Ok(report.by_session.remove(session))
}
