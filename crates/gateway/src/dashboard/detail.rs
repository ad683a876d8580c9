//! One session, or one of its conversations: requests, summaries, and how the last of those went.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::response::Response;
use config::compaction::Trigger;
use conversation::ConversationId;
use engine::catalog::CheckpointState;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use store::ledger::{Costs, PlanUse, Point};

use super::sessions::{self, Session};
use super::{Shared, activity};
use crate::refusal::Refusal;
use crate::state::{Conversation, Core, status};

#[derive(Deserialize)]
pub struct Which {
    /// A subagent's id, or empty for the main conversation. `None` asks for the whole session.
    agent: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SessionDetail")]
pub struct Detail {
    #[serde(flatten)]
    session: Session,
    plan: Option<PlanUse>,
    summaries: Vec<Summary>,
    pins: Vec<Pin>,
    requests: Vec<Point>,
    shown: Option<Shown>,
}

#[derive(Serialize, JsonSchema)]
struct Pin {
    number: u32,
    text: String,
}

/// The one conversation that was asked for.
#[derive(Serialize, JsonSchema)]
struct Shown {
    agent: Option<String>,
    costs: Costs,
    earlier_requests: i64,
    /// Whether a summary will start with the conversation's next request.
    summary_wanted: bool,
    failure: Option<activity::Failure>,
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    serial: u64,
    agent: Option<String>,
    state: SummaryUse,
    trigger: Trigger,
    #[schemars(with = "String")]
    created: Timestamp,
    signed: bool,
    covered_tokens: u64,
    /// The tokens that are sent in place of the covered messages.
    lead_tokens: u64,
    dollars: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum SummaryUse {
    InForce,
    Held,
    Ready,
    Declined,
    Unused,
    Earlier,
}

pub async fn detail(
    State(dashboard): Shared,
    Path(id): Path<String>,
    Query(Which { agent }): Query<Which>,
) -> Response {
    dashboard
        .answer(move |core| {
            let known = status::known_conversations(core, Some(&id));
            let session = sessions::join(core, &known, Some(&id))?.remove(&id);
            let session = session.ok_or("nothing is stored of this session")?;
            let wanted = agent.map(|agent| ConversationId {
                session: id.clone(),
                agent: Some(agent).filter(|agent| !agent.is_empty()),
            });
            let (requests, shown) = match &wanted {
                Some(wanted) => show(core, wanted, &known).map(|(it, shown)| (it, Some(shown)))?,
                None => (core.storage.costs.ledger()?.series(&id, CHARTED)?, None),
            };
            let summaries = summaries(core, &id, &known, wanted.as_ref())?;
            let pins = known.first().map(|it| it.session.pins()).unwrap_or_default();
            let pins =
                pins.list().iter().map(|it| Pin { number: it.number, text: it.text.clone() });
            let (pins, plan) = (pins.collect(), status::plan_use(core, &id)?);
            Ok(Detail { session, plan, summaries, pins, requests, shown })
        })
        .await
}

fn show(
    core: &Core,
    id: &ConversationId,
    known: &[Arc<Conversation>],
) -> Result<(Vec<Point>, Shown), Refusal> {
    let report =
        core.storage.costs.ledger()?.conversation(&id.session, id.agent.as_deref(), CHARTED)?;
    let conversation = known.iter().find(|conversation| conversation.id == *id);
    if id.agent.is_some() && conversation.is_none() && report.costs.requests == 0 {
        return Err("this session has no such subagent".into());
    }
    let shown = Shown {
        agent: id.agent.clone(),
        costs: report.costs,
        earlier_requests: report.earlier_requests,
        summary_wanted: conversation.is_some_and(|it| it.status(core).summary_wanted),
        failure: conversation.and_then(|it| activity::last_failure(core, it)),
    };
    Ok((report.requests, shown))
}

/// A summary belongs to the conversation that it was written for, and to any that uses it now. One
/// that a fork has from its parent belongs to the main conversation.
fn summaries(
    core: &Core,
    session: &str,
    known: &[Arc<Conversation>],
    only: Option<&ConversationId>,
) -> Result<Vec<Summary>, Refusal> {
    let shown = known.iter().filter(|it| only.is_none_or(|only| it.id == *only));
    let (in_force, waiting): (Vec<_>, Vec<_>) =
        shown.map(|it| it.status(core)).map(|it| (it.in_force, it.waiting)).unzip();
    let mut described = Vec::new();
    for head in core.storage.checkpoints.used_by(session)? {
        let author = known.iter().find(|it| it.lock().summaries.contains(&head.serial));
        let agent = author.and_then(|author| author.id.agent.as_ref());
        let state = match head.state {
            _ if in_force.contains(&Some(head.key)) => SummaryUse::InForce,
            CheckpointState::Held if waiting.contains(&Some(head.key)) => SummaryUse::Held,
            _ if waiting.contains(&Some(head.key)) => SummaryUse::Ready,
            _ if only.is_some_and(|only| only.agent.as_ref() != agent) => continue,
            CheckpointState::Declined => SummaryUse::Declined,
            CheckpointState::Held => SummaryUse::Unused,
            CheckpointState::Active => SummaryUse::Earlier,
        };
        described.push(Summary {
            serial: head.serial,
            agent: agent.cloned(),
            state,
            trigger: head.trigger,
            created: head.created,
            signed: head.signed,
            covered_tokens: head.covered_tokens,
            lead_tokens: head.inserted_tokens,
            dollars: head.dollars,
        });
    }
    Ok(described)
}

pub async fn summary(
    State(dashboard): Shared,
    Path((id, serial)): Path<(String, u64)>,
) -> Response {
    dashboard
        .answer(move |core| {
            let gone = "this summary has been deleted";
            let heads = core.storage.checkpoints.used_by(&id)?;
            let head = heads.into_iter().find(|it| it.serial == serial).ok_or(gone)?;
            let summary = core.storage.checkpoints.summary(head.key)?;
            Ok(control::Answer { text: summary.ok_or(gone)?.text })
        })
        .await
}

const CHARTED: u32 = 3_000;
