//! Relaying a reply as it arrives, and reading it from the side.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use bytes::Bytes;
use conversation::{Reply, Tap};
use http_body::{Frame, SizeHint};

use super::context::RequestContext;
use crate::net::Response;

/// The response, with its body passing through a tap on its way to the client.
pub(super) fn attach(context: RequestContext, response: Response) -> Response {
    let tap = Tap::new(context.request.dialect(), response.headers());
    let mut reader = Some(Reader { context, tap, has_usage: false });
    guard(&mut reader, |mut reader| {
        reader.context.on_accepted(response.headers());
        Some(reader)
    });
    response.map(|body| Body::new(TappedBody { body, reader, unread: None, flushed: false }))
}

struct Reader {
    context: RequestContext,
    tap: Tap,
    has_usage: bool,
}

impl Reader {
    /// Returns `None` once the reply is whole.
    fn read(mut self, chunk: &[u8]) -> Option<Self> {
        self.tap.push(chunk);
        if !self.has_usage {
            self.has_usage = report_usage(&self.context, self.tap.reply());
        }
        if self.tap.reply().complete { self.finish() } else { Some(self) }
    }

    fn finish(mut self) -> Option<Self> {
        let reply = self.tap.finish();
        // A reply that is not streamed begins and ends at once.
        if !self.has_usage {
            report_usage(&self.context, &reply);
        }
        if let Some(reasons) = &reply.transformations {
            tracing::debug!("{} {}", conversation::TRANSFORMED, reasons.join(" ").escape_debug());
        }
        self.context.finish(reply);
        None
    }
}

/// Returns false while the reply has no usage.
fn report_usage(context: &RequestContext, reply: &Reply) -> bool {
    let tokens = reply.usage.map_or(0, |usage| usage.context);
    if tokens > 0 {
        context.on_usage(tokens);
    }
    tokens > 0
}

/// A panic in `step` ends the reading, and the reply goes on to the client.
fn guard(reader: &mut Option<Reader>, step: impl FnOnce(Reader) -> Option<Reader>) {
    if let Some(taken) = reader.take() {
        *reader = catch_unwind(AssertUnwindSafe(|| step(taken))).unwrap_or_default();
    }
}

/// Yields the upstream's frames as they come, and reads each only after it has left.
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
        guard(&mut self.reader, Reader::finish);
    }
}

impl http_body::Body for TappedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        // A connection writes what it has gathered only when its body has nothing more.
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
            guard(&mut self.reader, Reader::finish);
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
