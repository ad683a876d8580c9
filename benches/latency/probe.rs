//! A client that times requests, and the statistics of its samples.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use crate::conversation::Conversation;

/// One kept connection.
pub struct Probe(BufReader<TcpStream>);

impl Probe {
    pub fn to(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    /// Milliseconds from the first byte written to the first byte of the reply's body.
    pub fn time(&mut self, conversation: &Conversation, headers: &str, body: &[u8]) -> f64 {
        let mut first = None;
        let start = self
            .exchange(conversation, headers, body, |_| _ = first.get_or_insert_with(Instant::now));
        (first.unwrap() - start).as_secs_f64() * 1e3
    }

    /// Calls `on_chunk` as the reply arrives, and returns when the request began.
    pub fn exchange(
        &mut self,
        conversation: &Conversation,
        headers: &str,
        body: &[u8],
        mut on_chunk: impl FnMut(&[u8]),
    ) -> Instant {
        let head = format!(
            "POST /v1/messages?beta=true HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
             anthropic-version: 2023-06-01\r\nx-api-key: sk-made-up\r\nx-claude-code-session-id: {}\r\n\
             x-claude-code-request-class: main\r\nx-call: {}\r\n{headers}content-length: {}\r\n\r\n",
            conversation.session,
            conversation.next_call(),
            body.len()
        );
        let start = Instant::now();
        self.0
            .get_mut()
            .write_all(head.as_bytes())
            .and_then(|()| self.0.get_mut().write_all(body))
            .unwrap();
        let status = self.line();
        assert!(status.contains(" 200"), "{status}");
        while !self.line().is_empty() {}
        let mut reply = Vec::new();
        loop {
            let size = usize::from_str_radix(&self.line(), 16).unwrap();
            let mut chunk = vec![0; size + 2];
            self.0.read_exact(&mut chunk).unwrap();
            if size == 0 {
                assert!(String::from_utf8_lossy(&reply).contains("message_stop"));
                return start;
            }
            on_chunk(&chunk);
            reply.extend_from_slice(&chunk[..size]);
        }
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.0.read_line(&mut line).unwrap() > 0, "the connection closed");
        line.trim_end().to_owned()
    }
}

/// By the nearest rank.
pub fn percentile(samples: &[f64], rank: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * rank).div_ceil(100) - 1]
}
