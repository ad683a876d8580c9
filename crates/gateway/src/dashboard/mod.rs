use std::sync::Arc;

use crate::Gateway;

#[derive(Default)]
pub struct Dashboard {}

/// Whether the request is for the page itself, and so for [`pages`] and not for the upstream.
pub fn claims<B>(_: &http::Request<B>) -> bool {
    false
}

/// Routes at the root, which need no token.
pub(crate) fn pages() -> axum::Router<Arc<Gateway>> {
    axum::Router::new()
}

/// Whether a browser has signed in.
pub fn admits(_: &Gateway, _: &axum::extract::Request) -> bool {
    false
}

pub(crate) fn routes() -> axum::Router<std::sync::Arc<crate::Gateway>> {
    axum::Router::new()
}
