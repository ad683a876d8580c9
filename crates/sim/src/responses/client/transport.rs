//! Sends one request, and reads its stream.

use bytes::Bytes;
use serde_json::Value;

use crate::agent::transport::{broken, read_text};
use crate::record::RECORD_HEADER;
use crate::request::header;
use crate::responses::error::TOO_LONG;
use crate::responses::limits::TURN_STATE;
use crate::{ApiError, Usage};

pub(super) struct Received {
    pub request_id: Option<String>,
    pub turn_state: Option<String>,
    /// Those that were finished, also if the stream then broke.
    pub items: Vec<Value>,
    /// From `response.completed`. Status 0 stands for a connection or a stream that broke.
    pub usage: Result<Usage, ApiError>,
}

pub(super) async fn send(request: reqwest::RequestBuilder, body: Bytes, zstd: bool) -> Received {
    let usage = Ok(Usage::default());
    let mut received = Received { request_id: None, turn_state: None, items: Vec::new(), usage };
    received.usage = exchange(request, body, zstd, &mut received).await;
    received
}

async fn exchange(
    request: reqwest::RequestBuilder,
    body: Bytes,
    zstd: bool,
    received: &mut Received,
) -> Result<Usage, ApiError> {
    let request = if zstd {
        let packed = zstd::encode_all(&body[..], 1).map_err(broken)?;
        request.header("content-encoding", "zstd").body(packed)
    } else {
        request.body(body)
    };
    let response = request.send().await.map_err(broken)?;
    let status = response.status().as_u16();
    let id = ["x-request-id", RECORD_HEADER].iter().find_map(|it| header(response.headers(), it));
    received.request_id = id.map(str::to_owned);
    received.turn_state = header(response.headers(), TURN_STATE).map(str::to_owned);
    let (text, ending) = read_text(response).await;
    if status != 200 {
        let envelope: Value = serde_json::from_str(&text).unwrap_or_default();
        return Err(error(status, &envelope["error"], &text));
    }
    let whole_events = text.rsplit_once("\n\n").unwrap_or_default().0;
    for data in whole_events.lines().filter_map(|line| line.strip_prefix("data:")) {
        let mut event: Value = serde_json::from_str(data).map_err(broken)?;
        match event["type"].take().as_str().unwrap_or_default() {
            "response.output_item.done" => received.items.push(event["item"].take()),
            "response.completed" => return Ok(usage(&event["response"]["usage"])),
            "response.incomplete" => return Err(broken("the response is incomplete")),
            "response.failed" => {
                let failure = &event["response"]["error"];
                return Err(error(
                    if failure["code"] == TOO_LONG { 400 } else { 503 },
                    failure,
                    data,
                ));
            }
            _ => {}
        }
    }
    ending.and(Err(broken("the stream ended before response.completed")))
}

fn usage(usage: &Value) -> Usage {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let details = &usage["input_tokens_details"];
    let (read, written) = (count(&details["cached_tokens"]), count(&details["cache_write_tokens"]));
    Usage {
        input: count(&usage["input_tokens"]).saturating_sub(read + written),
        cache_read: read,
        cache_write_5m: written,
        cache_write_1h: 0,
        output: count(&usage["output_tokens"]),
    }
}

/// A plan's limit is named by the type, where there is no code.
fn error(status: u16, error: &Value, whole: &str) -> ApiError {
    let code = error.get("code").unwrap_or(&error["type"]).as_str().map(str::to_owned);
    ApiError { status, message: error["message"].as_str().unwrap_or(whole).into(), code }
}
