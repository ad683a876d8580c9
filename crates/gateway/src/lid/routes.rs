//! The control API's routes for lid mode.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use control::Answer;
use control::lid::{AwakeOn, AwakeStatus, HotspotSet, HotspotStatus, Join, Outcome};
use lid::{awake, hotspot};

use super::LidMode;
use crate::refusal::Refusal;

type Shared = State<Arc<LidMode>>;
type Response<T> = Result<Json<T>, Refusal>;

impl LidMode {
    pub fn routes<S>(self: &Arc<Self>) -> Router<S> {
        Router::new()
            .route("/machine/awake", get(awake_status))
            .route("/machine/awake/on", post(awake_on))
            .route("/machine/awake/off", post(awake_off))
            .route("/machine/hotspot", get(hotspot_status))
            .route("/machine/hotspot/set", post(hotspot_set))
            .route("/machine/hotspot/test", post(hotspot_test))
            .route("/machine/hotspot/off", post(hotspot_off))
            .with_state(self.clone())
    }

    /// Answers once the settings that the route has changed are in force.
    async fn respond<T>(&self, outcome: anyhow::Result<T>) -> Response<T> {
        self.core.reload_settings().await;
        Ok(Json(outcome?))
    }
}

async fn awake_status(mode: Shared) -> Json<AwakeStatus> {
    Json(mode.awake_status().await)
}

async fn awake_on(mode: Shared, Json(options): Json<AwakeOn>) -> Response<Outcome> {
    mode.respond(awake::turn_on(&mode.core.paths, options).await).await
}

async fn awake_off(mode: Shared) -> Response<Outcome> {
    mode.respond(awake::turn_off(&mode.core.paths).await).await
}

async fn hotspot_status(mode: Shared) -> Json<HotspotStatus> {
    let settings = mode.core.settings.get().hotspot.clone();
    Json(hotspot::status(settings, Some(mode.hotspot.snapshot())).await)
}

async fn hotspot_set(mode: Shared, Json(choice): Json<HotspotSet>) -> Response<Answer> {
    mode.respond(hotspot::choose(&mode.core.paths, choice).await).await
}

async fn hotspot_off(mode: Shared) -> Response<Answer> {
    mode.respond(hotspot::turn_off(&mode.core.paths).await).await
}

async fn hotspot_test(State(mode): Shared) -> Response<Join> {
    let settings = mode.core.settings.get();
    let name = settings.hotspot.name.clone().ok_or(hotspot::NONE_SET)?;
    // A caller that hangs up must not leave a join half done.
    Ok(Json(tokio::spawn(async move { mode.join(&settings, &name).await }).await?))
}
