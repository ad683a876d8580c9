//! Reading a reply's bytes while they are relayed, whether the reply is streamed or not.

use http::HeaderMap;
use wire::Payloads;
use wire::encoding::Decoder;

use crate::{Api, Reply};

/// Reads a copy of a reply's bytes into a [`Reply`]. A tap never fails: whatever it cannot read
/// stays unknown.
pub struct Tap {
    api: &'static dyn Api,
    decoder: Option<Decoder>,
    payloads: Payloads,
    /// How many more decoded bytes the tap will read before it gives up.
    room: usize,
    reply: Reply,
}

impl Tap {
    pub fn new(api: &'static dyn Api, headers: &HeaderMap) -> Self {
        let decoder = Decoder::new(headers, MAX_REPLY_BYTES).ok();
        Self {
            api,
            decoder,
            payloads: Payloads::default(),
            room: MAX_REPLY_BYTES,
            reply: Reply::default(),
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let decoded = self.decoder.as_mut().and_then(|decoder| decoder.push(chunk).ok());
        let Some(decoded) = decoded.filter(|decoded| decoded.len() <= self.room) else {
            self.decoder = None;
            return;
        };
        self.room -= decoded.len();
        self.payloads.push(&decoded, reader(self.api, &mut self.reply));
    }

    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    /// Whether the bytes so far show the reply to be a stream of events.
    pub fn is_stream(&self) -> bool {
        self.payloads.is_stream() == Some(true)
    }

    pub fn finish(mut self) -> Reply {
        self.payloads.finish(reader(self.api, &mut self.reply));
        self.reply
    }
}

/// Returns a callback that adds one event, given as its name and its data, to `reply`.
fn reader(api: &dyn Api, reply: &mut Reply) -> impl FnMut(&[u8], &[u8]) {
    move |name, data| match name {
        // An error is known by the event's name, since its data may be in any form.
        b"error" => reply.error = Some(api.read_error_event(data)),
        _ => api.read_event(data, reply),
    }
}

/// The tap stops reading at this size, which is far above what 128k tokens of output take as
/// events.
const MAX_REPLY_BYTES: usize = 64 << 20;
