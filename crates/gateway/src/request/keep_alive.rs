//! Opening the client's stream before its reply is certain. That happens while the request waits
//! for a summary or a slow secondary, or while the upstream may still reject it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Body;
use bytes::Bytes;
use conversation::{Api, ApiError};
use futures_util::{FutureExt, StreamExt, stream};
use http::StatusCode;
use http::response::Parts;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use wire::sse::{self, PING_INTERVAL};

use crate::net::{self, Response};
use crate::state::Rejection;

#[derive(Clone)]
pub(super) struct KeepAlive(Arc<Shared>);

struct Shared {
    api: &'static dyn Api,
    streams: bool,
    armed: CancellationToken,
    is_open: AtomicBool,
    /// The upstream's first events, until the client's connection takes them.
    early: Mutex<Option<Response>>,
    has_early: Notify,
}

impl KeepAlive {
    pub fn new(api: &'static dyn Api, streams: bool) -> Self {
        let (armed, is_open, early, has_early) = Default::default();
        Self(Arc::new(Shared { api, streams, armed, is_open, early, has_early }))
    }

    /// Allows pings from now on, because the reply's headers may be a long time in coming.
    pub fn arm(&self) {
        self.0.armed.cancel();
    }

    pub fn arm_if_open(&self) {
        if self.0.is_open.load(Relaxed) {
            self.arm();
        }
    }

    pub fn is_armed(&self) -> bool {
        self.0.armed.is_cancelled()
    }

    /// Gives the client whole events of a reply that may yet be rejected. The first call sends the
    /// headers too.
    pub async fn send_early(&self, parts: &Parts, events: Bytes) {
        *self.0.early.lock() = Some(Response::from_parts(parts.clone(), events.into()));
        self.0.has_early.notify_one();
        while self.0.early.lock().is_some() {
            tokio::task::yield_now().await;
        }
    }

    /// Runs `attempts`. If that takes long after [`arm`](Self::arm), the stream is opened early and
    /// fed with pings, since a client gives up on a silent stream.
    pub async fn around(
        self,
        attempts: impl Future<Output = Response> + Send + 'static,
    ) -> Response {
        let mut attempts = Box::pin(attempts);
        let opening = tokio::select! {
            biased;
            response = &mut attempts => return response,
            opening = self.interim(), if self.0.streams => opening,
        };
        self.0.is_open.store(true, Relaxed);
        let (parts, first) = opening.into_parts();
        let attempts = AssertUnwindSafe(attempts).catch_unwind();
        let bodies = stream::unfold(Some((self, attempts)), |state| async move {
            let (this, mut attempts) = state?;
            let outcome = tokio::select! {
                biased;
                outcome = &mut attempts => outcome,
                interim = this.interim() => return Some((interim.into_body(), Some((this.clone(), attempts)))),
            };
            // The status has been sent already, so an error has to become an event.
            let error = match outcome {
                Ok(response) if response.status().is_success() => {
                    return Some((response.into_body(), None));
                }
                Ok(response) => Rejection::read(this.0.api, response).await.error,
                Err(_) => ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "a fault in pauseless"),
            };
            Some((this.0.api.error_event(&error).into(), None))
        });
        let chunks = stream::iter([first]).chain(bodies).flat_map(Body::into_data_stream);
        Response::from_parts(parts, Body::from_stream(chunks))
    }

    /// Waits for something to send the client before its reply: the upstream's first events, or a
    /// ping after a silence.
    async fn interim(&self) -> Response {
        let silence = async {
            self.0.armed.cancelled().await;
            tokio::time::sleep(PING_INTERVAL).await;
        };
        let early = tokio::select! {
            biased;
            () = self.0.has_early.notified() => self.0.early.lock().take(),
            () = silence => None,
        };
        early.unwrap_or_else(|| {
            net::respond(StatusCode::OK, sse::CONTENT_TYPE, self.0.api.spec().ping)
        })
    }
}
