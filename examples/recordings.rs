//! Checks the gateway's reader of replies against recorded exchanges with the real APIs.
//!
//! `cargo run --example recordings -- FILE` reads one JSON object a line, with `source`, `url`,
//! `status`, `headers` and `body`. Each reply is read with its Content-Type and without, whole and
//! in small chunks. The result must agree with a plain parse of the body, which shares no code with
//! the reader.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, ensure};
use conversation::{Api, Tap};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Exchange {
    source: String,
    url: String,
    status: u16,
    headers: BTreeMap<String, String>,
    body: String,
}

#[derive(Debug, Default, PartialEq)]
struct Reading {
    /// The billed tokens of the prompt and of the output.
    tokens: Option<(u64, u64)>,
    error: Option<String>,
}

fn main() -> Result<()> {
    let path = std::env::args().nth(1).context("name a file of recordings, or /dev/stdin")?;
    let (mut counts, mut mismatches) = (BTreeMap::<_, u32>::new(), 0);
    for (index, line) in BufReader::new(fs_err::File::open(&path)?).lines().enumerate() {
        let place = || format!("{path}, line {}: expected an exchange in plain JSON", index + 1);
        let exchange: Exchange =
            serde_json::from_str(&line.with_context(place)?).with_context(place)?;
        let recorded = exchange.recorded();
        let api = if exchange.is_messages() { "Messages" } else { "Responses" };
        *counts.entry((api, exchange.form(&recorded))).or_default() += 1;
        for (labelled, chunk) in [(true, usize::MAX), (true, 3), (false, usize::MAX), (false, 3)] {
            let read = exchange.read(labelled, chunk).with_context(place)?;
            if read != recorded {
                let header = if labelled { "with" } else { "without" };
                println!("{}, {header} Content-Type: {read:?}, not {recorded:?}", exchange.source);
                mismatches += 1;
                break;
            }
        }
    }
    for ((api, form), count) in &counts {
        println!("{count:5} {api}, {form}");
    }
    let total: u32 = counts.values().sum();
    ensure!(total > 0, "{path} has no exchanges");
    ensure!(mismatches == 0, "{mismatches} of {total} exchanges were read wrongly");
    println!("All {total} exchanges were read rightly.");
    Ok(())
}

impl Exchange {
    fn is_messages(&self) -> bool {
        self.url.contains("/messages")
    }

    fn form(&self, recorded: &Reading) -> &'static str {
        match (&recorded.error, recorded.tokens) {
            (Some(_), _) => "an error",
            (None, None) => "with no usage",
            _ if self.body.trim_start().starts_with('{') => "whole",
            _ => "streamed",
        }
    }

    /// What the gateway makes of the reply.
    fn read(&self, labelled: bool, chunk_bytes: usize) -> Result<Reading> {
        let api: &dyn Api = if self.is_messages() { &claude::Messages } else { &codex::Responses };
        if self.status != 200 {
            let error = api.read_error(StatusCode::from_u16(self.status)?, self.body.as_bytes());
            return Ok(Reading { tokens: None, error: Some(error.message) });
        }
        let mut headers = HeaderMap::new();
        if let Some(kind) = self.headers.get("content-type").filter(|_| labelled) {
            headers.insert(CONTENT_TYPE, kind.parse()?);
        }
        let mut tap = Tap::new(api, &headers);
        self.body.as_bytes().chunks(chunk_bytes).for_each(|chunk| tap.push(chunk));
        let reply = tap.finish();
        Ok(Reading {
            tokens: reply.usage.map(|it| (it.input + it.cache_read + it.cache_write, it.output)),
            error: reply.error.map(|error| error.message),
        })
    }

    /// What the recording says. The last event that has a count or an error gives it.
    fn recorded(&self) -> Reading {
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data:"));
        let events = [&*self.body].into_iter().chain(data).flat_map(serde_json::from_str::<Value>);
        let (mut usage, mut error) = (serde_json::Map::new(), None);
        for event in events {
            for holder in [&event, &event["message"], &event["response"]] {
                let counts = holder["usage"].as_object().into_iter().flatten();
                usage.extend(
                    counts.filter(|it| !it.1.is_null()).map(|(k, v)| (k.clone(), v.clone())),
                );
                error = holder["error"]["message"].as_str().map(str::to_owned).or(error);
            }
        }
        let usage = Value::Object(usage);
        let iterations = usage["iterations"].as_array().filter(|all| !all.is_empty());
        let billed = iterations.map_or(std::slice::from_ref(&usage), Vec::as_slice);
        let sum = |field: &str| billed.iter().filter_map(|it| it[field].as_u64()).sum::<u64>();
        let prompt = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        let tokens = (prompt.map(sum).iter().sum(), sum("output_tokens"));
        Reading { tokens: usage.get("input_tokens").map(|_| tokens), error }
    }
}
