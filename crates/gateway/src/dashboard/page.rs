//! Serving the page's files. They hold no data, and so need no token.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::{Method, Request, StatusCode, header};

use super::{Dashboard, sign_in};

/// Whether the request is for [`Dashboard::pages`], and not for the upstream.
///
/// A browser's navigation is never relayed: a document from the upstream would run in the page's
/// origin, where it could read the browser's key.
pub fn claims<B>(request: &Request<B>) -> bool {
    let destination = request.headers().get("sec-fetch-dest");
    let path = request.uri().path();
    destination.is_some_and(|it| it != "empty")
        || (path == "/" && request.method() == Method::GET)
        || path.starts_with(FILES)
        || path == SIGN_IN
}

impl Dashboard {
    pub fn pages<S>(self: &Arc<Self>) -> Router<S> {
        Router::new()
            .route("/", get(async || serve("index.html")))
            .route(&format!("{FILES}{{*path}}"), get(async |Path(path): Path<String>| serve(&path)))
            .route(SIGN_IN, post(sign_in::sign_in))
            .with_state(self.clone())
    }
}

fn serve(path: &str) -> Response {
    let Some(file) = dashboard::file(path) else { return StatusCode::NOT_FOUND.into_response() };
    let headers = [
        (header::CONTENT_TYPE, file.content_type),
        (header::CONTENT_SECURITY_POLICY, dashboard::POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    ];
    (headers, file.contents).into_response()
}

const FILES: &str = "/pauseless/page/";
const SIGN_IN: &str = "/pauseless/sign-in";
