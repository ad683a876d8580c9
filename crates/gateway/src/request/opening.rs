//! Reading the start of a stream, where an upstream may reject a request with an event after the
//! status 200.

use std::time::Duration;

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use conversation::{Dialect, Tap};
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};

use super::keep_alive::KeepAlive;
use crate::net::Response;
use crate::state::Rejection;

/// Reads the stream until the model begins, and returns what is still to be relayed. If the client
/// accepts a second opening in one stream, the whole events before that point go to it at once.
/// Otherwise they are held back.
pub(super) async fn read(
    dialect: &'static dyn Dialect,
    response: Response,
    keep_alive: &KeepAlive,
) -> Result<Response, Box<Rejection>> {
    let (parts, body) = response.into_parts();
    let takes_second_opening = dialect.spec().takes_second_opening;
    let can_follow = takes_second_opening
        && [CONTENT_ENCODING, CONTENT_LENGTH].iter().all(|it| !parts.headers.contains_key(it));
    let (mut chunks, mut tap) =
        (body.into_data_stream().fuse(), Tap::new(dialect.api(), &parts.headers));
    let (mut held, mut failure) = (BytesMut::new(), None);
    let (held_until, mut has_ended) = (tokio::time::Instant::now() + MAX_HELD_TIME, false);
    loop {
        let chunk = tokio::select! {
            biased;
            chunk = chunks.next() => chunk,
            () = async { tokio::time::sleep_until(held_until).await }, if !can_follow => break,
        };
        let Some(chunk) = chunk else {
            has_ended = true;
            break;
        };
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
        if can_follow && tap.is_stream() && (held.ends_with(b"\n\n") || held.ends_with(b"\r\n\r\n"))
        {
            keep_alive.send_early(&parts, held.split().freeze()).await;
        }
    }
    let body = match has_ended {
        true => Body::from(held.freeze()),
        false => {
            let held = stream::iter([Ok::<Bytes, _>(held.freeze())].into_iter().chain(failure));
            Body::from_stream(held.chain(chunks))
        }
    };
    let response = Response::from_parts(parts, body);
    // An error that is one JSON value, and no event, can be parsed only once the body has ended.
    let reply = if has_ended { tap.finish() } else { tap.reply().clone() };
    match reply.error.filter(|_| !reply.has_output) {
        Some(error) => {
            keep_alive.arm_if_open();
            Err(Box::new(Rejection { error, response }))
        }
        None => Ok(response),
    }
}

/// The most that is held back. The opening events repeat at most the request's tools and
/// instructions.
const MAX_HELD_BYTES: usize = 4 << 20;
/// The longest that an opening is held back. A rejection comes at once, and the client, which has
/// had no byte yet, must not time out.
const MAX_HELD_TIME: Duration = Duration::from_secs(30);
