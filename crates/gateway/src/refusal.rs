//! The control API's error.

use axum::Json;
use axum::response::{IntoResponse, Response};
use control::Answer;
use http::StatusCode;

/// A sentence for the user that says what cannot be done, and why.
pub struct Refusal(pub String);

impl<E: std::fmt::Display> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(config::files::without_error_numbers(&format!("{error:#}")))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::CONFLICT, Json(Answer { text: self.0 })).into_response()
    }
}
