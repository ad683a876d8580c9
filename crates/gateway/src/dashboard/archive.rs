//! Searching and reading the archive, as data.

use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::Deserialize;

use super::answer;
use crate::api::Shared;

#[derive(Deserialize)]
pub struct Search {
    query: String,
    /// `SESSION` or `SESSION/AGENT`. Without it, everything is searched.
    conversation: Option<String>,
    /// From 1.
    #[serde(default)]
    page: usize,
}

pub async fn search(State(gateway): Shared, Query(search): Query<Search>) -> Response {
    answer(gateway, move |gateway| {
        let archive = match &search.conversation {
            Some(name) => gateway.storage.archive_of(name.split('/').next().unwrap_or(name))?,
            None => gateway.storage.archives()?.swap_remove(0),
        };
        let scope = search.conversation.map(|it| archive.scope_of_session(&it)).transpose()?;
        Ok(archive.search(&search.query, scope.as_ref(), HITS, search.page.saturating_sub(1))?)
    })
    .await
}

#[derive(Deserialize)]
pub struct Reading {
    #[serde(default)]
    offset: usize,
}

pub async fn read(
    State(gateway): Shared,
    Path(id): Path<i64>,
    Query(Reading { offset }): Query<Reading>,
) -> Response {
    answer(gateway, move |gateway| {
        let page = gateway.storage.archives()?[0].read(id, None, offset)?;
        Ok(page.ok_or("this message is no longer in the archive")?)
    })
    .await
}

const HITS: usize = 8;
