//! Sends one request, and reads its reply as strictly as a client's SDK does.

use std::io::{Read, Write};

use bytes::Bytes;
use serde_json::{Value, json};

use crate::ApiError;
use crate::record::RECORD_HEADER;

pub(super) struct Received {
    pub request_id: Option<String>,
    /// Status 0 stands for a connection or a stream that broke.
    pub message: Result<Value, ApiError>,
    /// Whether the headers allow another try.
    pub may_retry: bool,
}

pub(super) async fn send(request: reqwest::RequestBuilder, body: Bytes, gzip: bool) -> Received {
    let mut received = Received { request_id: None, message: Ok(Value::Null), may_retry: true };
    received.message = exchange(request, body, gzip, &mut received).await;
    received
}

async fn exchange(
    request: reqwest::RequestBuilder,
    body: Bytes,
    gzip: bool,
    received: &mut Received,
) -> Result<Value, ApiError> {
    let request = if gzip {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&body).map_err(broken)?;
        request.header("content-encoding", "gzip").body(encoder.finish().map_err(broken)?)
    } else {
        request.body(body)
    };
    let response = request.send().await.map_err(broken)?;
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let header = |name| crate::request::header(&headers, name);
    received.request_id = header("request-id").or(header(RECORD_HEADER)).map(str::to_owned);
    received.may_retry = header("x-should-retry") != Some("false")
        && header("anthropic-ratelimit-unified-status")
            .is_none_or(|s| status == 200 || s != "rejected")
        && header("retry-after").and_then(|wait| wait.parse::<u64>().ok()) <= Some(60);

    let (text, ending) = read_text(response).await;
    ending?;
    let streams = !text.starts_with('{');
    if status != 200 {
        Err(serde_json::from_str(&text).map_or(ApiError::new(status, text), |e| error(status, &e)))
    } else if header("content-type").map_or(streams, |kind| kind.starts_with("text/event-stream")) {
        assemble(&text)
    } else {
        serde_json::from_str(&text).map_err(broken)
    }
}

/// As much of the body as arrived, and whether that was all.
pub(crate) async fn read_text(mut response: reqwest::Response) -> (String, Result<(), ApiError>) {
    let mut bytes = Vec::new();
    let mut ending = loop {
        match response.chunk().await {
            Ok(Some(chunk)) => bytes.extend(chunk),
            end => break end.map(drop).map_err(broken),
        }
    };
    if crate::request::header(response.headers(), "content-encoding") == Some("gzip") {
        let packed = std::mem::take(&mut bytes);
        let unpacked = flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes);
        ending = ending.and(unpacked.map(drop).map_err(broken));
    }
    let text = String::from_utf8_lossy(&bytes).into_owned();
    (text, ending.and(str::from_utf8(&bytes).map(drop).map_err(broken)))
}

/// The message that a stream of events spells out.
fn assemble(stream: &str) -> Result<Value, ApiError> {
    let mut message = None;
    let mut content = Vec::new();
    let mut open: Option<(Value, String)> = None;
    for data in stream.lines().filter_map(|line| line.strip_prefix("data:")) {
        let mut event: Value = serde_json::from_str(data).map_err(broken)?;
        let kind = event["type"].take();
        let in_order = event["index"] == content.len();
        match (kind.as_str().unwrap_or_default(), &mut message, &mut open) {
            ("error", ..) => return Err(error(529, &event)),
            ("message_start", None, _) => message = Some(event["message"].take()),
            ("content_block_start", Some(_), None) if in_order => {
                open = Some((event["content_block"].take(), String::new()));
            }
            ("content_block_delta", _, Some((block, input))) if in_order => {
                input.push_str(event["delta"]["partial_json"].as_str().unwrap_or_default());
                for field in ["text", "thinking", "signature"] {
                    if let Some(more) = event["delta"][field].as_str() {
                        block[field] =
                            json!(block[field].as_str().unwrap_or_default().to_owned() + more);
                    }
                }
            }
            ("content_block_stop", _, Some((block, input))) if in_order => {
                if !input.is_empty() {
                    block["input"] = serde_json::from_str(input).map_err(broken)?;
                }
                content.push(block.take());
                open = None;
            }
            ("message_delta", Some(message), None) => {
                for field in ["stop_reason", "stop_details"] {
                    message[field] = event["delta"][field].take();
                }
                for (field, count) in event["usage"].as_object().into_iter().flatten() {
                    message["usage"][field] = count.clone();
                }
            }
            ("message_stop", Some(message), None) => {
                message["content"] = content.into();
                return Ok(message.take());
            }
            (kind, ..) if kind.starts_with("message_") || kind.starts_with("content_block_") => {
                return Err(broken(format_args!("{kind} is out of order")));
            }
            _ => {}
        }
    }
    Err(broken("the stream ended before message_stop"))
}

fn error(status: u16, envelope: &Value) -> ApiError {
    let error = &envelope["error"];
    let message = error["message"].as_str().map_or_else(|| envelope.to_string(), str::to_owned);
    ApiError { status, message, code: error["details"]["error_code"].as_str().map(str::to_owned) }
}

pub(crate) fn broken(cause: impl std::fmt::Display) -> ApiError {
    ApiError::new(0, format!("{cause:#}"))
}
