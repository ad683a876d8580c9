//! The rare request that has to wait, for a summary or a slow secondary: timing it, and keeping its
//! stream alive.

use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use conversation::Dialect;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use tokio_util::sync::CancellationToken;
use wire::encoding::Decoder;
use wire::sse::{self, PING_INTERVAL};

use super::flight::Flight;
use crate::net::{self, Response};

#[derive(Default)]
pub(super) struct Pause {
    begun: bool,
    silence: CancellationToken,
    length: Duration,
}

impl Pause {
    pub fn begin(&mut self) {
        self.begun = true;
        self.expect_silence();
    }

    pub fn has_begun(&self) -> bool {
        self.begun
    }

    /// The reply's headers may be long in coming.
    pub fn expect_silence(&self) {
        self.silence.cancel();
    }

    pub fn may_ping(&self) -> bool {
        self.silence.is_cancelled()
    }

    pub fn set_length(&mut self, length: Duration) {
        self.length = length;
    }

    pub fn length(&self) -> Duration {
        self.length
    }
}

/// Forwards the request. If it waits for long, the stream is opened early and fed with pings,
/// since the client gives up on a silent one.
pub(super) async fn keeping_alive(flight: Flight) -> Response {
    let (silence, streams) = (flight.pause.silence.clone(), flight.call.info.streams);
    let dialect = flight.call.dialect();
    let mut forwarding = Box::pin(flight.forward());
    let long_pause = async {
        silence.cancelled().await;
        tokio::time::sleep(PING_INTERVAL).await;
    };
    tokio::select! {
        biased;
        response = &mut forwarding => return response,
        () = long_pause, if streams => {}
    }
    let ping = move || Body::from(Bytes::from_static(dialect.spec().ping));
    let bodies = stream::unfold(Some(forwarding), move |forwarding| async move {
        let mut forwarding = forwarding?;
        Some(match tokio::time::timeout(PING_INTERVAL, &mut forwarding).await {
            Ok(response) => (as_events(dialect, response).await, None),
            Err(_) => (ping(), Some(forwarding)),
        })
    });
    let chunks = stream::iter([ping()]).chain(bodies).flat_map(Body::into_data_stream);
    net::respond(StatusCode::OK, sse::CONTENT_TYPE, Body::from_stream(chunks))
}

/// The status has been sent already, so an error has to become an event.
async fn as_events(dialect: &dyn Dialect, response: Response) -> Body {
    let (parts, body) = response.into_parts();
    if parts.status.is_success() {
        return body;
    }
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let body = Decoder::new(&parts.headers, wire::BODY_LIMIT).and_then(|mut it| it.push(&body));
    dialect.error_event(&dialect.read_error(parts.status, &body.unwrap_or_default())).into()
}
