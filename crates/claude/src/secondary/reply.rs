//! A secondary's reply on its way to the client.

use bytes::Bytes;
use client::overflow::{Broken, ReplyKey, ReplyReader};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use wire::sse;

use super::chat;
use super::native::Passage;
use super::output::Output;
use super::{Protocol, Sent, messages};

/// The client gets the form that it asked for, streamed or not, whichever the provider sends.
pub struct Translator {
    framing: Framing,
    source: Source,
    room: usize,
    writes_events: bool,
}

enum Framing {
    Events(sse::Reader),
    Whole(Vec<u8>),
}

enum Source {
    Native(Passage),
    Messages(messages::Reader, Output),
    Chat(chat::Reader, Output),
}

impl Translator {
    /// `headers` are the reply's. With no `sent`, the request went untranslated.
    pub fn new(sent: Option<Sent>, headers: &HeaderMap) -> Self {
        let kind = headers.get(CONTENT_TYPE).map(|kind| kind.as_bytes()).unwrap_or_default();
        let framing = match kind.starts_with(sse::CONTENT_TYPE.as_bytes()) {
            true => Framing::Events(sse::Reader::default()),
            false => Framing::Whole(Vec::new()),
        };
        let writes_events =
            sent.as_ref().map_or(matches!(framing, Framing::Events(_)), |sent| sent.streams);
        let source = match sent {
            None => Source::Native(Passage::default()),
            Some(sent) if sent.protocol == Protocol::Chat => {
                Source::Chat(Default::default(), Output::new(sent))
            }
            Some(sent) => Source::Messages(Default::default(), Output::new(sent)),
        };
        Self { framing, source, room: MAX_REPLY_BYTES, writes_events }
    }
}

impl ReplyReader for Translator {
    fn push(&mut self, chunk: &[u8]) -> Result<(), Broken> {
        self.room = self.room.checked_sub(chunk.len()).ok_or(Broken::Garbled)?;
        let mut outcome = Ok(());
        match &mut self.framing {
            Framing::Whole(body) => body.extend_from_slice(chunk),
            Framing::Events(reader) => reader.push(chunk, |data| {
                if outcome.is_ok() {
                    outcome = self.source.take(data);
                }
            }),
        }
        outcome
    }

    fn end(&mut self) -> Result<(), Broken> {
        let unfinished = match &self.framing {
            Framing::Whole(body) => self.source.take(body).map(|()| Broken::Garbled)?,
            // The last event may lack its blank line, or be only half there.
            Framing::Events(_) => match self.push(b"\n\n") {
                Err(said @ Broken::Said(_)) => return Err(said),
                _ => Broken::CutOff,
            },
        };
        match &mut self.source {
            // Not every server marks the end of the stream as well.
            Source::Messages(_, output) if output.has_stopped() => output.finish(),
            Source::Chat(reader, output) if output.has_stopped() => reader.finish(output),
            _ => {}
        }
        if self.is_finished() { Ok(()) } else { Err(unfinished) }
    }

    fn writes_events(&self) -> bool {
        self.writes_events
    }

    fn reads_events(&self) -> bool {
        matches!(self.framing, Framing::Events(_))
    }

    fn is_finished(&self) -> bool {
        self.source.is_finished()
    }

    fn take(&mut self) -> Bytes {
        std::mem::take(match &mut self.source {
            Source::Native(passage) => &mut passage.ready,
            Source::Messages(_, output) | Source::Chat(_, output) => &mut output.ready,
        })
        .into()
    }

    fn take_originals(&mut self) -> Vec<(ReplyKey, String)> {
        match &mut self.source {
            Source::Native(_) => Vec::new(),
            Source::Messages(_, output) | Source::Chat(_, output) => {
                std::mem::take(&mut output.originals)
            }
        }
    }
}

impl Source {
    fn take(&mut self, data: &[u8]) -> Result<(), Broken> {
        let data = String::from_utf8_lossy(data);
        match self {
            _ if self.is_finished() || data.is_empty() => Ok(()),
            Self::Native(passage) => passage.take(&data),
            Self::Messages(reader, output) => reader.take(&data, output),
            Self::Chat(reader, output) => reader.take(&data, output),
        }
    }

    fn is_finished(&self) -> bool {
        match self {
            Self::Native(passage) => passage.finished,
            Self::Messages(_, output) | Self::Chat(_, output) => output.finished,
        }
    }
}

/// Above what 128k tokens take, at a chunk each.
const MAX_REPLY_BYTES: usize = 128 << 20;
