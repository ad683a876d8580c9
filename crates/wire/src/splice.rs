//! Building a request out of slices of another.

use std::ops::Range;

use bytes::{Bytes, BytesMut};

use crate::{Pieces, Request, json};

/// A request's fields around a new list of messages, which starts empty.
pub struct Splice<'a> {
    request: &'a Request,
    messages: Vec<Part>,
    changes: Vec<(&'a str, Option<String>)>,
}

#[derive(Clone)]
enum Part {
    Kept(usize),
    New(Bytes),
}

impl<'a> Splice<'a> {
    pub fn new(request: &'a Request) -> Self {
        Self { request, messages: Vec::new(), changes: Vec::new() }
    }

    pub fn request(&self) -> &'a Request {
        self.request
    }

    /// Appends messages of the request as they are.
    pub fn keep(&mut self, indexes: Range<usize>) {
        self.messages.extend(indexes.map(Part::Kept));
    }

    pub fn push(&mut self, message: impl Into<Bytes>) {
        self.messages.push(Part::New(message.into()));
    }

    /// Puts a message before the request's own message `index`, if the list has that.
    pub fn insert_before(&mut self, index: usize, message: impl Into<Bytes>) {
        let is_it = |part: &Part| matches!(part, Part::Kept(kept) if *kept == index);
        if let Some(position) = self.messages.iter().position(is_it) {
            self.insert(position, message);
        }
    }

    pub fn insert(&mut self, position: usize, message: impl Into<Bytes>) {
        self.messages.insert(position, Part::New(message.into()));
    }

    pub fn message_count(&self) -> usize {
        self.messages.len()
    }

    /// The JSON of a message in the new list.
    pub fn message(&self, position: usize) -> Option<&str> {
        match &self.messages[position] {
            Part::Kept(index) => self.request.message(*index),
            Part::New(bytes) => str::from_utf8(bytes).ok(),
        }
    }

    pub fn replace(&mut self, position: usize, message: String) {
        self.messages[position] = Part::New(message.into());
    }

    /// Sets a top-level field to JSON text, or removes it.
    pub fn set(&mut self, name: &'a str, value: Option<String>) {
        self.changes.retain(|(key, _)| *key != name);
        self.changes.push((name, value));
    }

    pub fn finish(&self) -> Pieces {
        let Request { body, list, fields, .. } = self.request;
        let mut out = Writer::default();
        let mut separator = "{";
        let mut open = |out: &mut Writer, name: &str| {
            out.copy(std::mem::replace(&mut separator, ","));
            out.copy(json::quote(name) + ":");
        };
        for (name, span) in fields {
            if name == list {
                open(&mut out, name);
                self.write_messages(&mut out);
            } else if self.changes.iter().all(|(key, _)| key != name) {
                open(&mut out, name);
                body.slices(span.clone()).for_each(|piece| out.share(piece));
            }
        }
        for (name, value) in &self.changes {
            if let Some(value) = value {
                open(&mut out, name);
                out.copy(value);
            }
        }
        out.copy("}");
        out.pieces.push(out.small.freeze());
        Pieces(out.pieces)
    }

    fn write_messages(&self, out: &mut Writer) {
        let Request { body, messages: spans, .. } = self.request;
        let adjacent =
            |a: &Part, b: &Part| matches!((a, b), (Part::Kept(a), Part::Kept(b)) if a + 1 == *b);
        out.copy("[");
        for (position, run) in self.messages.chunk_by(adjacent).enumerate() {
            out.copy(if position == 0 { "" } else { "," });
            match &run[0] {
                Part::Kept(first) => {
                    let span = spans[*first].start..spans[first + run.len() - 1].end;
                    body.slices(span).for_each(|piece| out.share(piece));
                }
                Part::New(message) => out.share(message.clone()),
            }
        }
        out.copy("]");
    }
}

/// Gathers small pieces, each of which would otherwise cost a frame or a system call.
#[derive(Default)]
struct Writer {
    pieces: Vec<Bytes>,
    small: BytesMut,
}

impl Writer {
    fn copy(&mut self, piece: impl AsRef<[u8]>) {
        self.small.extend_from_slice(piece.as_ref());
    }

    fn share(&mut self, piece: Bytes) {
        if piece.len() < WORTH_SHARING {
            return self.copy(piece);
        }
        self.pieces.extend((!self.small.is_empty()).then(|| self.small.split().freeze()));
        self.pieces.push(piece);
    }
}

const WORTH_SHARING: usize = 8 << 10;
