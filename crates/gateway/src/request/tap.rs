//! Relaying a reply as it arrives, and reading a copy of it for the state machine.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use bytes::Bytes;
use conversation::Tap;
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http_body::{Frame, SizeHint};

use super::context::RequestContext;
use crate::net::Response;

/// Wraps the response's body so that it passes through a tap on its way to the client.
pub(super) fn attach(context: RequestContext, response: Response) -> Response {
    let tap = Tap::new(context.request.api(), response.headers());
    let format = [CONTENT_TYPE, CONTENT_ENCODING].map(|name| response.headers().get(name).cloned());
    let mut reader = Some(Reader { context, tap, format, has_usage: false, rejected_tokens: 0 });
    guard(&mut reader, |mut reader| {
        reader.context.on_accepted(response.headers());
        Some(reader)
    });
    response.map(|body| Body::new(TappedBody { body, reader, unread: None, flushed: false }))
}

struct Reader {
    context: RequestContext,
    tap: Tap,
    /// The reply's `Content-Type` and `Content-Encoding`, which the user is shown if the reply
    /// cannot be read.
    format: [Option<HeaderValue>; 2],
    has_usage: bool,
    /// The last prompt size that the reply reported and the state machine found implausible. It is
    /// kept so that the same size is not offered again.
    rejected_tokens: u64,
}

impl Reader {
    /// Reads one chunk. Returns `None` once the reply is complete.
    fn read(mut self, chunk: &[u8]) -> Option<Self> {
        self.tap.push(chunk);
        let tokens = self.tap.reply().usage.map_or(0, |usage| usage.context);
        if !self.has_usage && tokens != self.rejected_tokens {
            self.has_usage = self.context.on_usage(tokens);
            self.rejected_tokens = tokens;
        }
        if self.tap.reply().complete { self.finish(true) } else { Some(self) }
    }

    /// Ends the request. `is_whole` is false if the client has hung up, or the connection has
    /// broken.
    fn finish(mut self, is_whole: bool) -> Option<Self> {
        let reply = self.tap.finish();
        if is_whole && !reply.is_readable() {
            let claims = self.format.iter().flatten().filter_map(|value| value.to_str().ok());
            self.context.on_unreadable(claims.collect());
        } else if reply.is_readable() {
            self.context.on_readable(&reply);
        }
        // A reply that is not streamed reports its size only here, at its end.
        let tokens = reply.usage.map_or(0, |usage| usage.context);
        let was_served = reply.complete || (is_whole && reply.has_output && reply.error.is_none());
        // A relay may open with a placeholder, and give the true counts only at the end.
        let billed = reply.usage.map_or(0, |it| it.input + it.cache_read + it.cache_write);
        let is_counted =
            self.has_usage || [tokens, billed].into_iter().any(|it| self.context.on_usage(it));
        if !is_counted && was_served {
            self.context.on_uncounted(tokens);
        }
        if let Some(line) = &reply.log_line {
            tracing::debug!("{}", line.escape_debug());
        }
        self.context.finish(reply);
        None
    }
}

/// Runs one step of the reader. A panic in `step` ends the reading, and the reply still goes on to
/// the client.
fn guard(reader: &mut Option<Reader>, step: impl FnOnce(Reader) -> Option<Reader>) {
    if let Some(taken) = reader.take() {
        *reader = catch_unwind(AssertUnwindSafe(|| step(taken))).unwrap_or_default();
    }
}

/// Yields the upstream's frames as they come. Each frame is read only after it has been sent, so
/// that reading adds no latency.
struct TappedBody {
    body: Body,
    reader: Option<Reader>,
    unread: Option<Bytes>,
    /// The connection has had its chance to send `unread`.
    flushed: bool,
}

impl TappedBody {
    fn catch_up(&mut self) {
        if let Some(chunk) = self.unread.take() {
            guard(&mut self.reader, |reader| reader.read(&chunk));
        }
    }
}

impl Drop for TappedBody {
    fn drop(&mut self) {
        self.catch_up();
        let is_whole = http_body::Body::is_end_stream(&self.body);
        guard(&mut self.reader, |reader| reader.finish(is_whole));
    }
}

impl http_body::Body for TappedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        // hyper flushes its buffer only when the body is pending, so the body yields once before it
        // reads the last frame.
        if self.unread.is_some() && !std::mem::replace(&mut self.flushed, true) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.catch_up();
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if let Some(Ok(frame)) = &frame {
            self.unread = frame.data_ref().cloned();
            self.flushed = false;
        } else {
            let is_whole = frame.is_none();
            guard(&mut self.reader, |reader| reader.finish(is_whole));
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
