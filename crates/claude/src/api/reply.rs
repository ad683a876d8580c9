//! Reading a reply's events, and writing the one kind that is ours.

use bytes::Bytes;
use conversation::{Reply, StopReason, Usage};
use serde::Deserialize;
use serde_json::json;
use wire::json::{self, Object};
use wire::sse;

use super::canonical::reply_fingerprint;
use super::error;

/// An event that cannot be read adds nothing.
pub fn read_event(reply: &mut Reply, data: &[u8]) -> Option<()> {
    let event = Object::parse(str::from_utf8(data).ok()?)?;
    let is_error = event.get("error").is_some_and(|error| error != "null");
    match &*if is_error { "error".into() } else { event.text("type")? } {
        "content_block_delta" => {
            let delta = event.object("delta")?;
            let kind = delta.text("type")?;
            if kind == "text_delta" {
                reply.text += &delta.text("text")?;
            }
            let written = ["text", "thinking", "partial_json"].iter().find_map(|it| delta.get(it));
            reply.output_bytes += written.map_or(0, |json| json.len().saturating_sub(2) as u64);
        }
        "message_start" => take_message(reply, &event.object("message")?),
        "content_block_start" => take_block(reply, event.get("content_block")?)?,
        "message_delta" => {
            take_message(reply, &event);
            take_message(reply, &event.object("delta")?);
        }
        "message_stop" => finish(reply),
        "message" => {
            take_message(reply, &event);
            finish(reply);
        }
        "error" => reply.error = Some(error::of_event(data)),
        _ => {}
    }
    Some(())
}

fn take_message(reply: &mut Reply, message: &Object) {
    if let Some(counts) = message.get("usage").and_then(|it| serde_json::from_str(it).ok()) {
        update(reply.usage.get_or_insert_default(), &counts);
        // A relay may open the stream before it has asked its own upstream, and counts nothing then.
        reply.has_output |= reply.usage.is_some_and(|usage| usage.context > 0);
    }
    if let Some(reason) = message.text("stop_reason") {
        reply.filled_window = reason == "model_context_window_exceeded";
        reply.stop_reason = Some(match &*reason {
            "end_turn" | "compaction" => StopReason::Done,
            "tool_use" => StopReason::ToolCall,
            "refusal" => StopReason::Refusal,
            _ => StopReason::CutOff,
        });
    }
    for block in message.get("content").and_then(json::elements).unwrap_or_default() {
        take_block(reply, block);
    }
}

fn take_block(reply: &mut Reply, json: &str) -> Option<()> {
    let block = Object::parse(json)?;
    reply.has_output = true;
    match &*block.text("type")? {
        "text" => {
            let text = block.text("text")?;
            reply.output_bytes += text.len() as u64;
            reply.text += &text;
        }
        "thinking" => reply.output_bytes += block.text("thinking")?.len() as u64,
        "tool_use" => {
            reply.output_bytes += json.len() as u64;
            reply.tool_ids.push(block.text("id")?.into_owned());
            reply.tool_names.push(block.text("name")?.into_owned());
        }
        "compaction" => reply.compaction = Some(json.to_owned()),
        _ => {}
    }
    Some(())
}

fn finish(reply: &mut Reply) {
    reply.complete = reply.error.is_none();
    let first_call = reply.tool_ids.first().map(String::as_str);
    reply.fingerprint = reply.complete.then(|| reply_fingerprint(first_call, &reply.text));
}

/// The counts of one event. They are cumulative, and one that is absent keeps its value.
#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    cache_creation: Option<CacheCreation>,
    output_tokens: Option<u32>,
    iterations: Option<Vec<Counts>>,
    speed: Option<String>,
    inference_geo: Option<String>,
}

#[derive(Deserialize)]
struct CacheCreation {
    ephemeral_1h_input_tokens: Option<u32>,
}

fn update(usage: &mut Usage, counts: &Counts) {
    let before = *usage;
    match counts.iterations.as_deref() {
        // The API bills a compaction in `iterations`, and reports zeros in the top-level counts.
        Some(iterations @ [_, ..]) => {
            *usage = Usage::default();
            for counts in iterations {
                let mut one = Usage::default();
                update(&mut one, counts);
                usage.input += one.input;
                usage.cache_read += one.cache_read;
                usage.cache_write += one.cache_write;
                usage.cache_write_long = usage
                    .cache_write_long
                    .into_iter()
                    .chain(one.cache_write_long)
                    .reduce(|a, b| a + b);
                usage.output += one.output;
                usage.context = usage.context.max(one.context);
            }
        }
        _ => {
            // Some relays count the whole prompt as input at first, and split it at the end.
            // Others end with zeros, which say nothing.
            let prompt = [
                (counts.input_tokens, &mut usage.input),
                (counts.cache_read_input_tokens, &mut usage.cache_read),
                (counts.cache_creation_input_tokens, &mut usage.cache_write),
            ];
            if prompt.iter().any(|(count, _)| *count > Some(0)) {
                for (count, field) in prompt {
                    *field = count.map_or(*field, u64::from);
                }
            }
            usage.output = usage.output.max(counts.output_tokens.unwrap_or(0).into());
            let hour = counts.cache_creation.as_ref().and_then(|it| it.ephemeral_1h_input_tokens);
            usage.cache_write_long = hour.map(u64::from).or(usage.cache_write_long);
            usage.context = usage.input + usage.cache_read + usage.cache_write;
        }
    }
    if before.context > 0 {
        usage.context = before.context;
    }
    let tier = counts.speed.as_ref().map(|speed| if speed == FAST { FAST } else { "standard" });
    let region =
        counts.inference_geo.as_ref().map(|it| if it == US_ONLY { US_ONLY } else { "global" });
    (usage.tier, usage.region) = (tier.or(before.tier), region.or(before.region));
}

