//! Transport: the listener, TLS, tunnels, name resolution and the upstream pools. It uses no other
//! module of the gateway: requests are passed to a [`Handler`].

mod body;
mod cookies;
pub mod guard;
mod headers;
mod listener;
mod relay;
mod resolve;
mod tls;
pub mod tunnel;
mod upstream;

use axum::body::Body;
use conversation::{Api, ApiError};
use http::StatusCode;

pub use body::{no_room, pieces_body, read_body};
pub use headers::end_to_end;
pub use listener::{Handler, Ingress, Listener};
pub use relay::relay;
pub use upstream::{Route, Upstreams};

pub type Response = http::Response<Body>;

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    wire::respond(status, content_type, body.into())
}

/// An error of ours, in the API's form.
pub fn refuse(api: &dyn Api, error: &ApiError) -> Response {
    api.error_response(error).map(Body::from)
}
