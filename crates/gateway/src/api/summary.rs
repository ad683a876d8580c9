//! Showing what the model is sent in place of a session's history.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use control::session::Inheritance;
use conversation::summary::findings;
use conversation::view::InsertedMessages;
use conversation::{Api, ConversationId, Part};
use engine::catalog::Match;
use host::blocking;

use super::Shared;
use crate::effects::{self, views};
use crate::refusal::Refusal;
use crate::state::{Conversation, Core};

/// Writes out the messages that the next request has in place of its history: those of a summary
/// that waits, or else those that the last request had. Returns `None` if there are none.
pub(super) async fn in_full(
    core: &Arc<Core>,
    conversation: &Conversation,
) -> Result<Option<String>, Refusal> {
    let status = conversation.status(core);
    let waiting = status.waiting.zip(conversation.latest_request());
    let (title, inserted) = if let Some((key, request)) = waiting {
        let checkpoint = core.storage.checkpoints.catalog().checkpoint(key).ok_or(DELETED)?;
        let found = core.storage.checkpoints.catalog().find(&request.history, key);
        let found = found.unwrap_or(Match { checkpoint, cut: request.history.message_count() });
        let inserted = views::preview(core, conversation, &request, found).await;
        ("What the model will be sent once the waiting summary is used", inserted)
    } else {
        let (storage, session) = (core.storage.clone(), conversation.id.session.clone());
        let read = blocking(move || storage.checkpoints.view_with_serial(&session, status.view));
        ("What the model is sent in place of the summarised messages", read.await?)
    };
    let Some(inserted) = inserted.filter(|it| it.messages().next().is_some()) else {
        return match status.waiting {
            Some(_) => Err(NOT_ASSEMBLED.into()),
            None => Ok(None),
        };
    };
    let api = core.client_of(&conversation.session).api();
    Ok(Some(format!("{title}:\n{}", render(api, &inserted))))
}

/// Gives `release` what it adds to a history that the client has just compacted.
pub async fn inheritance(State(api): Shared, Path(session): Path<String>) -> Json<Inheritance> {
    let conversation = api.core.conversation(&ConversationId::main(session)).await;
    let checkpoint = effects::drive(&api.core, &conversation, |machine, _| {
        machine.handle_inheritance_restated()
    });
    let all = views::all_findings(&api.core, checkpoint).await;
    let pins = conversation.session.pins();
    Json(Inheritance {
        findings: findings::standalone(&all, usize::MAX),
        pins: (!pins.list().is_empty()).then(|| pins.write()),
    })
}

fn render(api: &dyn Api, inserted: &InsertedMessages) -> String {
    let mut text = String::new();
    for json in inserted.messages() {
        let role =
            wire::json::Object::parse(json).and_then(|it| it.text("role").or(it.text("type")));
        text += &format!("\n──── {} ────\n", role.unwrap_or_default());
        match &api.parts(json)[..] {
            // An item with no text, such as a list of tools, is shown as it is sent.
            [] => text += &format!("{json}\n"),
            _ => text.extend(api.parts(json).into_iter().flat_map(Part::render)),
        }
    }
    if !inserted.images_from.is_empty() {
        let prompts = config::units::counted(inserted.images_from.len(), "prompt", "prompts");
        text += &format!("\n──── the images of {prompts} ────\n");
    }
    text.trim_end().to_owned()
}

const DELETED: &str = "this session's summary has been deleted";
const NOT_ASSEMBLED: &str = "the summary waits for this session's next request, and what goes with \
    it is taken from that request. `pauseless summary` prints the summary alone.";
