//! The dashboard: its page, signing a browser in, and the routes that give it its data.
//!
//! One thread relays all traffic, so whatever reads a database or a history here runs off it.

mod archive;
mod context;
mod overview;
mod page;
mod sessions;
mod settings;
mod sign_in;

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Serialize;
use store::ledger::Ledger;

use crate::api::Refusal;
use crate::{Gateway, blocking};

pub use page::{claims, pages};
pub use sign_in::{Dashboard, admits};

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/sign-in-link", post(sign_in::link))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/about", get(overview::about))
        .route("/overview", get(overview::overview))
        .route("/estimate", post(overview::estimate))
        .route("/history", get(sessions::list))
        .route("/history/{session}", get(sessions::detail))
        .route("/history/{session}/summaries/{serial}", get(sessions::summary))
        .route("/history/{session}/context", get(context::context))
        .route("/archive", get(archive::search))
        .route("/archive/{id}", get(archive::read))
        .route("/settings", get(settings::read).post(settings::change))
}

/// Makes an answer, and its JSON, on another thread.
async fn answer<T: Serialize>(
    gateway: Arc<Gateway>,
    work: impl FnOnce(&Gateway) -> Result<T, Refusal> + Send + 'static,
) -> Response {
    blocking(move || work(&gateway).map(Json).into_response()).await
}

fn ledger(gateway: &Gateway) -> Result<Arc<Ledger>, Refusal> {
    Ok(gateway.storage.ledger()?)
}
