//! A secondary's reply on its way to the client.

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use wire::sse;

use super::chat;
use super::native::Passage;
use super::output::Output;
use super::{Protocol, Sent, Thought, failure, messages};

/// Takes the provider's bytes with [`push`](Self::push) and [`end`](Self::end), and gives the
/// client's with [`take`](Self::take). The client gets the form that it asked for, streamed or
/// not, whichever the provider sends.
pub struct Translator {
    framing: Framing,
    source: Source,
    room: usize,
}

/// Why a reply is not whole.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Broken {
    #[error("broke off its reply")]
    CutOff,
    #[error("sent a reply that cannot be read; check `overflow.url` and `overflow.api`")]
    Garbled,
    #[error("broke off its reply with an error ({0})")]
    Said(String),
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
        let source = match sent {
            None => Source::Native(Passage::default()),
            Some(sent) if sent.protocol == Protocol::Chat => {
                Source::Chat(Default::default(), Output::new(sent))
            }
            Some(sent) => Source::Messages(Default::default(), Output::new(sent)),
        };
        Self { framing, source, room: MAX_REPLY_BYTES }
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<(), Broken> {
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

    /// The provider has no more to send.
    pub fn end(&mut self) -> Result<(), Broken> {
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
            Source::Messages(_, output) | Source::Chat(_, output) if output.has_stopped() => {
                output.finish()
            }
            _ => {}
        }
        if self.is_finished() { Ok(()) } else { Err(unfinished) }
    }

    pub fn reads_events(&self) -> bool {
        matches!(self.framing, Framing::Events(_))
    }

    pub fn is_finished(&self) -> bool {
        self.source.is_finished()
    }

    pub fn take(&mut self) -> Bytes {
        std::mem::take(match &mut self.source {
            Source::Native(passage) => &mut passage.ready,
            Source::Messages(_, output) | Source::Chat(_, output) => &mut output.ready,
        })
        .into()
    }

    /// Present once the reply is finished, if the model reasoned.
    pub fn take_thought(&mut self) -> Option<Thought> {
        match &mut self.source {
            Source::Native(_) => None,
            Source::Messages(_, output) | Source::Chat(_, output) => output.thought.take(),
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

impl Broken {
    pub(crate) fn said(data: &str) -> Self {
        Self::Said(failure::describe(data.as_bytes()))
    }
}

/// Above what 128k tokens take, at a chunk each.
const MAX_REPLY_BYTES: usize = 128 << 20;
