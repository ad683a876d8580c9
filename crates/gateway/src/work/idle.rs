//! Idle conversations: keeping their cache warm, and holding a summary for a late return.

use std::sync::Arc;

use engine::policy::{Action, IdleInputs, SkipReason, Warming};
use jiff::Timestamp;
use store::ledger::{Entry, Kind};

use crate::Gateway;
use crate::state::{Answered, Conversation};

impl Gateway {
    /// Starts the idle work that is due. Returns when to look again.
    pub(super) fn tend_idle(
        self: &Arc<Self>,
        conversation: &Arc<Conversation>,
    ) -> Option<Timestamp> {
        let state = &mut *conversation.lock();
        let last = state.answered.clone()?;
        let (now, rules) = (self.now(), self.rules(conversation, state));
        let client = state.record.client.clone().unwrap_or_default();
        let circumstances = IdleInputs {
            main: conversation.parent.is_none(),
            client_open: state.open && !self.storage.is_writer(&conversation.id.session),
            utilisation: state.allowance.utilisation,
            in_overage: state.allowance.in_overage,
            idle_compaction: !client.idle_compaction_off,
            client_floor: client.idle_floor,
            // Without the ledger, the cap could not be kept.
            spent_today: self.storage.spent_today(now).map_or(f64::INFINITY, |spent| spent.idle),
        };
        match state.record.policy.poll_idle(now, &rules, &circumstances) {
            Ok(Action::Summarise { trigger, .. }) => {
                self.start_summary(conversation, state, trigger)
            }
            Ok(Action::KeepWarm) => {
                let (gateway, conversation) = (self.clone(), conversation.clone());
                self.background.spawn(async move {
                    let warming = gateway.keep_warm(&conversation, &last).await;
                    tracing::info!("{}: kept warm: {warming:?}", conversation.id);
                    let mut state = conversation.lock();
                    state.record.policy.handle_warming(warming);
                    state.dirty = true;
                });
            }
            Ok(Action::Warn { .. }) | Err(SkipReason::NotDue | SkipReason::Subagent) => {}
            Err(restraint) => tracing::info!("{}: no idle work: {restraint:?}", conversation.id),
        }
        state.record.policy.idle_deadline(&rules)
    }

    async fn keep_warm(&self, conversation: &Conversation, last: &Answered) -> Warming {
        let call = &last.call;
        let view = last.rewrite.of(call, call.history.message_count());
        let Some(request) = call.dialect().keep_warm_request(view, false) else {
            return Warming::Failed;
        };
        let entry = Entry { kind: Kind::KeepWarm, ..Entry::default() };
        let mut reply = self.send_own(conversation, call, request, entry.clone()).await;
        if call.info.has_optional_fields
            && reply.as_ref().is_err_and(|error| error.cause == conversation::Cause::Invalid)
            && let Some(request) = call.dialect().keep_warm_request(view, true)
        {
            reply = self.send_own(conversation, call, request, entry).await;
        }
        match reply.map(|reply| reply.usage) {
            Ok(Some(usage)) if usage.cache_read >= usage.context / 10 * 9 => Warming::Read,
            Ok(Some(_)) => Warming::Wrote,
            _ => Warming::Failed,
        }
    }
}
