//! Connections: taking them, telling what a request is for, and relaying it.

mod body;
mod guard;
mod relay;
mod resolve;
mod server;
mod tls;
mod tunnel;
mod upstream;

use axum::body::Body;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use wire::error::ApiError;

pub use body::{no_room, pieces_body, read_body};
pub use relay::end_to_end;
pub use server::accept;
pub use upstream::{Route, Upstreams};

pub type Response = http::Response<Body>;

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// An error of ours, in the API's form.
pub fn refuse(error: &ApiError) -> Response {
    respond(error.status, "application/json", error.envelope().to_string())
}
