//! An upstream that costs as little as it can: it reads a body, and streams a short reply.
//!
//! Headers of the benchmark's own tell it which tool call to make, and how many tokens a byte is.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// Both ends of a stream read the time from here.
pub static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
pub const STAMPED_EVENTS: usize = 500;

pub fn start() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || serve(&stream));
        }
    });
    address
}

fn serve(mut stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::with_capacity(1 << 16, stream);
    loop {
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let header = |name: &str| {
            let mut fields = head.iter().filter_map(|line| line.split_once(": "));
            fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
        };
        if head.first().is_some_and(|line| line.starts_with("GET ")) {
            stream.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")?;
            continue;
        }
        let size: u64 = header("content-length")
            .and_then(|it| it.parse().ok())
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut body = (&mut reader).take(size.saturating_sub(TAIL));
        while let count @ 1.. = body.fill_buf()?.len() {
            body.consume(count);
        }
        let mut tail = Vec::new();
        (&mut reader).take(size.min(TAIL)).read_to_end(&mut tail)?;

        let tokens = size / header("x-bytes-a-token").map_or(SPARSE, |it| it.parse().unwrap());
        if head[0].contains("/responses") {
            let call = header("x-call").unwrap_or("call_1");
            answer_codex(
                stream,
                tokens,
                call,
                memchr::memmem::find(&tail, b"</pauseless-summary-request>").is_some(),
            )?;
            continue;
        }
        let usage =
            json!({ "input_tokens": 1, "cache_read_input_tokens": tokens, "output_tokens": 1 });
        let message = json!({ "id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage });
        stream.write_all(
            &[HEAD, &*chunk(json!({ "type": "message_start", "message": message }))].concat(),
        )?;
        let (block, stop_reason) = match tail.windows(11).any(|it| it == b"\"summarize\"") {
            true => {
                std::thread::sleep(SUMMARY_TIME);
                (
                    json!({ "type": "compaction", "content": summary(), "signature": "c2ln" }),
                    "compaction",
                )
            }
            false => (
                json!({ "type": "tool_use", "id": header("x-call").unwrap_or("toolu_1"), "name": "Bash", "input": {} }),
                "tool_use",
            ),
        };
        stream.write_all(&chunk(
            json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        ))?;
        for _ in 0..header("x-stamps").map_or(0, |_| STAMPED_EVENTS) {
            std::thread::sleep(Duration::from_millis(1));
            let delta = json!({ "type": "text_delta", "text": format!("@{}@", EPOCH.elapsed().as_nanos()) });
            stream.write_all(&chunk(
                json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
            ))?;
        }
        let end = [
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": { "output_tokens": 3 } }),
            json!({ "type": "message_stop" }),
        ];
        stream.write_all(&[&end.map(chunk).concat()[..], b"0\r\n\r\n"].concat())?;
    }
}

fn answer_codex(
    mut stream: &TcpStream,
    tokens: u64,
    call: &str,
    is_summary: bool,
) -> io::Result<()> {
    stream.write_all(
        &[HEAD, &*chunk(json!({ "type": "response.created", "response": {} }))].concat(),
    )?;
    let item = if is_summary {
        std::thread::sleep(SUMMARY_TIME);
        json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": summary() }] })
    } else {
        json!({ "type": "custom_tool_call", "call_id": call, "name": "exec", "input": "" })
    };
    let usage = json!({ "input_tokens": tokens, "input_tokens_details": { "cached_tokens": tokens }, "output_tokens": 3 });
    let end = [
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "usage": usage } }),
    ];
    stream.write_all(&[&end.map(chunk).concat()[..], b"0\r\n\r\n"].concat())
}

fn summary() -> String {
    let tags = ["goal", "rules", "decisions", "state", "questions", "next"];
    let section = |(tag, n)| format!("<{tag}>{}</{tag}>\n", format!("summary{n}").repeat(666));
    tags.into_iter().zip(1..).map(section).collect()
}

fn chunk(event: Value) -> Vec<u8> {
    let event = wire::sse::event(&event);
    [format!("{:x}\r\n", event.len()).as_bytes(), &event, b"\r\n"].concat()
}

const HEAD: &[u8] =
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
/// A request for a summary says so within this many bytes of its end.
const TAIL: u64 = 8_192;
/// The bytes in a token unless a header says otherwise. The gateway still believes such a count, and a
/// history of 2 MB stays below its threshold.
const SPARSE: u64 = 20;
const SUMMARY_TIME: Duration = Duration::from_millis(300);
