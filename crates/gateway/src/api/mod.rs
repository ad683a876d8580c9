//! The control API, which hooks, commands and the MCP server call.

mod commands;
mod forget;
mod hooks;
mod pins;
mod recall;
mod status;
mod summary;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use control::{Answer, Health};
use http::StatusCode;

use crate::bearer::bearer;
use crate::dashboard::Dashboard;
use crate::handoff::Handoffs;
use crate::lid::LidMode;
use crate::overflow::{self, Overflow};
use crate::refusal::Refusal;
use crate::state::Core;

/// The core, and the parts whose routes the control API includes.
pub struct Api {
    pub core: Arc<Core>,
    pub dashboard: Arc<Dashboard>,
    pub handoffs: Arc<Handoffs>,
    pub lid_mode: Arc<LidMode>,
    pub overflow: Arc<Overflow>,
}

type Shared = State<Arc<Api>>;

pub fn router(api: Api) -> Router {
    let api = Arc::new(api);
    let routes = Router::new()
        .route("/health", get(health))
        .route("/stop", post(stop))
        .route("/status", get(status::status))
        .route("/labels", get(status::labels))
        .route("/sessions", get(status::sessions))
        .route("/sessions/{session}", get(status::session))
        .route("/sessions/{session}/plan", get(status::plan))
        .route("/sessions/{session}/inheritance", post(summary::inheritance))
        .route("/hook", post(hooks::hook))
        .route("/command", post(commands::command))
        .route("/recall", post(recall::recall))
        .route("/forget", post(forget::forget))
        .merge(api.dashboard.routes())
        .merge(api.handoffs.routes())
        .merge(api.lid_mode.routes())
        .merge(overflow::routes(api.overflow.clone()))
        .layer(middleware::from_fn_with_state(api.clone(), admit));
    Router::new().nest(control::API, routes).merge(api.dashboard.pages()).with_state(api)
}

/// Other users of the computer can reach loopback too, so every call needs the token.
async fn admit(State(api): Shared, request: Request, next: Next) -> Response {
    let has_token = bearer(request.headers()).is_some_and(|given| Some(given) == api.core.token);
    if !has_token && !api.dashboard.admits(&request) {
        let text = format!("{} {}", control::daemon::NO_TOKEN, api.core.paths.token().display());
        return (StatusCode::UNAUTHORIZED, Json(Answer { text })).into_response();
    }
    api.core.reload_settings().await;
    next.run(request).await
}

async fn health() -> Json<Health> {
    Json(Health { version: control::VERSION.into(), pid: std::process::id() })
}

async fn stop(State(api): Shared) -> Json<Answer> {
    api.core.stopping.cancel();
    Json(Answer { text: "Stopping.".into() })
}
