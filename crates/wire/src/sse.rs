//! Server-sent events, pushed in as they arrive. The readers in libraries pull from a stream, which
//! would put them between the upstream and the client.

use bytes::Bytes;
use serde_json::Value;

/// Finds the name and the data of each event.
#[derive(Default)]
pub struct Reader {
    line: Vec<u8>,
    name: Vec<u8>,
    data: Vec<u8>,
}

impl Reader {
    /// Calls `on_data` for each event that this chunk completes.
    pub fn push(&mut self, chunk: &[u8], mut on_data: impl FnMut(&[u8])) {
        self.push_named(chunk, |_, data| on_data(data));
    }

    /// The same, with the event's name, which is empty if it has none.
    pub(crate) fn push_named(&mut self, chunk: &[u8], mut on_event: impl FnMut(&[u8], &[u8])) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            self.line.extend_from_slice(&chunk[start..end]);
            start = end + 1;
            let line = self.line.trim_ascii();
            if let Some(data) = line.strip_prefix(b"data:") {
                self.data.extend_from_slice(data);
                self.data.push(b'\n');
            } else if let Some(name) = line.strip_prefix(b"event:") {
                name.trim_ascii().clone_into(&mut self.name);
            } else if line.is_empty() {
                if !self.data.is_empty() {
                    on_event(&self.name, self.data.trim_ascii());
                }
                self.name.clear();
                self.data.clear();
            }
            self.line.clear();
        }
        self.line.extend_from_slice(&chunk[start..]);
    }
}

/// One event, named by its `type`.
pub fn event(data: &Value) -> Bytes {
    format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap_or("message")).into()
}

/// How often a stream with nothing to say gets a ping, so that its client keeps waiting.
pub const PING_INTERVAL: std::time::Duration = std::time::Duration::from_secs(5);
pub const CONTENT_TYPE: &str = "text/event-stream";
