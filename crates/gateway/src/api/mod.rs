//! The control API, which hooks, commands and the MCP server call.

mod commands;
mod forget;
mod hooks;
pub mod recall;
mod status;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use control::{Answer, Health};
use http::StatusCode;

use crate::{Gateway, dashboard, handoff, machine, overflow};

pub type Shared = State<Arc<Gateway>>;

pub fn router(gateway: Arc<Gateway>) -> Router {
    let routes = Router::new()
        .route("/health", get(health))
        .route("/stop", post(stop))
        .route("/status", get(status::status))
        .route("/sessions", get(status::sessions))
        .route("/sessions/{session}", get(status::session))
        .route("/hook", post(hooks::hook))
        .route("/command", post(commands::command))
        .route("/recall", post(recall::recall))
        .route("/forget", post(forget::forget))
        .merge(dashboard::routes())
        .merge(handoff::routes())
        .merge(machine::routes())
        .merge(overflow::routes())
        .layer(middleware::from_fn_with_state(gateway.clone(), admit));
    Router::new().nest(control::API, routes).merge(dashboard::pages()).with_state(gateway)
}

/// Other users of the machine can reach loopback too, so every call needs the token.
async fn admit(State(gateway): Shared, request: Request, next: Next) -> Response {
    let header = request.headers().get(http::header::AUTHORIZATION);
    let given = header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    // Hashes compare in constant time.
    let has_token = given.is_some_and(|given| Some(blake3::hash(given)) == gateway.token);
    if !has_token && !dashboard::admits(&gateway, &request) {
        let text = format!("this call needs the token in {}", gateway.paths.token().display());
        return (StatusCode::UNAUTHORIZED, Json(Answer { text })).into_response();
    }
    gateway.follow_settings().await;
    next.run(request).await
}

async fn health() -> Json<Health> {
    Json(Health { version: control::VERSION.into(), pid: std::process::id() })
}

async fn stop(State(gateway): Shared) -> Json<Answer> {
    gateway.stop();
    Json(Answer { text: "Stopping.".into() })
}

/// What cannot be done, and why.
pub struct Refusal(pub String);

impl<E: std::fmt::Display> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::CONFLICT, Json(Answer { text: self.0 })).into_response()
    }
}