/// The body of a reply that holds one text, as events or as one message.
pub fn text_reply(id: &str, model: &str, text: &str, stream: bool) -> Bytes {
    let usage = json!({ "input_tokens": 0, "output_tokens": 0 });
    let mut message = json!({
        "id": id, "type": "message", "role": "assistant", "model": model, "content": [],
        "stop_reason": null, "stop_sequence": null, "usage": usage,
    });
    if !stream {
        message["content"] = json!([{ "type": "text", "text": text }]);
        message["stop_reason"] = "end_turn".into();
        return message.to_string().into();
    }
    let events = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": text } }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn", "stop_sequence": null }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    events.map(|event| sse::event(&event)).concat().into()
}

/// The values of `speed` and of `inference_geo` that cost more.
pub(super) const FAST: &str = "fast";
pub(super) const US_ONLY: &str = "us";
pub const PING: &[u8] = b"event: ping\ndata: {\"type\":\"ping\"}\n\n";

#[cfg(test)]
mod tests {
    use std::io::Write;

    use conversation::Tap;
    use http::header::CONTENT_ENCODING;
    use http::{HeaderMap, HeaderValue};

    use super::*;

    #[test]
    fn reads_a_stream_however_it_is_cut_and_encoded() {
        let plain = text_reply("msg_1", "model", "héllo\n世界", true);
        let crlf = String::from_utf8_lossy(&plain).replace('\n', "\r\n").into_bytes();
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(&plain).unwrap();
        let zstd = zstd::encode_all(&*plain, 0).unwrap();
        for (encoding, body) in
            [("identity", crlf), ("gzip", gzip.finish().unwrap()), ("zstd", zstd)]
        {
            for size in [1, 7, body.len()] {
                let mut tap = Tap::new(
                    &crate::Messages,
                    &HeaderMap::from_iter([(CONTENT_ENCODING, HeaderValue::from_static(encoding))]),
                );
                body.chunks(size).for_each(|chunk| tap.push(chunk));
                let reply = tap.finish();
                assert_eq!((reply.text.as_str(), reply.complete), ("héllo\n世界", true));
            }
        }
    }

    #[test]
    fn a_reply_is_read_by_its_content_whatever_its_type_says() {
        let [events, whole] =
            [true, false].map(|stream| text_reply("msg_1", "model", "hi", stream));
        let unterminated = events.trim_ascii_end();
        for body in [&events[..], &whole, unterminated] {
            for lead in ["", "\u{feff}", "\r\n \n"] {
                for kind in [None, Some("application/json"), Some("text/event-stream")] {
                    let header =
                        |kind| (http::header::CONTENT_TYPE, HeaderValue::from_static(kind));
                    let mut tap =
                        Tap::new(&crate::Messages, &kind.map(header).into_iter().collect());
                    [lead.as_bytes(), body].concat().chunks(1).for_each(|byte| tap.push(byte));
                    let reply = tap.finish();
                    assert_eq!((reply.text.as_str(), reply.complete), ("hi", true));
                }
            }
        }
    }

    #[test]
    fn an_error_in_a_stream_has_the_cause_that_its_status_would_give() {
        use conversation::Cause;
        for (event, status, cause) in [
            (
                r#"data: {"type":"error","error":{"type":"rate_limit_error","message":"slow"}}"#,
                429,
                Cause::Limit,
            ),
            (r#"data: {"error":{"code":"401","message":"who"}}"#, 401, Cause::Unauthorized),
            (r#"data: {"type":"error","error":{"type":"overloaded_error"}}"#, 529, Cause::Service),
            (
                "event: error\ndata: {\"code\":500,\"message\":\"Context size has been exceeded.\"}",
                500,
                Cause::TooLong(None),
            ),
            ("event: error\ndata: it broke", 500, Cause::Service),
        ] {
            let mut tap = Tap::new(&crate::Messages, &HeaderMap::new());
            tap.push(event.as_bytes());
            let error = tap.finish().error.unwrap();
            assert_eq!((error.status.as_u16(), error.cause), (status, cause), "{event}");
        }
    }

    #[test]
    fn the_last_counts_stand_unless_they_are_all_zero() {
        let mut reply = Reply::default();
        let mut take = |usage: serde_json::Value| {
            read_event(
                &mut reply,
                json!({ "type": "message_delta", "usage": usage }).to_string().as_bytes(),
            );
            reply.usage.unwrap()
        };
        take(json!({ "input_tokens": 650_000, "speed": "fast", "inference_geo": "us" }));
        let split = take(json!({ "input_tokens": 10, "cache_read_input_tokens": 649_990 }));
        assert_eq!((split.input, split.cache_read, split.context), (10, 649_990, 650_000));
        assert_eq!([split.tier, split.region], [Some(FAST), Some(US_ONLY)]);
        assert_eq!(take(json!({ "input_tokens": 0, "cache_read_input_tokens": 0 })), split);
    }

    #[test]
    fn a_sum_over_server_tool_calls_is_not_taken_for_the_context() {
        let mut reply = Reply::default();
        read_event(
            &mut reply,
            br#"{"type":"message_start","message":{"usage":{"input_tokens":100}}}"#,
        );
        read_event(
            &mut reply,
            br#"{"type":"message_delta","delta":{},"usage":{"input_tokens":350}}"#,
        );
        let usage = reply.usage.unwrap();
        assert_eq!((usage.context, usage.input), (100, 350));
    }
}
