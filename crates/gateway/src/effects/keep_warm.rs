//! Reading an idle conversation's cache, which renews it.

use std::sync::Arc;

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
    if let Some(outbound) = request.dialect().keep_warm_request(viewed, omit_optional_fields) {
        let entry = Entry { kind: Kind::KeepWarm, ..Entry::default() };
        let own = OwnRequest::new(&core, &conversation, &request, entry);
        warming = match own.send(outbound, || {}).await.map(|reply| reply.usage) {
            Ok(Some(usage)) => Warming::Served(request.usage(usage)),
            Ok(None) => Warming::Failed,
            Err(rejection) => Warming::Rejected(rejection),
        };
    }
    super::drive(&core, &conversation, |machine, cx| machine.handle_warming(warming, cx));
}
