//! Sessions, with what the ledger knows of them. The ledger remembers a session for longer than
//! its text is kept.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::response::Response;
use control::session::{self, Label};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use store::ledger::{Filter, Totals};

use super::Shared;
use crate::refusal::Refusal;
use crate::state::{Conversation, Core, status};

#[derive(Default, Serialize, JsonSchema)]
pub struct Session {
    session: String,
    label: Label,
    repository: Option<String>,
    #[schemars(with = "String")]
    last_used: Timestamp,
    main: Option<session::Conversation>,
    subagents: Vec<session::Conversation>,
    /// The subagents whose first prompt has all the filter's words.
    matching_subagents: Vec<String>,
    #[serde(serialize_with = "as_in_stats")]
    #[schemars(with = "Totals")]
    totals: Totals,
    /// Each conversation's first prompt, with its subagent's id. The filter searches these.
    #[serde(skip)]
    openings: Vec<(Option<String>, String)>,
}

#[derive(Serialize, JsonSchema)]
pub struct Sessions {
    all: usize,
    /// How many sessions match the filter.
    count: usize,
    /// How many of the matching sessions are open.
    open: usize,
    sessions: Vec<Session>,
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
            let known = status::known_conversations(core, None);
            let mut sessions = Vec::from_iter(join(core, &known, None)?.into_values());
            let (all, query) = (sessions.len(), listing.query.to_lowercase());
            let words = Vec::from_iter(query.split_whitespace());
            if !words.is_empty() {
                sessions.retain_mut(|session| session.apply_filter(core, &words));
            }
            sessions.sort_by(|a, b| a.order().cmp(&b.order()));
            let (count, open) = (sessions.len(), sessions.iter().filter(|it| it.is_open()).count());
            sessions.truncate(listing.limit.unwrap_or(LISTED));
            Ok(Sessions { all, count, open, sessions })
        })
        .await
}

/// The label of each session that is in the ledger or in `known`, by its id.
pub fn labels(core: &Core, known: &[Arc<Conversation>]) -> Result<HashMap<String, Label>, Refusal> {
    let mains = known.iter().filter(|it| it.id.agent.is_none() && status::is_listed(it));
    let named = mains.map(|conversation| status::label(core, conversation)).collect();
    Ok(store::labels::merge(core.storage.costs.ledger()?.labels()?, named))
}

/// The user's sessions by id, or `only` one. A session without a label is left out, since it is a
/// fork or a test that pauseless made.
pub fn join(
    core: &Core,
    known: &[Arc<Conversation>],
    only: Option<&str>,
) -> Result<HashMap<String, Session>, Refusal> {
    let mut labels = labels(core, known)?;
    labels.retain(|id, _| only.is_none_or(|only| only == id));
    let mut sessions = HashMap::from_iter(labels.into_iter().map(|(id, label)| {
        let repository = label.repository.as_ref().map(|it| it.to_string_lossy().into_owned());
        (id.clone(), Session { session: id, label, repository, ..Session::default() })
    }));
    let filter = Filter { session: only.map(str::to_owned), ..Filter::default() };
    for group in core.storage.costs.ledger()?.report(&filter)?.by_session {
        if let Some(session) = sessions.get_mut(&group.key) {
            (session.last_used, session.totals) = (group.last, group.totals);
        }
    }
    for conversation in known.iter().filter(|conversation| status::is_listed(conversation)) {
        let Some(session) = sessions.get_mut(&conversation.id.session) else { continue };
        let described = status::describe(core, conversation);
        let opening = conversation.lock().opening.clone().or(described.title.clone());
        session.openings.extend(opening.map(|text| (described.agent.clone(), text)));
        session.last_used = session.last_used.max(described.last_used);
        match described.agent {
            Some(_) => session.subagents.push(described),
            None => session.main = Some(described),
        }
    }
    for session in sessions.values_mut() {
        session.subagents.sort_by(|a, b| (a.last_used, &a.agent).cmp(&(b.last_used, &b.agent)));
    }
    Ok(sessions)
}

impl Session {
    fn is_open(&self) -> bool {
        self.main.as_ref().is_some_and(|main| main.open)
    }

    fn order(&self) -> impl Ord {
        (Reverse((self.is_open(), self.last_used)), &self.session)
    }

    /// Whether each of the lowercase `words` is in the session's label, model or first prompts.
    fn apply_filter(&mut self, core: &Core, words: &[&str]) -> bool {
        let Label { name, title, branch, client, .. } = &self.label;
        let model = self.main.as_ref().and_then(|main| main.model.as_ref());
        let facts = [name, title, branch, &self.repository].into_iter().flatten();
        let facts = facts.chain([&self.session, client]).chain(model).map(String::as_str);
        let client = core.clients.iter().find(|it| it.id() == client);
        let facts = facts.chain(client.map(|it| it.dialect().spec().client_name));
        let mut text = Vec::from_iter(facts).join("\n").to_lowercase();
        for (agent, opening) in &self.openings {
            let opening = opening.to_lowercase();
            let has_all = words.iter().all(|word| opening.contains(word));
            self.matching_subagents.extend(agent.clone().filter(|_| has_all));
            text = text + "\n" + &opening;
        }
        words.iter().all(|word| text.contains(word))
    }
}

fn as_in_stats<S: Serializer>(totals: &Totals, serializer: S) -> Result<S::Ok, S::Error> {
    totals.to_json().serialize(serializer)
}

const LISTED: usize = 50;
