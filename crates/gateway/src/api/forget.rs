//! Deleting what is stored of one session or of all sessions, and telling the user what stays.

use std::collections::BTreeSet;
use std::path::PathBuf;

use axum::Json;
use axum::extract::State;
use config::units::counted;
use control::session::Label;
use control::{Forget, Forgotten, Fork};
use engine::machine::Hook;
use host::blocking;

use super::{Refusal, Shared};
use crate::effects;
use crate::state::{Core, Kept, Record, status};

pub async fn forget(
    State(api): Shared,
    Json(forget): Json<Forget>,
) -> Result<Json<Forgotten>, Refusal> {
    // Conversations are saved first, so that a summary which a fork uses is not taken for unused.
    for conversation in api.core.conversations.all() {
        conversation.save(&api.core).await;
    }
    let session = match forget {
        Forget::Session(session) => Some(session),
        Forget::Everything => None,
        Forget::Disk => return clear_disk(&api.core).await.map(Json),
    };
    let core = api.core.clone();
    let labels = blocking(move || status::labels(&core)).await;
    let handoffs = api.handoffs.forget(session.as_deref()).await;
    let with_forks = |session: String| {
        [api.core.own_forks.of_parent(&session), handoffs.writers, vec![session]].concat()
    };
    let sessions = session.clone().map(with_forks);
    let live = api.core.conversations.ids();
    let kept =
        api.core.storage.eraser.forget::<Record>(sessions.clone(), live, api.core.now()).await;
    for conversation in api.core.conversations.all() {
        let owner = &conversation.id.session;
        if sessions.as_ref().is_none_or(|sessions| sessions.contains(owner)) {
            api.core.conversations.remove(&conversation.id);
            effects::drive(&api.core, &conversation, |machine, cx| {
                machine.cancel_jobs();
                // A request in flight still holds the conversation, and must not start a summary in
                // it.
                machine.handle_hook(Hook::Closed, cx);
            });
        }
    }
    let kept = handoffs.fault.map_or(kept, Err);
    let kept = kept.map_err(|fault| format!("not all could be deleted, so try again: {fault}"))?;
    let label = session.map(|id| labels.get(&id).cloned().unwrap_or_else(|| Label::new(&id, None)));
    let text = describe(&api.core, label.as_ref(), &kept, &handoffs.files);
    let forks = kept.forks.into_iter().map(|session| {
        let title = labels.get(&session).and_then(Label::heading).map(str::to_owned);
        Fork { session, title }
    });
    let forks = forks.collect();
    Ok(Json(Forgotten { text, forks }))
}

async fn clear_disk(core: &Core) -> Result<Forgotten, Refusal> {
    if core.storage.placement.uses_disk() {
        return Err("storage is on, so new text would be written at once: run `pauseless config \
                    set storage.enabled false` first, or `pauseless forget --all`"
            .into());
    }
    core.storage.eraser.clear_disk::<Record>().await?;
    let text = "Deleted every summary and archived message from the disk. An open session goes on \
                without them. Cost records and your agent's own transcripts stay.";
    Ok(Forgotten { text: text.into(), forks: Vec::new() })
}

fn describe(
    core: &Core,
    session: Option<&Label>,
    kept: &Kept,
    handoffs: &BTreeSet<PathBuf>,
) -> String {
    let mut lines = vec![match session {
        None => "Deleted every summary, archived message and cost record. A session that goes on \
                 does so from memory alone."
            .to_owned(),
        Some(session) => format!(
            "Deleted {} session {session}. If it goes on, it does so from memory alone.",
            if kept.forks.is_empty() {
                "the summaries, archived messages and cost records of"
            } else {
                "what belonged only to"
            }
        ),
    }];
    lines.push(match session {
        None => "Your agent's own transcripts stay.".into(),
        Some(label) => {
            let client = core.clients.find(Some(&label.client));
            format!("{}'s own transcript stays.", client.dialect().spec().client_name)
        }
    });
    for file in handoffs {
        lines.push(format!("What was written to {} stays there, and in git.", file.display()));
    }
    if !kept.forks.is_empty() {
        lines.push(format!(
            "{} and {} stay, because {} them.",
            counted(kept.messages, "message", "messages"),
            counted(kept.summaries, "summary", "summaries"),
            counted(kept.forks.len(), "fork shares", "forks share"),
        ));
    }
    lines.join("\n")
}
