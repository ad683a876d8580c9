//! What translating for a secondary adds to a request, and to each event of its reply.

use std::hint::black_box;
use std::time::{Duration, Instant};

use bytes::Bytes;
use client::overflow::ReplyReader;
use pauseless_claude::secondary::{Protocol, Recipient, Translated, Translator, translate};
use serde_json::{Value, json};
use wire::sse;

fn main() {
    println!("{:<34}{:>12}{:>12}{:>14}", "request", "Chat", "Messages", "a JSON tree");
    for (size, result_bytes) in
        [(100_000, 4_000), (2_000_000, 4_000), (2_000_000, 200), (20_000_000, 4_000)]
    {
        let body = request(size, result_bytes);
        let [chat, messages] = PROTOCOLS.map(|protocol| median(|| run(&body, protocol)));
        let tree = median(|| serde_json::from_slice::<Value>(&body).unwrap().to_string());
        let name = format!("{:.1} MB, results of {result_bytes} bytes", body.len() as f64 / 1e6);
        println!("{name:<34}{chat:>12.2?}{messages:>12.2?}{tree:>14.2?}");
    }

    let events = [
        json!({
            "id": "chatcmpl-0123456789abcdef", "object": "chat.completion.chunk", "model": "some/model",
            "choices": [{ "index": 0, "delta": { "content": " word\n" }, "finish_reason": null }],
        }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": " word\n" } }),
    ];
    let [chat, messages] = [0, 1].map(|which| {
        let (sent, event) =
            (run(&request(0, 0), PROTOCOLS[which]).sent, sse::event(&events[which]));
        let stream = || {
            let mut translator = Translator::new(Some(sent.clone()));
            for _ in 0..EVENTS {
                translator.push(&event).unwrap();
                assert!(!translator.take().is_empty());
            }
        };
        median(stream) / EVENTS
    });
    println!("{:<34}{chat:>12.2?}{messages:>12.2?}", "an event");
}

fn run(body: &Bytes, protocol: Protocol) -> Translated {
    let (quirks, originals) = (&Default::default(), &|_: &_| None);
    translate(
        body.clone(),
        Recipient { protocol, model: "some/model", window: u64::MAX, quirks, originals },
    )
    .unwrap()
}

/// A tool loop whose results are source code, with its quotes, tabs and line ends.
fn request(size: usize, result_bytes: usize) -> Bytes {
    let line = "   12\tlet name = format!(\"café {}\", count); // as planned\n";
    let (mut messages, mut bytes) = (vec![json!({ "role": "user", "content": "Build it." })], 0);
    while bytes < size {
        let id = format!("toolu_{bytes:024}");
        let turn = [
            json!({ "role": "assistant", "content": [
                { "type": "thinking", "thinking": "", "signature": "s".repeat(400) },
                { "type": "text", "text": "I will read the next file." },
                { "type": "tool_use", "id": id, "name": "Read", "input": { "file_path": "/src/lib.rs" } },
            ] }),
            json!({ "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": id, "content": line.repeat(result_bytes / line.len()) },
            ] }),
        ];
        bytes += json!(turn).to_string().len();
        messages.extend(turn);
    }
    let tools = json!([{ "name": "Read", "description": "Reads a file", "input_schema": { "type": "object" } }]);
    json!({ "model": "claude-opus-5-6", "stream": true, "tools": tools, "messages": messages })
        .to_string()
        .into()
}

fn median<T>(mut work: impl FnMut() -> T) -> Duration {
    let mut times = [(); 31].map(|()| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    });
    times.sort();
    times[times.len() / 2]
}

const PROTOCOLS: [Protocol; 2] = [Protocol::Chat, Protocol::Messages];
const EVENTS: u32 = 1_000;
