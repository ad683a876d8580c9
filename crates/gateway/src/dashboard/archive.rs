//! Searching and reading the archive, as data.

use std::collections::HashMap;

use axum::extract::{Path, Query, State};
use axum::response::Response;
use control::session::Label;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use store::archive::{self, Hits, MAX_RESULT_CHARS};

use super::Shared;
use crate::refusal::Refusal;
use crate::state::Core;
use crate::state::status;

#[derive(Deserialize)]
pub struct Search {
    query: String,
    /// The conversation to search, as `SESSION` or `SESSION/AGENT`. Without one, all are searched.
    conversation: Option<String>,
    /// Pages are numbered from 1.
    #[serde(default)]
    page: usize,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Found {
    #[serde(flatten)]
    hits: Hits,
    /// In a search of all sessions, the title of each conversation that has a hit.
    titles: HashMap<String, String>,
    /// In a search of all sessions, the label of each session that has a hit, by its id.
    labels: HashMap<String, Label>,
}

pub async fn search(State(dashboard): Shared, Query(search): Query<Search>) -> Response {
    dashboard
        .answer(move |core| {
            let page = search.page.saturating_sub(1);
            let Some(conversation) = search.conversation else {
                return everywhere(core, &search.query, page);
            };
            let session = archive::session_of(&conversation);
            core.storage.archives.wait_until_stored(session);
            let archive = core.storage.archives.of_conversation(&conversation)?;
            let scope = archive.scope_of_all_branches(&conversation)?;
            let hits = archive.search(&search.query, Some(&scope), MAX_RESULT_CHARS, page)?;
            Ok(Found { hits, ..Found::default() })
        })
        .await
}

fn everywhere(core: &Core, query: &str, page: usize) -> Result<Found, Refusal> {
    let mut all = Hits::default();
    for archive in core.storage.archives.searchable()? {
        let Hits { mut hits, more, needles } =
            archive.search(query, None, MAX_RESULT_CHARS, page)?;
        // With storage off, an open session's text is both in memory and left on the disk.
        hits.retain(|hit| all.hits.iter().all(|earlier| earlier.snippet != hit.snippet));
        all.hits.append(&mut hits);
        all = Hits { more: all.more || more, needles, ..all };
    }
    let (known, mut titles) = (status::known_conversations(core, None), HashMap::new());
    for conversation in &known {
        let name = conversation.id.to_string();
        if all.hits.iter().any(|hit| hit.message.session == name) {
            titles.extend(status::describe(core, conversation).title.map(|title| (name, title)));
        }
    }
    let mut labels = super::sessions::labels(core, &known)?;
    labels
        .retain(|id, _| all.hits.iter().any(|hit| archive::session_of(&hit.message.session) == id));
    Ok(Found { hits: all, titles, labels })
}

#[derive(Deserialize)]
pub struct Reading {
    #[serde(default)]
    offset: usize,
}

pub async fn read(
    State(dashboard): Shared,
    Path(id): Path<i64>,
    Query(Reading { offset }): Query<Reading>,
) -> Response {
    dashboard
        .answer(move |core| {
            let page = core.storage.archives.of_message(id)?.read(id, None, offset)?;
            Ok(page.ok_or("this message is no longer in the archive")?)
        })
        .await
}
