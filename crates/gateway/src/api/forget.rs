//! Deleting what is stored of a session, or of all.

use axum::Json;
use axum::extract::State;
use control::{Answer, Forget};
use conversation::ConversationId;

use super::{Refusal, Shared};
use crate::blocking;
use crate::state::Record;

pub async fn forget(
    State(gateway): Shared,
    Json(forget): Json<Forget>,
) -> Result<Json<Answer>, Refusal> {
    let session = match forget {
        Forget::Session(session) => Some(session),
        Forget::Everything => None,
    };
    let is_meant =
        |id: &ConversationId| session.as_ref().is_none_or(|session| id.session == *session);
    let (mut live, mut still_off) = (Vec::new(), Vec::new());
    for conversation in gateway.conversations.all() {
        if !is_meant(&conversation.id) {
            // What a fork uses must be on record before anything is found unused.
            gateway.save(&conversation).await;
            continue;
        }
        gateway.conversations.remove(&conversation.id);
        {
            let mut state = conversation.lock();
            state.forgotten = true;
            state.abort_summary();
            still_off.extend((state.open && state.record.off).then(|| conversation.id.clone()));
        }
        drop(conversation.archiving.lock().await);
        live.push(conversation.id.clone());
    }
    let storage = gateway.storage();
    // A write that is tried again must not bring back what is deleted.
    storage.forget_unwritten(session.as_deref());
    let recovery = storage.recovery.clone();
    let _no_recovery = recovery.lock().await;
    crate::handoff::forget(&gateway, session.as_deref()).await;
    let shared = gateway.clone();
    let text = blocking(move || {
        let (gateway, mut kept) = (&shared, 0);
        for storage in storage.left_on_disk(&gateway.paths).iter().chain([&*storage]) {
            kept = storage.forget(session.as_deref(), &live)?.max(kept);
        }
        if let Ok(ledger) = &gateway.ledger {
            ledger.forget(session.as_deref())?;
        }
        Ok::<_, Refusal>(match (session, kept) {
            (None, _) => "Deleted every summary, archived message and cost record.".to_owned(),
            (Some(session), 0) => format!("Deleted the summaries, archived messages and cost records of session {session:.8}."),
            (Some(session), kept) => format!(
                "Deleted what only session {session:.8} used. {kept} messages stay, because a fork of it shares them."
            ),
        })
    })
    .await?;
    for id in still_off {
        gateway.conversations.renew(id, Record { off: true, ..Record::default() }, gateway.now());
    }
    Ok(Json(Answer { text }))
}
