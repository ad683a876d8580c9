//! Takes a request off the wire.

use std::io::Read;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::Value;

use super::deliver::deliver;
use crate::api::{Api, Exchange};
use crate::error::Checked;
use crate::{ApiError, TooLong, responses};

pub(super) async fn handle(State(api): State<Arc<Api>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    if let Some(answer) = responses::accounts::answer(&head) {
        return answer;
    }
    let mut exchange = api.begin(&head);
    let body = axum::body::to_bytes(body, exchange.config.max_body_bytes).await;
    let worker = api.clone();
    let is_small = body.as_ref().is_ok_and(|body| body.len() <= MAX_INLINE_BYTES);
    let work = move || {
        let body = body.map_err(|_| too_large()).and_then(|body| decode(body, &exchange));
        let answer = body.and_then(|body| {
            exchange.record.body_bytes = body.len();
            if exchange.config.keep_bodies {
                exchange.record.body = body.clone();
            }
            worker.answer(&mut exchange, head.method.as_str(), &body)
        });
        let answer = answer.unwrap_or_else(|error| {
            let envelope = envelope(&mut exchange, &error);
            exchange.record.status = error.status;
            exchange.record.error = Some(error);
            envelope
        });
        (exchange, answer)
    };
    // Checking megabytes takes long enough to stall the streams of other requests.
    let done = if is_small { Ok(work()) } else { tokio::task::spawn_blocking(work).await };
    match done {
        Ok((exchange, answer)) => deliver(api, exchange, answer).await,
        Err(failure) => (StatusCode::INTERNAL_SERVER_ERROR, failure.to_string()).into_response(),
    }
}

/// Also decides whether the error is streamed after a 200.
fn envelope(exchange: &mut Exchange, error: &ApiError) -> Value {
    let Exchange { config, record, openai, streamed, reply_headers, .. } = exchange;
    let is_openais_too_long = error.code.as_deref() == Some(responses::error::TOO_LONG);
    *streamed &= config.personality.errors_in_stream
        || (is_openais_too_long && config.too_long != TooLong::Status);
    if let Some(fault) = record.fault.as_ref().filter(|_| !*streamed) {
        reply_headers.extend(match *openai {
            true => responses::limits::refused(fault, config, record.at),
            false => fault.headers(record.at),
        });
    }
    let servers_own = config.personality.too_long_envelope(error).filter(|_| record.is_too_long);
    match (*openai, *streamed, servers_own) {
        (true, true, _) => responses::error::failed(error, record),
        (_, _, Some(envelope)) => envelope,
        (true, false, None) => responses::error::envelope(error, record),
        (false, _, None) => config.profile.envelope(error, &record.id),
    }
}

fn decode(body: Bytes, Exchange { record, config, .. }: &Exchange) -> Checked<Bytes> {
    let undecodable = |error| ApiError::invalid(format!("The body cannot be decoded: {error}"));
    let decoder: Box<dyn Read> = match record.header("content-encoding") {
        None | Some("identity") => return Ok(body),
        Some("gzip") => Box::new(flate2::read::MultiGzDecoder::new(&body[..])),
        Some("zstd") => Box::new(zstd::Decoder::new(&body[..]).map_err(undecodable)?),
        Some(other) => return Err(ApiError::new(415, format!("Unsupported encoding: {other}"))),
    };
    let mut plain = Vec::new();
    let one_too_many = (config.max_body_bytes as u64).saturating_add(1);
    decoder.take(one_too_many).read_to_end(&mut plain).map_err(undecodable)?;
    if plain.len() > config.max_body_bytes { Err(too_large()) } else { Ok(plain.into()) }
}

fn too_large() -> ApiError {
    ApiError::new(413, "Request exceeds the maximum allowed number of bytes.")
}

const MAX_INLINE_BYTES: usize = 256 << 10;
