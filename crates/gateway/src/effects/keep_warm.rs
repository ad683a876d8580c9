//! Reading an idle conversation's cache, which renews it.

use std::ops::ControlFlow;
use std::sync::Arc;

use conversation::Reply;
use engine::machine::{WarmPlan, Warming};
use store::ledger::{Entry, Kind};

use super::own_request::OwnRequest;
use crate::state::{ClientRequest, Conversation, Core};

pub(super) async fn run(
    core: Arc<Core>,
    conversation: Arc<Conversation>,
    WarmPlan { request, view, omit_optional_fields }: WarmPlan<Arc<ClientRequest>>,
) {
    let viewed = request.in_view(&view, request.history.message_count());
    let mut warming = Warming::Failed;
    if let Some(outbound) = request.api().keep_warm_request(viewed, omit_optional_fields) {
        let entry = Entry { kind: Kind::KeepWarm, ..Entry::default() };
        let expects_reply = request.api().answers_keep_warm(&request.headers);
        let is_ignored = |reply: &Reply| !expects_reply && reply.output_bytes > 0;
        let until_ignored = |reply: &Reply| match is_ignored(reply) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        let mut own = OwnRequest::new(&core, &conversation, &request, entry);
        warming = match own.send(outbound, until_ignored).await {
            Ok(reply) if is_ignored(&reply) => Warming::Ignored,
            Ok(reply) => {
                reply.usage.map_or(Warming::Failed, |it| Warming::Served(request.usage(it)))
            }
            Err((rejection, _)) => Warming::Rejected(rejection),
        };
    }
    super::drive(&core, &conversation, |machine, cx| machine.handle_warming(warming, cx));
}
