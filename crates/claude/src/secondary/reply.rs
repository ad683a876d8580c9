//! A secondary's reply on its way to the client.

use bytes::Bytes;
use client::overflow::{Broken, ReplyKey, ReplyReader};
use wire::Payloads;

use super::chat;
use super::native::Passage;
use super::output::Output;
use super::{Protocol, Sent, failure, messages};

/// The client gets the form that it asked for, streamed or not, whichever the provider sends.
pub struct Translator {
    payloads: Payloads,
    source: Source,
    room: usize,
    /// Whether the client has asked for a stream. `None` if the reply passes in the form that it has.
    streams: Option<bool>,
}

enum Source {
    Native(Passage),
    Messages(messages::Reader, Output),
    Chat(chat::Reader, Output),
}

impl Translator {
    /// With no `sent`, the request went untranslated.
    pub fn new(sent: Option<Sent>) -> Self {
        let streams = sent.as_ref().map(|sent| sent.streams);
        let source = match sent {
            None => Source::Native(Passage::default()),
            Some(sent) if sent.protocol == Protocol::Chat => {
                Source::Chat(Default::default(), Output::new(sent))
            }
            Some(sent) => Source::Messages(Default::default(), Output::new(sent)),
        };
        Self { payloads: Payloads::default(), source, room: MAX_REPLY_BYTES, streams }
    }
}

impl ReplyReader for Translator {
    fn push(&mut self, chunk: &[u8]) -> Result<(), Broken> {
        self.room = self.room.checked_sub(chunk.len()).ok_or(Broken::Garbled)?;
        let mut outcome = Ok(());
        self.payloads.push(chunk, self.source.reader(&mut outcome));
        outcome
    }

    fn end(&mut self) -> Result<(), Broken> {
        let mut outcome = Ok(());
        self.payloads.finish(self.source.reader(&mut outcome));
        let unfinished = match (outcome, self.payloads.is_stream()) {
            (Err(said @ Broken::Said(..)), _) => return Err(said),
            (outcome, Some(false)) => outcome.map(|()| Broken::Garbled)?,
            // The last event may be only half there.
            _ => Broken::CutOff,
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
        self.streams.or(self.payloads.is_stream()) == Some(true)
    }

    fn reads_events(&self) -> Option<bool> {
        self.payloads.is_stream()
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
    /// Takes each payload, until one fails.
    fn reader(&mut self, outcome: &mut Result<(), Broken>) -> impl FnMut(&[u8], &[u8]) {
        move |name, data| match name {
            _ if outcome.is_err() => {}
            b"error" => *outcome = Err(failure::said(&String::from_utf8_lossy(data))),
            _ => *outcome = self.take(data),
        }
    }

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
