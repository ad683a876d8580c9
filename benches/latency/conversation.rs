//! A growing session, shaped as the real client sends it: messages first, a cache marker that moves
//! to the newest message, and an attribution line that differs in every request.

use std::fmt::Write;

use serde_json::{Value, json};

/// A session of either client.
pub trait Session {
    fn of_size(size: usize) -> Self;

    /// Adds a tool call, and a result of so many lines.
    fn extend(&mut self, lines: usize);

    fn body(&self) -> Vec<u8>;

    /// The client's own headers, and the one that tells the upstream which call to make.
    fn headers(&self) -> String;
}

pub struct Conversation {
    pub session: String,
    rng: fastrand::Rng,
    /// The JSON of every message but the last, each with a comma after it.
    settled: String,
    last: Value,
    turns: usize,
    /// The fields after the attribution line.
    rest: String,
}

impl Session for Conversation {
    fn of_size(size: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(size as u64);
        let tool = |(number, name)| {
            let description = prose(&mut fastrand::Rng::with_seed(number), 400);
            json!({ "name": name, "description": description, "input_schema": { "type": "object" } })
        };
        let tools: Vec<_> = (0..).zip(WORDS).map(tool).collect();
        let system = json!({ "type": "text", "text": prose(&mut rng, 1_000), "cache_control": { "type": "ephemeral" } });
        let rest =
            format!(r#"{system}],"tools":{},"max_tokens":4096,"stream":true}}"#, json!(tools));
        let last =
            json!({ "role": "user", "content": [{ "type": "text", "text": prose(&mut rng, 40) }] });
        let session = format!("bench-{}", fastrand::u64(..));
        let mut conversation = Self { session, rng, settled: String::new(), last, turns: 0, rest };
        conversation.grow_to(size);
        conversation
    }

    fn headers(&self) -> String {
        format!(
            "anthropic-version: 2023-06-01\r\nx-api-key: sk-made-up\r\nx-claude-code-session-id: {}\r\n\
             x-claude-code-request-class: main\r\nx-call: {}\r\n",
            self.session,
            self.next_call()
        )
    }

    fn extend(&mut self, lines: usize) {
        let id = self.next_call();
        self.turns += 1;
        let input = json!({ "command": format!("cat src/{}.rs", prose(&mut self.rng, 1)) });
        let reply = json!({ "role": "assistant", "content": [
            { "type": "thinking", "thinking": "", "signature": "c2ln".repeat(40) },
            { "type": "text", "text": prose(&mut self.rng, 12) },
            { "type": "tool_use", "id": id, "name": "Bash", "input": input },
        ]});
        let output = listing(&mut self.rng, lines);
        let result = json!({ "tool_use_id": id, "type": "tool_result", "content": output });
        let previous =
            std::mem::replace(&mut self.last, json!({ "role": "user", "content": [result] }));
        write!(self.settled, "{previous},{reply},").unwrap();
    }

    fn body(&self) -> Vec<u8> {
        let mut last = self.last.clone();
        last["content"][0]["cache_control"] = json!({ "type": "ephemeral" });
        let Self { settled, turns, rest, .. } = self;
        let attribution = json!({ "type": "text", "text": format!("x-anthropic-billing-header: cch={turns:x};") });
        format!(
            r#"{{"model":"{MODEL}","messages":[{settled}{last}],"system":[{attribution},{rest}"#
        )
        .into_bytes()
    }
}

impl Conversation {
    pub fn grow_to(&mut self, size: usize) {
        while self.settled.len() + self.rest.len() < size {
            let lines = self.rng.usize(5..120);
            self.extend(lines);
        }
    }

    /// The id of the tool call that the next reply makes.
    fn next_call(&self) -> String {
        format!("toolu_{}_{:06}", self.session, self.turns + 1)
    }
}

pub fn listing(rng: &mut fastrand::Rng, lines: usize) -> String {
    let line =
        |number| format!("{number:>6}\tlet {} = \"{}\"; // → ok\n", prose(rng, 1), prose(rng, 5));
    (1..=lines).map(line).collect()
}

pub fn prose(rng: &mut fastrand::Rng, words: usize) -> String {
    (0..words).map(|_| WORDS[rng.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ")
}

pub const MODEL: &str = "claude-opus-5-6";
const WORDS: [&str; 16] = [
    "anchor", "batch", "column", "draft", "epoch", "filter", "graph", "header", "inlet", "joint",
    "kernel", "lease", "mirror", "node", "orbit", "pivot",
];
