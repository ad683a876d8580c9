//! The control API, which hooks, commands and the MCP server call.

mod commands;
mod forget;
mod hooks;
mod recall;
mod status;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use control::{Answer, Health};
use http::StatusCode;

use crate::bearer::bearer;
pub use crate::refusal::Refusal;
use crate::{Gateway, overflow};

pub type Shared = State<Arc<Gateway>>;

pub fn router(gateway: Arc<Gateway>) -> Router {
    let routes = Router::new()
        .route("/health", get(health))
        .route("/stop", post(stop))
        .route("/status", get(status::status))
        .route("/sessions", get(status::sessions))
        .route("/sessions/{session}", get(status::session))
        .route("/sessions/{session}/plan", get(status::plan))
        .route("/hook", post(hooks::hook))
        .route("/command", post(commands::command))
        .route("/recall", post(recall::recall))
        .route("/forget", post(forget::forget))
        .merge(gateway.dashboard.routes())
        .merge(gateway.handoffs.routes())
        .merge(gateway.lid_mode.routes())
        .merge(overflow::routes(gateway.overflow.clone()))
        .layer(middleware::from_fn_with_state(gateway.clone(), admit));
    Router::new().nest(control::API, routes).merge(gateway.dashboard.pages()).with_state(gateway)
}

/// Other users of the machine can reach loopback too, so every call needs the token.
async fn admit(State(gateway): Shared, request: Request, next: Next) -> Response {
    let has_token = bearer(request.headers()).is_some_and(|given| Some(given) == gateway.token);
    if !has_token && !gateway.dashboard.admits(&request) {
        let text = format!("this call needs the token in {}", gateway.paths.token().display());
        return (StatusCode::UNAUTHORIZED, Json(Answer { text })).into_response();
    }
    gateway.reload_settings().await;
    next.run(request).await
}

async fn health() -> Json<Health> {
    Json(Health { version: control::VERSION.into(), pid: std::process::id() })
}

async fn stop(State(gateway): Shared) -> Json<Answer> {
    gateway.stop();
    Json(Answer { text: "Stopping.".into() })
}
