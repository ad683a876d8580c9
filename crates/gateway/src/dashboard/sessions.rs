//! Sessions, with what the ledger knows of them. The ledger remembers a session for longer than
//! its text is kept.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::response::Response;
use control::session;
use engine::catalog::{Checkpoint, CheckpointState};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use store::ledger::{Filter, PlanUse, Point, Totals};

use super::Shared;
use crate::refusal::Refusal;
use crate::state::{Conversation, Core, status};

#[derive(Default, Serialize)]
struct Session {
    session: String,
    repository: Option<String>,
    last_used: Timestamp,
    main: Option<session::Conversation>,
    subagents: Vec<session::Conversation>,
    #[serde(serialize_with = "as_in_stats")]
    totals: Totals,
}

#[derive(Deserialize)]
pub struct Listing {
    #[serde(default)]
    query: String,
    limit: Option<usize>,
}

pub async fn list(State(dashboard): Shared, Query(listing): Query<Listing>) -> Response {
    dashboard
        .answer(move |core| {
            let mut sessions = join(core, status::known_conversations(core, None), None)?;
            for word in listing.query.to_lowercase().split_whitespace() {
                sessions.retain(|session| session.mentions(word));
            }
            sessions.sort_by_key(|it| {
                Reverse((it.main.as_ref().is_some_and(|it| it.open), it.last_used))
            });
            let count = sessions.len();
            sessions.truncate(listing.limit.unwrap_or(LISTED));
            Ok(json!({ "count": count, "sessions": sessions }))
        })
        .await
}

#[derive(Serialize)]
struct Detail {
    #[serde(flatten)]
    session: Session,
    plan: Option<PlanUse>,
    summaries: Vec<Value>,
    requests: Vec<Point>,
}

pub async fn detail(State(dashboard): Shared, Path(id): Path<String>) -> Response {
    dashboard
        .answer(move |core| {
            let conversations = status::known_conversations(core, Some(&id));
            let keys = |conversation: &Arc<Conversation>| {
                let status = conversation.status(core);
                (status.in_force, status.waiting)
            };
            let (in_force, waiting): (Vec<_>, Vec<_>) = conversations.iter().map(keys).unzip();
            let describe = |head: &Arc<Checkpoint>| {
                let state = match head.state {
                    _ if in_force.contains(&Some(head.key)) => "in-force",
                    CheckpointState::Held if waiting.contains(&Some(head.key)) => "held",
                    _ if waiting.contains(&Some(head.key)) => "ready",
                    CheckpointState::Declined => "declined",
                    CheckpointState::Held => "unused",
                    CheckpointState::Active => "earlier",
                };
                json!({
                    "serial": head.serial,
                    "state": state,
                    "trigger": head.trigger,
                    "created": head.created,
                    "signed": head.signed,
                    "covered_tokens": head.covered_tokens,
                    "lead_tokens": head.inserted_tokens,
                    "dollars": head.dollars,
                })
            };
            let summaries = core.storage.checkpoints_of(&id)?.iter().map(describe).collect();
            let session =
                join(core, conversations, Some(&id))?.into_iter().find(|it| it.session == id);
            Ok(Detail {
                session: session.ok_or("nothing is stored of this session")?,
                plan: status::plan_use(core, &id)?,
                summaries,
                requests: core.storage.ledger()?.series(&id, CHARTED)?,
            })
        })
        .await
}

pub async fn summary(
    State(dashboard): Shared,
    Path((id, serial)): Path<(String, u64)>,
) -> Response {
    dashboard
        .answer(move |core| {
            let gone = "this summary has been deleted";
            let head = core
                .storage
                .checkpoints_of(&id)?
                .into_iter()
                .find(|it| it.serial == serial)
                .ok_or(gone)?;
            let summary = core.storage.summary(head.key)?;
            Ok(control::Answer { text: summary.ok_or(gone)?.text })
        })
        .await
}

fn join(
    core: &Core,
    conversations: Vec<Arc<Conversation>>,
    only: Option<&str>,
) -> Result<Vec<Session>, Refusal> {
    let filter = Filter { session: only.map(str::to_owned), ..Filter::default() };
    let mut sessions = HashMap::new();
    for group in core.storage.ledger()?.report(&filter)?.by_session {
        let (repository, last_used, totals) = (group.repository, group.last, group.totals);
        sessions.insert(group.key, Session { repository, last_used, totals, ..Session::default() });
    }
    for conversation in conversations {
        let described = status::describe(core, &conversation);
        if !described.open && described.model.is_none() {
            continue;
        }
        let session = sessions.entry(described.session.clone()).or_default();
        session.last_used = session.last_used.max(described.last_used);
        if described.agent.is_some() {
            session.subagents.push(described);
            session.subagents.sort_by_key(|it| it.last_used);
        } else {
            let folder = described.folder.as_ref().map(|it| it.to_string_lossy().into_owned());
            session.repository = session.repository.take().or(folder);
            session.main = Some(described);
        }
    }
    Ok(sessions.into_iter().map(|(session, it)| Session { session, ..it }).collect())
}

impl Session {
    fn mentions(&self, lowercase_word: &str) -> bool {
        let title = self.main.as_ref().and_then(|main| main.title.as_ref());
        let texts = [Some(&self.session), self.repository.as_ref(), title];
        texts.into_iter().flatten().any(|text| text.to_lowercase().contains(lowercase_word))
    }
}

fn as_in_stats<S: Serializer>(totals: &Totals, serializer: S) -> Result<S::Ok, S::Error> {
    totals.to_json().serialize(serializer)
}

const LISTED: usize = 50;
const CHARTED: u32 = 3_000;
