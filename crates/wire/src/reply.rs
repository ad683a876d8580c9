//! Reading a reply from the side, streamed or not, and writing the one kind that is ours.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::json;

use crate::encoding::Decoder;
use crate::error::ApiError;
use crate::json::{self, Object};
use crate::sse;

/// What has been seen of a reply so far.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// Known once the reply has begun.
    pub usage: Option<Usage>,
    /// All text blocks, joined.
    pub text: String,
    pub tool_ids: Vec<String>,
    /// The tool that each of those calls names.
    pub tool_names: Vec<String>,
    /// A signed summary, as the API wrote it.
    pub compaction: Option<String>,
    pub stop_reason: Option<String>,
    /// An error that came after the 200.
    pub error: Option<ApiError>,
    pub complete: bool,
}

/// Tokens, as billed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour, if the API says.
    pub cache_write_1h: Option<u64>,
    pub output: u64,
    /// The size of the prompt. The server's own tools make the bill a sum over several prompts.
    pub context: u64,
}

/// Watches a reply's bytes. It never fails: what it cannot read stays unknown.
pub struct Tap {
    decoder: Option<Decoder>,
    form: Form,
    /// How many more decoded bytes are read.
    room: usize,
    reply: Reply,
}

enum Form {
    Events(sse::Reader),
    Whole(Vec<u8>),
}

impl Tap {
    pub fn new(headers: &HeaderMap) -> Self {
        let kind = headers.get(CONTENT_TYPE).map(|kind| kind.as_bytes()).unwrap_or_default();
        let form = match kind.starts_with(sse::CONTENT_TYPE.as_bytes()) {
            true => Form::Events(sse::Reader::default()),
            false => Form::Whole(Vec::new()),
        };
        let decoder = Decoder::new(headers, READ_LIMIT).ok();
        Self { decoder, form, room: READ_LIMIT, reply: Reply::default() }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let decoded = self.decoder.as_mut().and_then(|decoder| decoder.push(chunk).ok());
        let Some(decoded) = decoded.filter(|decoded| decoded.len() <= self.room) else {
            self.decoder = None;
            return;
        };
        self.room -= decoded.len();
        match &mut self.form {
            Form::Events(reader) => reader.push(&decoded, |data| _ = self.reply.take_in(data)),
            Form::Whole(body) => body.extend_from_slice(&decoded),
        }
    }

    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    pub fn finish(mut self) -> Reply {
        if let Form::Whole(body) = &self.form {
            self.reply.take_in(body);
        }
        self.reply
    }
}

impl Reply {
    pub fn has_content(&self) -> bool {
        !(self.text.is_empty() && self.tool_ids.is_empty())
    }

    fn take_in(&mut self, data: &[u8]) -> Option<()> {
        let event = Object::parse(str::from_utf8(data).ok()?)?;
        match &*event.text("type")? {
            "content_block_delta" => {
                let delta = event.object("delta")?;
                if delta.text("type")? == "text_delta" {
                    self.text += &delta.text("text")?;
                }
            }
            "message_start" => self.take_message(&event.object("message")?),
            "content_block_start" => self.take_block(event.get("content_block")?)?,
            "message_delta" => {
                self.take_message(&event);
                self.take_message(&event.object("delta")?);
            }
            "message_stop" => self.complete = self.error.is_none(),
            "message" => {
                self.take_message(&event);
                self.complete = true;
            }
            "error" => self.error = Some(ApiError::parse(StatusCode::INTERNAL_SERVER_ERROR, data)),
            _ => {}
        }
        Some(())
    }

    fn take_message(&mut self, message: &Object) {
        if let Some(counts) = message.get("usage").and_then(|it| serde_json::from_str(it).ok()) {
            self.usage.get_or_insert_default().update(&counts);
        }
        if let Some(reason) = message.text("stop_reason") {
            self.stop_reason = Some(reason.into_owned());
        }
        for block in message.get("content").and_then(json::elements).unwrap_or_default() {
            self.take_block(block);
        }
    }

    fn take_block(&mut self, json: &str) -> Option<()> {
        let block = Object::parse(json)?;
        match &*block.text("type")? {
            "text" => self.text += &block.text("text")?,
            "tool_use" => {
                self.tool_ids.push(block.text("id")?.into_owned());
                self.tool_names.push(block.text("name")?.into_owned());
            }
            "compaction" => self.compaction = Some(json.to_owned()),
            _ => {}
        }
        Some(())
    }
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
}

#[derive(Deserialize)]
struct CacheCreation {
    ephemeral_1h_input_tokens: Option<u32>,
}

impl Usage {
    fn update(&mut self, counts: &Counts) {
        let before = *self;
        match counts.iterations.as_deref() {
            // A compaction is billed here, and reports zeros at the top.
            Some(iterations @ [_, ..]) => {
                *self = Self::default();
                for counts in iterations {
                    let mut one = Self::default();
                    one.update(counts);
                    self.input += one.input;
                    self.cache_read += one.cache_read;
                    self.cache_write += one.cache_write;
                    self.cache_write_1h = self
                        .cache_write_1h
                        .into_iter()
                        .chain(one.cache_write_1h)
                        .reduce(|a, b| a + b);
                    self.output += one.output;
                    self.context = self.context.max(one.context);
                }
            }
            _ => {
                let newest = |count: Option<u32>, old: u64| count.map_or(old, u64::from).max(old);
                self.input = newest(counts.input_tokens, self.input);
                self.cache_read = newest(counts.cache_read_input_tokens, self.cache_read);
                self.cache_write = newest(counts.cache_creation_input_tokens, self.cache_write);
                self.output = newest(counts.output_tokens, self.output);
                let hour =
                    counts.cache_creation.as_ref().and_then(|it| it.ephemeral_1h_input_tokens);
                self.cache_write_1h = hour.map(u64::from).or(self.cache_write_1h);
                self.context = self.input + self.cache_read + self.cache_write;
            }
        }
        if before.context > 0 {
            self.context = before.context;
        }
    }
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

/// Far above what 128k tokens of output take as events.
const READ_LIMIT: usize = 64 << 20;

#[cfg(test)]
mod tests {
    use std::io::Write;

    use http::HeaderValue;
    use http::header::CONTENT_ENCODING;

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
                let mut tap = Tap::new(&HeaderMap::from_iter([
                    (CONTENT_TYPE, HeaderValue::from_static("text/event-stream; charset=utf-8")),
                    (CONTENT_ENCODING, HeaderValue::from_static(encoding)),
                ]));
                body.chunks(size).for_each(|chunk| tap.push(chunk));
                let reply = tap.finish();
                assert_eq!((reply.text.as_str(), reply.complete), ("héllo\n世界", true));
            }
        }
    }

    #[test]
    fn a_sum_over_server_tool_calls_is_not_taken_for_the_context() {
        let mut reply = Reply::default();
        reply.take_in(br#"{"type":"message_start","message":{"usage":{"input_tokens":100}}}"#);
        reply.take_in(br#"{"type":"message_delta","delta":{},"usage":{"input_tokens":350}}"#);
        let usage = reply.usage.unwrap();
        assert_eq!((usage.context, usage.input), (100, 350));
    }
}
