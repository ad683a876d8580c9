//! Keeping a client's stream alive while its request waits for a summary or a slow secondary.

use std::panic::AssertUnwindSafe;

use axum::body::Body;
use bytes::Bytes;
use conversation::{ApiError, Dialect};
use futures_util::{FutureExt, StreamExt, stream};
use http::StatusCode;
use tokio_util::sync::CancellationToken;
use wire::sse::{self, PING_INTERVAL};

use crate::net::{self, Response};
use crate::state::Rejection;

#[derive(Clone)]
pub(super) struct KeepAlive {
    dialect: &'static dyn Dialect,
    streams: bool,
    armed: CancellationToken,
}

impl KeepAlive {
    pub fn new(dialect: &'static dyn Dialect, streams: bool) -> Self {
        Self { dialect, streams, armed: CancellationToken::new() }
    }

    /// From now on, the reply's headers may be long in coming.
    pub fn arm(&self) {
        self.armed.cancel();
    }

    pub fn is_armed(&self) -> bool {
        self.armed.is_cancelled()
    }

    /// Runs `attempts`. If that takes long once armed, the stream is opened early and fed with
    /// pings, since the client gives up on a silent one.
    pub async fn around(
        self,
        attempts: impl Future<Output = Response> + Send + 'static,
    ) -> Response {
        let (dialect, mut attempts) = (self.dialect, Box::pin(attempts));
        let long_wait = async {
            self.armed.cancelled().await;
            tokio::time::sleep(PING_INTERVAL).await;
        };
        tokio::select! {
            biased;
            response = &mut attempts => return response,
            () = long_wait, if self.streams => {}
        }
        let ping = move || Body::from(Bytes::from_static(dialect.spec().ping));
        let attempts = AssertUnwindSafe(attempts).catch_unwind();
        let bodies = stream::unfold(Some(attempts), move |attempts| async move {
            let mut attempts = attempts?;
            // The status has been sent already, so an error has to become an event.
            let error = match tokio::time::timeout(PING_INTERVAL, &mut attempts).await {
                Err(_) => return Some((ping(), Some(attempts))),
                Ok(Ok(response)) if response.status().is_success() => {
                    return Some((response.into_body(), None));
                }
                Ok(Ok(response)) => Rejection::read(dialect, response).await.error,
                Ok(Err(_)) => {
                    ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "a fault in pauseless")
                }
            };
            Some((dialect.error_event(&error).into(), None))
        });
        let chunks = stream::iter([ping()]).chain(bodies).flat_map(Body::into_data_stream);
        net::respond(StatusCode::OK, sse::CONTENT_TYPE, Body::from_stream(chunks))
    }
}
