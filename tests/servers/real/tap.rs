//! A relay between the gateway and a server, which records what each sent. It reads replies with none
//! of the gateway's code.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::Request;
use futures_util::TryStreamExt;
use serde_json::Value;
use tokio::runtime::Runtime;

pub struct Tap {
    pub url: String,
    exchanges: Arc<Mutex<Vec<Exchange>>>,
    _runtime: Runtime,
}

/// One POST, and as much of its reply as the gateway has read.
#[derive(Clone, Default)]
pub struct Exchange {
    pub request: Value,
    /// 0 until the reply begins.
    pub status: u16,
    reply: Vec<u8>,
}

impl Tap {
    pub fn to(server: SocketAddr) -> Self {
        let exchanges = Arc::<Mutex<Vec<Exchange>>>::default();
        let recorded = exchanges.clone();
        let relay = async move |request: Request| relay(server, request, recorded).await;
        let runtime = Runtime::new().unwrap();
        let address = runtime.block_on(testkit::net::serve(axum::Router::new().fallback(relay)));
        Self { url: format!("http://{address}"), exchanges, _runtime: runtime }
    }

    /// The requests for a model's reply, in the order of their arrival.
    pub fn exchanges(&self) -> Vec<Exchange> {
        let all = self.exchanges.lock().unwrap();
        all.iter().filter(|it| it.request["model"].is_string()).cloned().collect()
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.exchanges().iter().for_each(|exchange| eprintln!("{exchange:?}"));
        }
    }
}

async fn relay(
    server: SocketAddr,
    request: Request,
    exchanges: Arc<Mutex<Vec<Exchange>>>,
) -> http::Response<Body> {
    let (mut head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let request = serde_json::from_slice(&body).unwrap_or_default();
    let index = {
        let mut all = exchanges.lock().unwrap();
        all.push(Exchange { request, ..Exchange::default() });
        all.len() - 1
    };
    head.headers.remove(http::header::ACCEPT_ENCODING);
    let onward = testkit::net::http().request(head.method, format!("http://{server}{}", head.uri));
    let reply = onward.headers(head.headers).body(body).send().await.unwrap();
    exchanges.lock().unwrap()[index].status = reply.status().as_u16();
    let mut response = http::Response::new(Body::empty());
    (*response.status_mut(), *response.headers_mut()) = (reply.status(), reply.headers().clone());
    let record = move |chunk: &bytes::Bytes| exchanges.lock().unwrap()[index].reply.extend(chunk);
    response.map(|_| Body::from_stream(reply.bytes_stream().inspect_ok(record)))
}

impl Exchange {
    pub fn new(status: u16, reply: &[u8]) -> Self {
        Self { status, reply: reply.into(), ..Self::default() }
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.request.to_string().contains(text)
    }

    /// The gateway's request for a summary in text.
    pub fn asks_for_summary(&self) -> bool {
        self.mentions("</pauseless-summary-request>")
    }

    /// Its request for a signed one, which these servers do not know.
    pub fn asks_for_signature(&self) -> bool {
        !self.request["compaction"].is_null()
    }

    pub fn is_step(&self) -> bool {
        !self.asks_for_summary() && !self.asks_for_signature()
    }

    /// It has the scripted model's summary.
    pub fn holds_summary(&self) -> bool {
        self.mentions("Read all parts of the log.")
    }

    /// The server's complaint, whether it came as a status or as an event.
    pub fn error(&self) -> Option<String> {
        let is_error = |event: &Value| {
            ["/error", "/response/error", "/code"]
                .iter()
                .any(|at| event.pointer(at).is_some_and(|it| !it.is_null()))
        };
        match self.status {
            0 | 200 => self.events().find(is_error).map(|event| event.to_string()),
            _ => Some(String::from_utf8_lossy(&self.reply).into()),
        }
    }

    /// The text that the model wrote.
    pub fn text(&self) -> String {
        let piece = |event: Value| {
            event["delta"].as_str().or(event["delta"]["text"].as_str()).map(str::to_owned)
        };
        self.events().filter_map(piece).collect()
    }

    /// All tokens of the prompt, by the server's count.
    pub fn prompt(&self) -> u64 {
        self.count("/input_tokens") + self.count("/cache_read_input_tokens")
    }

    pub fn cached(&self) -> u64 {
        self.count("/cache_read_input_tokens") + self.count("/input_tokens_details/cached_tokens")
    }

    /// The last value of a field of the usage, in either API.
    fn count(&self, field: &str) -> u64 {
        let read = |event: Value| {
            let mut places = ["", "/message", "/response"].into_iter();
            places.find_map(|place| event.pointer(&format!("{place}/usage{field}"))?.as_u64())
        };
        self.events().filter_map(read).last().unwrap_or(0)
    }

    fn events(&self) -> impl Iterator<Item = Value> {
        let lines = self.reply.split(|byte| *byte == b'\n');
        lines.filter_map(|line| serde_json::from_slice(line.strip_prefix(b"data:")?).ok())
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match (self.asks_for_summary(), self.asks_for_signature()) {
            (true, _) => "summary",
            (_, true) => "signed summary",
            _ => "step",
        };
        let (status, prompt, cached) = (self.status, self.prompt(), self.cached());
        write!(f, "{kind}: {status}, {cached} of {prompt} cached, {:?}", self.error())
    }
}
