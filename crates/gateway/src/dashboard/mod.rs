//! The dashboard: its page, signing a browser in, and the routes that give it its data.
//!
//! One thread relays all traffic, so whatever reads a database or a history here runs off it.

mod activity;
mod archive;
mod context;
mod detail;
mod fields;
mod overview;
mod page;
mod sessions;
mod settings;
mod sign_in;
mod usage;

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use control::lid::{AwakeStatus, HotspotStatus, Outcome};
use host::blocking;
use serde::Serialize;

use crate::refusal::Refusal;
use crate::state::Core;

pub use page::claims;

pub struct Dashboard {
    core: Arc<Core>,
    browsers: sign_in::Browsers,
}

type Shared = State<Arc<Dashboard>>;

/// Adds to `generator` the schema of each answer that the page reads. The page's types are made from them.
pub fn describe_answers(generator: &mut schemars::SchemaGenerator) {
    generator.subschema_for::<(overview::About, overview::Overview, settings::Offer)>();
    generator.subschema_for::<engine::usage::Report>();
    generator.subschema_for::<(sessions::Sessions, detail::Detail, control::context::Context)>();
    generator.subschema_for::<(archive::Found, store::archive::Page, control::Forgotten)>();
    generator.subschema_for::<(control::overflow::Overflow, control::handoff::Job)>();
    generator.subschema_for::<(AwakeStatus, Outcome, HotspotStatus, control::Answer)>();
}

impl Dashboard {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self { core, browsers: Default::default() })
    }

    /// The dashboard's routes in the control API. The caller must check each call's token or key.
    pub fn routes<S>(self: &Arc<Self>) -> Router<S> {
        Router::new()
            .route("/sign-in-link", post(sign_in::link))
            .route("/sign-out", post(sign_in::sign_out))
            .route("/about", get(overview::about))
            .route("/overview", get(overview::overview))
            .route("/estimate", post(overview::estimate))
            .route("/usage", get(usage::recorded).post(usage::from_transcripts))
            .route("/history", get(sessions::list))
            .route("/history/{session}", get(detail::detail))
            .route("/history/{session}/summaries/{serial}", get(detail::summary))
            .route("/history/{session}/context", get(context::context))
            .route("/archive", get(archive::search))
            .route("/archive/{id}", get(archive::read))
            .route("/settings", get(settings::read).post(settings::change))
            .with_state(self.clone())
    }

    /// Runs `work` and writes its JSON off the relay thread.
    async fn answer<T: Serialize>(
        &self,
        work: impl FnOnce(&Core) -> Result<T, Refusal> + Send + 'static,
    ) -> Response {
        let core = self.core.clone();
        blocking(move || work(&core).map(Json).into_response()).await
    }
}
