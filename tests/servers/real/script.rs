//! A minimal client of either API, for the cases that no real client can be made to send.

use control::session::Conversation;
use serde_json::{Value, json};
use testkit::{Home, eventually};
use tokio::runtime::Runtime;

use crate::servers::real::server::MODEL;
use crate::servers::real::tap::Exchange;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Messages,
    Responses,
}

pub struct Client<'a> {
    pub model: &'static str,
    pub max_output: u64,
    home: &'a Home,
    api: Api,
    history: Vec<Value>,
    runtime: Runtime,
}

impl<'a> Client<'a> {
    pub fn new(home: &'a Home, api: Api) -> Self {
        let runtime = Runtime::new().unwrap();
        Self { model: MODEL, max_output: 32_000, home, api, history: Vec::new(), runtime }
    }

    /// Adds a prompt and an answer of about this many tokens, as if they had been exchanged.
    pub fn add_turn(&mut self, tokens: usize) {
        self.add("user", "Print the next part.");
        self.add("assistant", &filler(self.history.len(), tokens));
    }

    /// Sends a prompt of about this many tokens, which ends in `cue`. It must be answered.
    #[track_caller]
    pub fn ask(&mut self, tokens: usize, cue: &str) -> Exchange {
        self.add("user", &format!("{}{cue}", filler(self.history.len(), tokens)));
        self.send()
    }

    /// Sends a prompt, a tool call, and its result of about this many tokens. Only for Messages.
    #[track_caller]
    pub fn read_file(&mut self, tokens: usize) -> Exchange {
        let (id, text) =
            (format!("call{:05}", self.history.len()), filler(self.history.len(), tokens));
        self.add("user", "Read the next part.");
        let call = json!({ "type": "tool_use", "id": id, "name": "Read", "input": {} });
        let result = json!({ "type": "tool_result", "tool_use_id": id, "content": text });
        self.history.push(json!({ "role": "assistant", "content": [call] }));
        self.history.push(json!({ "role": "user", "content": [result] }));
        self.send()
    }

    #[track_caller]
    fn send(&mut self) -> Exchange {
        let schema = json!({ "type": "object", "properties": {} });
        let tools = json!([{ "name": "Read", "description": "Reads.", "input_schema": schema }]);
        let post = |path| testkit::net::http().post(format!("{}/v1/{path}", self.home.url()));
        let Self { model, max_output, history, .. } = &*self;
        let request = match self.api {
            Api::Messages => post("messages")
                .header("x-api-key", "made-up-key")
                .header("anthropic-version", "2023-06-01")
                .header("x-claude-code-session-id", SESSION)
                .json(&json!({ "model": model, "stream": true, "max_tokens": max_output, "tools": tools, "messages": history })),
            Api::Responses => post("responses")
                .header("thread-id", SESSION)
                .json(&json!({ "model": model, "stream": true, "max_output_tokens": max_output, "input": history })),
        };
        let exchange = self.runtime.block_on(async {
            let reply = request.send().await.unwrap();
            Exchange::new(reply.status().as_u16(), &reply.bytes().await.unwrap())
        });
        assert_eq!(exchange.error(), None);
        self.add("assistant", &exchange.text());
        exchange
    }

    pub fn session(&self) -> Conversation {
        self.home.client().get(&format!("/sessions/{SESSION}")).unwrap()
    }

    /// Waits until no summary is being written.
    pub fn settle(&self) {
        eventually("the summary's end", || {
            !self.session().summary.to_string().contains("summarising")
        });
    }

    fn add(&mut self, role: &str, text: &str) {
        let kind = match (self.api, role) {
            (Api::Messages, _) => "text",
            (Api::Responses, "user") => "input_text",
            (Api::Responses, _) => "output_text",
        };
        let mut message = json!({ "role": role, "content": [{ "type": kind, "text": text }] });
        if self.api == Api::Responses {
            message["type"] = "message".into();
        }
        self.history.push(message);
    }
}

/// Words of one token each. Each seed gives other ones, so that no cache has them.
pub fn filler(seed: usize, tokens: usize) -> String {
    const WORDS: [&str; 12] = [
        "the", "server", "reads", "a", "file", "and", "then", "test", "fails", "on", "each", "line",
    ];
    let mut random = fastrand::Rng::with_seed(seed as u64);
    (0..tokens).flat_map(|_| [random.choice(WORDS).unwrap(), " "]).collect()
}

const SESSION: &str = "0b9d7a52-6c1e-4f0a-9a55-3f1c2d4e5f60";
