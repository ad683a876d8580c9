//! Request bodies in memory.

use std::convert::Infallible;

use axum::body::Body;
use conversation::ApiError;
use http::StatusCode;
use http_body::Body as _;
use http_body_util::BodyExt;
use wire::{BODY_LIMIT, BodyReader, NoRoom, Pieces, Request};

/// Reads a whole body of up to `limit` bytes. The bytes that it shares with `earlier` are not kept
/// twice.
pub async fn read_body(
    mut body: Body,
    earlier: Option<&Request>,
    limit: usize,
) -> Result<wire::Body, ApiError> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > limit {
        return Err(discard(body, NoRoom::Limit));
    }
    let mut reader = BodyReader::new(earlier, announced).with_limit(limit);
    while !body.is_end_stream() {
        let data = match tokio::time::timeout(STALL_TIME, body.frame()).await {
            Ok(None) => break,
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            _ => {
                return Err(ApiError::new(StatusCode::BAD_REQUEST, "the request's body broke off"));
            }
        };
        if let Err(reason) = reader.push(&data) {
            return Err(discard(body, reason));
        }
    }
    reader.finish().map_err(no_room)
}

/// Reads the rest of the body and drops it. A client that is still sending would otherwise see a
/// broken connection, and not our answer.
fn discard(mut body: Body, reason: NoRoom) -> ApiError {
    let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(STALL_TIME, drain));
    no_room(reason)
}

pub fn no_room(reason: NoRoom) -> ApiError {
    match reason {
        NoRoom::Limit => {
            let text = format!(
                "Request exceeds the maximum allowed number of bytes: pauseless takes {} MiB. Run /compact.",
                BODY_LIMIT >> 20
            );
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, text)
        }
        NoRoom::Memory => ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "pauseless has no memory for this request",
        ),
    }
}

pub fn pieces_body(pieces: &Pieces) -> reqwest::Body {
    match pieces.0.as_slice() {
        [whole] => whole.clone().into(),
        _ => reqwest::Body::wrap_stream(futures_util::stream::iter(
            pieces.0.clone().into_iter().map(Ok::<_, Infallible>),
        )),
    }
}

const STALL_TIME: std::time::Duration = std::time::Duration::from_secs(60);
