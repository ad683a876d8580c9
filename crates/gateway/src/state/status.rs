//! Describing the gateway and its conversations, for the control API and the dashboard.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use config::units::counted;
use control::session::{self, Label};
use conversation::ConversationId;
use engine::event::Notice;
use engine::problem::ProblemKind;
use store::ledger::{Filter, PlanUse};

use super::standing_problems::Standing;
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
    problems.extend(conversation_problems(core));
    if listen != core.address {
        problems.push(format!(
            "`listen` is now {listen}; that takes effect after `pauseless stop`, with no session open"
        ));
    }
    if unreadable > 0 {
        problems.push(format!(
            "{} relayed untouched, and so not compacted; the log says why",
            counted(unreadable, "unreadable request was", "unreadable requests were")
        ));
    }
    problems.iter().map(|problem| config::files::without_error_numbers(problem)).collect()
}

/// One line for each problem that stands, with the sessions that have it.
fn conversation_problems(core: &Core) -> Vec<String> {
    let standing = core.problems.all();
    let mut lines: Vec<(String, Vec<String>)> = Vec::new();
    // An unreadable request may name no session, so the gateway's own count reports those.
    let is_listed = |it: &&Standing| it.problem.kind() != ProblemKind::UnreadableRequest;
    for standing in standing.iter().rev().filter(is_listed) {
        let (id, live) = (&standing.conversation, core.conversations.get(&standing.conversation));
        if standing.has_lapsed(core.now(), live.as_ref().is_some_and(|it| it.session.is_open())) {
            continue;
        }
        let named = live.map_or_else(|| Label::new(&id.session, None), |it| label(core, &it));
        let text = standing.problem.to_string();
        let at = lines.iter().position(|(other, _)| *other == text).unwrap_or_else(|| {
            lines.push((text, Vec::new()));
            lines.len() - 1
        });
        if !lines[at].1.contains(&named.short_id) {
            lines[at].1.push(named.short_id);
        }
    }
    let line = |(text, sessions): (String, Vec<String>)| match &sessions[..] {
        [only] => format!("session {only}: {text}"),
        all => format!("{} sessions: {text}", all.len()),
    };
    lines.into_iter().map(line).collect()
}

/// The user's conversations that are in memory. Forks that pauseless made are left out.
pub fn live_conversations(core: &Core, only: Option<&str>) -> Vec<Arc<Conversation>> {
    let mut live =
        only.map_or_else(|| core.conversations.all(), |id| core.conversations.of_session(id));
    live.retain(|conversation| !core.own_forks.contains(&conversation.id.session));
    live
}

/// The user's conversations in memory and on the disk, of one session or of all.
pub fn known_conversations(core: &Core, only: Option<&str>) -> Vec<Arc<Conversation>> {
    let live = live_conversations(core, only);
    let mut found: HashMap<_, _> = live.into_iter().map(|own| (own.id.clone(), own)).collect();
    let mut stored = core.storage.records.all::<Record>(only);
    stored.retain(|(id, _)| !core.own_forks.contains(&id.session));
    // Main conversations are loaded first, since a subagent shares its main conversation's session.
    stored.sort_by_key(|(id, _)| id.agent.is_some());
    for (id, mut record) in stored {
        // A session that is only on the disk is closed, since an open one would be in memory.
        record.session.open = false;
        let session = found.get(&ConversationId::main(&id.session)).map(|it| it.session.clone());
        found.entry(id).or_insert_with_key(|id| {
            let stored = (record, Revision::default());
            Arc::new(Conversation::new(id.clone(), session, stored, core.now()))
        });
    }
    found.into_values().collect()
}

/// The label of every session of the user's that is open, stored or in the ledger, by its id. They
/// are told apart from each other. It reads the disk.
pub fn labels(core: &Core) -> HashMap<String, Label> {
    // A ledger that cannot be read is ignored here, since it is listed among the problems.
    let billed = core.storage.costs.ledger().ok().and_then(|ledger| ledger.labels().ok());
    let mut known = known_conversations(core, None);
    known.retain(|it| it.id.agent.is_none() && is_listed(it));
    let known = known.iter().map(|conversation| label(core, conversation));
    store::labels::merge(billed.unwrap_or_default(), known.collect())
}

/// The label of the conversation's session.
pub fn label(core: &Core, conversation: &Conversation) -> Label {
    let client = core.client_of(&conversation.session).id().to_owned();
    Label { client, ..conversation.session.lock().label(&conversation.id.session) }
}

/// Whether the conversation is open or has sent something.
pub fn is_listed(conversation: &Conversation) -> bool {
    conversation.session.is_open() || conversation.lock().model.is_some()
}

pub fn describe(core: &Core, conversation: &Conversation) -> session::Conversation {
    let status = conversation.status(core);
    let (open, folder) = (conversation.session.is_open(), conversation.session.folder());
    let label = label(core, conversation);
    let state = conversation.lock();
    session::Conversation {
        session: conversation.id.session.clone(),
        agent: conversation.id.agent.clone(),
        client: label.client.clone(),
        label,
        folder,
        title: state.title.clone(),
        model: state.model.clone(),
        overflow: None,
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
    let mut report =
        core.storage.costs.ledger()?.plan_report(&filter, &core.settings.get().plan)?;
    Ok(report.by_session.remove(session))
}
