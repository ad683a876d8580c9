//! The start of a stream, for an API that may reject a request there and not with a status.

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use conversation::{Cause, Dialect, Tap};
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};

use super::keep_alive::KeepAlive;
use crate::net::Response;
use crate::state::Rejection;

/// Reads until the model begins, and returns what is still to be relayed. Whole events before that
/// go to the client at once, since another try can follow them in the same stream.
pub(super) async fn read(
    dialect: &'static dyn Dialect,
    response: Response,
    keep_alive: &KeepAlive,
) -> Result<Response, Box<Rejection>> {
    let (parts, body) = response.into_parts();
    let can_follow =
        [CONTENT_ENCODING, CONTENT_LENGTH].iter().all(|it| !parts.headers.contains_key(it));
    let (mut chunks, mut tap) = (body.into_data_stream().fuse(), Tap::new(dialect, &parts.headers));
    let (mut held, mut failure) = (BytesMut::new(), None);
    while let Some(chunk) = chunks.next().await {
        let Ok(chunk) = chunk.map_err(|error| failure = Some(Err(error))) else { break };
        held.extend_from_slice(&chunk);
        tap.push(&chunk);
        let reply = tap.reply();
        if reply.has_output
            || reply.complete
            || reply.error.is_some()
            || held.len() > MAX_HELD_BYTES
        {
            break;
        }
        if can_follow && (held.ends_with(b"\n\n") || held.ends_with(b"\r\n\r\n")) {
            keep_alive.send_early(&parts, held.split().freeze()).await;
        }
    }
    let held = stream::iter([Ok::<Bytes, _>(held.freeze())].into_iter().chain(failure));
    let response = Response::from_parts(parts, Body::from_stream(held.chain(chunks)));
    let reply = tap.reply();
    match reply.error.clone().filter(|_| !reply.has_output) {
        Some(error)
            if matches!(error.cause, Cause::TooLong(_) | Cause::Thinking | Cause::Limit) =>
        {
            keep_alive.arm_if_open();
            Err(Box::new(Rejection { error, response }))
        }
        _ => Ok(response),
    }
}

/// The opening events repeat the request's tools and instructions, and no more.
const MAX_HELD_BYTES: usize = 4 << 20;
