//! Reading and writing the texts of views, off the relay's thread. Each function returns `None` if
//! a stored text that it needs is gone.

use std::sync::Arc;

use conversation::Digest;
use conversation::carry::Budget;
use conversation::summary::findings::{self, Findings};
use conversation::view::{Carry, InsertedMessages, Summary};
use engine::catalog::{Checkpoint, Match};
use engine::view::ViewPlan;
use host::blocking;

use super::session_tasks::read_workspace;
use crate::net::Response;
use crate::state::{ClientRequest, Conversation, Core};

pub async fn load(core: &Core, key: Digest) -> Option<Arc<InsertedMessages>> {
    let storage = core.storage.clone();
    blocking(move || storage.checkpoints.inserted_messages(key).ok().flatten()).await
}

/// Stores the text of the checkpoint `from` once more, as `copy`.
pub async fn copy(
    core: &Core,
    conversation: &Conversation,
    from: Digest,
    copy: Arc<Checkpoint>,
) -> Option<Arc<Checkpoint>> {
    let (storage, session) = (core.storage.clone(), conversation.id.session.clone());
    blocking(move || {
        let summary = storage.checkpoints.summary(from).ok()??;
        storage.checkpoints.add_checkpoint(&session, &copy, &summary).ok().map(|()| copy)
    })
    .await
}

/// Stores a checkpoint that says that messages are left out, after the summary `base` if there is one.
pub async fn omit(
    core: &Core,
    conversation: &Conversation,
    base: Option<Digest>,
    checkpoint: Arc<Checkpoint>,
) -> Option<Arc<Checkpoint>> {
    let (storage, session) = (core.storage.clone(), conversation.id.session.clone());
    blocking(move || {
        let before = base.map(|key| storage.checkpoints.summary(key)).transpose().ok()?.flatten();
        let text = conversation::summary::omission(before);
        storage.checkpoints.add_checkpoint(&session, &checkpoint, &text).ok().map(|()| checkpoint)
    })
    .await
}

/// Writes the messages that a new view inserts. If the plan wants the view stored, it is stored
/// before this returns, and so before it is sent.
pub async fn build(
    core: &Core,
    conversation: &Conversation,
    request: &Arc<ClientRequest>,
    plan: ViewPlan,
) -> Option<Arc<InsertedMessages>> {
    // There can be dozens of side requests at once, so theirs are built without the session's files.
    let is_swap = plan.is_stored && plan.located.base.is_some();
    let workspace = if is_swap { read_workspace(conversation).await } else { None };
    let carry = Carry { workspace, ..request.carry(core, &conversation.session) };
    let inserted = match plan.inherited {
        Some(inherited) => restate(core, request, inherited.checkpoint, carry).await,
        None => write(core, request, plan.located.base, plan.signed, carry).await?,
    };
    if plan.is_stored {
        // A branch that has gone on without this view must still know that after a crash.
        for other in core.conversations.all() {
            if other.lock().machine.has_sent(plan.located.view.dialogue) {
                other.save(core).await;
            }
        }
        let (storage, session) = (core.storage.clone(), conversation.id.session.clone());
        let inserted = inserted.clone();
        blocking(move || storage.checkpoints.add_view(&session, &plan.located.view, &inserted))
            .await;
    }
    Some(inserted)
}

/// The messages that a swap in text would insert now. Nothing is stored.
pub async fn preview(
    core: &Core,
    conversation: &Conversation,
    request: &Arc<ClientRequest>,
    base: Match,
) -> Option<Arc<InsertedMessages>> {
    write(core, request, Some(base), false, carry_with_files(core, conversation, request).await)
        .await
}

async fn carry_with_files(
    core: &Core,
    conversation: &Conversation,
    request: &ClientRequest,
) -> Carry {
    let workspace = read_workspace(conversation).await;
    Carry { workspace, ..request.carry(core, &conversation.session) }
}

/// The messages that stand for `base` in the request's history.
pub(super) async fn write(
    core: &Core,
    request: &Arc<ClientRequest>,
    base: Option<Match>,
    signed: bool,
    carry: Carry,
) -> Option<Arc<InsertedMessages>> {
    let Some(Match { checkpoint, cut }) = base else { return Some(Arc::default()) };
    let (storage, request) = (core.storage.clone(), request.clone());
    blocking(move || {
        let summary = storage.checkpoints.summary(checkpoint.key).ok()??;
        let dialect = request.dialect();
        Some(dialect.inserted_messages(&request.history, cut, &summary, signed, &carry).into())
    })
    .await
}

/// The message that restates the findings of `checkpoint` and the pins beside the client's summary.
async fn restate(
    core: &Core,
    request: &ClientRequest,
    checkpoint: Option<Digest>,
    carry: Carry,
) -> Arc<InsertedMessages> {
    let (all, room) = (all_findings(core, checkpoint).await, Budget::of(&carry).max_findings());
    let text = findings::standalone(&all, room).unwrap_or_default() + &carry.pins.write();
    let message = (!text.is_empty()).then(|| request.api().user_message(&text));
    Arc::new(InsertedMessages {
        before_client_summary: Vec::from_iter(message),
        ..Default::default()
    })
}

/// The findings of a checkpoint and of those before it. The list is empty if its text is gone.
pub async fn all_findings(core: &Core, checkpoint: Option<Digest>) -> Vec<Findings> {
    let storage = core.storage.clone();
    let summary = blocking(move || storage.checkpoints.summary(checkpoint?).ok()?).await;
    summary.map(Summary::into_all_findings).unwrap_or_default()
}

/// The reply to the client's own compaction: the summary, and the messages after it.
pub async fn answer_compaction(
    core: &Core,
    conversation: &Conversation,
    request: &Arc<ClientRequest>,
    Match { checkpoint, cut }: Match,
) -> Option<Response> {
    let carry = carry_with_files(core, conversation, request).await;
    let (storage, request) = (core.storage.clone(), request.clone());
    blocking(move || {
        let summary = storage.checkpoints.summary(checkpoint.key).ok()??;
        let (history, tail) = (&request.history, cut..request.history.message_count());
        let answer = request.dialect().answer_compaction(history, &summary, tail, &carry)?;
        Some(answer.map(Into::into))
    })
    .await
}
