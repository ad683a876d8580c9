use std::sync::Arc;
use std::time::Duration;

use pauseless_sim::{Config, Record, Sim};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

pub const COMPACT: &str = "compact-2026-09-04";
pub const BINDING: &str = "thinking-binding-controls-2026-08-01";
pub const OAUTH: &str = "oauth-2025-04-20";
pub const MINUTE: Duration = Duration::from_secs(60);

/// A simulator on a frozen clock, and the headers to call it with.
pub struct Api {
    pub sim: Sim,
    pub betas: Vec<&'static str>,
    pub credential: (&'static str, &'static str),
    pub http: reqwest::Client,
}

pub struct Answer {
    pub headers: HeaderMap,
    pub body: Value,
    pub record: Arc<Record>,
}

impl Api {
    pub fn new(betas: &[&'static str]) -> Self {
        let sim = Sim::start(Config::default()).unwrap();
        sim.clock().freeze();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { sim, betas: betas.to_vec(), credential: ("x-api-key", "key"), http }
    }

    pub fn subscribe(&mut self) {
        self.credential = ("authorization", "Bearer token");
        self.betas.push(OAUTH);
    }

    pub fn request(&self, path: &str) -> reqwest::RequestBuilder {
        self.http
            .post(format!("{}{path}", self.sim.url()))
            .header(self.credential.0, self.credential.1)
            .header("anthropic-version", "2023-06-01")
            .header("anthropic-beta", self.betas.join(","))
    }

    pub async fn send(&self, request: reqwest::RequestBuilder) -> Answer {
        self.read(request.send().await.unwrap()).await
    }

    /// The body of a streamed answer is that of its last event.
    pub async fn read(&self, response: reqwest::Response) -> Answer {
        let (status, headers) = (response.status(), response.headers().clone());
        let id =
            ["request-id", "x-request-id", "x-sim-record"].iter().find_map(|it| headers.get(*it));
        let record = self.sim.record(id.unwrap().to_str().unwrap()).unwrap();
        let text = response.text().await.unwrap();
        let last_event = text.rsplit_once("\ndata: ").map(|(_, data)| data);
        assert_eq!(status, if last_event.is_some() { 200 } else { record.status });
        Answer { headers, record, body: serde_json::from_str(last_event.unwrap_or(&text)).unwrap() }
    }

    pub async fn post(&self, body: &Value) -> Answer {
        self.send(self.request("/v1/messages").json(body)).await
    }

    pub async fn ok(&self, body: &Value) -> Answer {
        let answer = self.post(body).await;
        assert_eq!(answer.record.error, None);
        answer
    }

    /// `expected` is part of the message, or the error code.
    pub async fn refuses(&self, body: &Value, expected: &str) {
        self.post(body).await.is_error(400, expected);
    }

    /// Sends `body`, then appends the reply and a new prompt to it.
    pub async fn converse(&self, body: &mut Value, next_prompt: &str) {
        let reply = self.ok(body).await.message();
        messages(body).extend([reply, user(next_prompt)]);
    }
}

impl Answer {
    pub fn message(&self) -> Value {
        assistant(self.body["content"].clone())
    }

    #[track_caller]
    pub fn is_error(&self, status: u16, expected: &str) {
        let error = &self.body["error"];
        let said = error["message"].as_str().is_some_and(|message| message.contains(expected));
        let matches = said || error["details"]["error_code"] == expected;
        assert!(self.record.status == status && matches, "wanted {expected}, got {}", self.body);
    }
}

pub fn body(messages: impl Into<Value>) -> Value {
    json!({
        "model": "claude-opus-5-6",
        "max_tokens": 8000,
        "thinking": {"type": "adaptive"},
        "system": "Be brief.",
        "tools": [tool("Bash"), with(&tool("WebFetch"), json!({"defer_loading": true}))],
        "messages": messages.into(),
    })
}

pub fn hello() -> Value {
    body([user("hello")])
}

/// A copy of `base` with these fields set.
pub fn with(base: &Value, fields: Value) -> Value {
    let mut copy = base.clone();
    copy.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    copy
}

/// A copy of `base` after `change`.
pub fn edited(base: &Value, change: impl FnOnce(&mut Value)) -> Value {
    let mut copy = base.clone();
    change(&mut copy);
    copy
}

pub fn messages(body: &mut Value) -> &mut Vec<Value> {
    body["messages"].as_array_mut().unwrap()
}

pub fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

pub fn assistant(content: impl Into<Value>) -> Value {
    json!({"role": "assistant", "content": content.into()})
}

pub fn system(content: impl Into<Value>) -> Value {
    json!({"role": "system", "content": content.into()})
}

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub fn marked(block: Value, ttl: &str) -> Value {
    with(&block, json!({"cache_control": {"type": "ephemeral", "ttl": ttl}}))
}

pub fn tool(name: &str) -> Value {
    json!({"name": name, "input_schema": {"type": "object"}})
}

pub fn call(id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "Bash", "input": {}})
}

pub fn result(id: &str) -> Value {
    json!({"type": "tool_result", "tool_use_id": id, "content": "ok"})
}

pub fn image() -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}})
}

/// A conversation in which ToolSearch has loaded `name`.
pub fn loading(name: &str) -> Value {
    let content = json!({"content": [{"type": "tool_reference", "tool_name": name}]});
    body([user("find it"), assistant([call("a")]), user([with(&result("a"), content)])])
}
