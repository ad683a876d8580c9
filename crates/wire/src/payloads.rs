//! The JSON texts of a reply: one for each event of a stream, or one for the whole body.
//!
//! The first byte tells which it is. `Content-Type` does not: ChatGPT's backend sends none.

use crate::sse;

#[derive(Default)]
pub struct Payloads(Framing);

#[derive(Default)]
enum Framing {
    /// Nothing but white space has come.
    #[default]
    Unknown,
    Events(sse::Reader),
    Whole(Vec<u8>),
}

impl Payloads {
    /// Calls `on_payload` with the name and the data of each event that this chunk completes.
    pub fn push(&mut self, mut chunk: &[u8], on_payload: impl FnMut(&[u8], &[u8])) {
        if let Framing::Unknown = self.0 {
            let is_filler =
                |byte: &u8| byte.is_ascii_whitespace() || BYTE_ORDER_MARK.contains(byte);
            let Some(first) = chunk.iter().position(|byte| !is_filler(byte)) else { return };
            chunk = &chunk[first..];
            // A stream starts with the name of a field, or with a comment.
            self.0 = match chunk[0] {
                b'a'..=b'z' | b':' => Framing::Events(sse::Reader::default()),
                _ => Framing::Whole(Vec::new()),
            };
        }
        match &mut self.0 {
            Framing::Unknown => {}
            Framing::Events(reader) => reader.push_named(chunk, on_payload),
            Framing::Whole(body) => body.extend_from_slice(chunk),
        }
    }

    /// Calls `on_payload` for what only the reply's end completes: a whole body, which has no name,
    /// or a last event that lacks its blank line.
    pub fn finish(&mut self, mut on_payload: impl FnMut(&[u8], &[u8])) {
        match &mut self.0 {
            Framing::Unknown => {}
            Framing::Events(reader) => reader.push_named(b"\n\n", on_payload),
            Framing::Whole(body) => on_payload(b"", &std::mem::take(body)),
        }
    }

    /// `None` until the first byte has come.
    pub fn is_stream(&self) -> Option<bool> {
        match self.0 {
            Framing::Unknown => None,
            Framing::Events(_) => Some(true),
            Framing::Whole(_) => Some(false),
        }
    }
}

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
