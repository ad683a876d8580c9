//! Sending only the newest messages of a rejected request, to see whether its size was the cause.

use std::ops::ControlFlow;
use std::sync::Arc;

use conversation::view::{CarryLimits, Layout, Summary, ViewedRequest};
use conversation::{Cause, Reply};
use engine::request::Rejection;
use host::blocking;
use store::ledger::{Entry, Kind};

use super::own_request::OwnRequest;
use crate::state::{ClientRequest, Conversation, Core};

/// Succeeds if the upstream takes the request with only its messages from `cut` on.
pub async fn run(
    core: &Core,
    conversation: &Conversation,
    request: &Arc<ClientRequest>,
    cut: usize,
) -> Result<(), Rejection> {
    let source = request.clone();
    let outbound = blocking(move || {
        let ClientRequest { dialect, headers, history, .. } = &*source;
        // The probe has the shape of a swap, with next to nothing in place of the earlier messages.
        let summary = Summary::new(LEFT_OUT, None);
        let inserted = dialect.inserted_messages(history, cut, &summary, false, &CARRY.into());
        let count = history.message_count();
        let layout = Layout { cut, start_index: count, drop_thinking: true };
        dialect.api().probe_request(ViewedRequest {
            headers,
            history,
            inserted: &inserted,
            layout,
            count,
        })
    });
    let entry = Entry { kind: Kind::Summary, is_failed: true, ..Entry::default() };
    let until_begun = |reply: &Reply| match reply.has_output {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let mut own = OwnRequest::new(core, conversation, request, entry);
    let reply = own.send(outbound.await, until_begun).await.map_err(|(rejection, _)| rejection)?;
    let broke_off = Rejection::transient(502, Cause::Service, None);
    (reply.has_output || reply.complete).then_some(()).ok_or(broke_off)
}

const LEFT_OUT: &str = "The earlier messages are left out of this request.";
const CARRY: CarryLimits = CarryLimits { verbatim: 0, window: 2_000 };
