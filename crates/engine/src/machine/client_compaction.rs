//! The client's own compaction: answering it from a summary, and asking for it when we must.

use config::compaction::Trigger;
use conversation::BYTES_PER_TOKEN;
use tracing::debug;

use super::request::{Exchange, Stage};
use super::{Context, Effect, LocalError, Machine, Next, Request, RequestId};
use crate::catalog::{CheckpointState, Match};
use crate::event::{EventKind, Notice};
use crate::history::HistoryIndex;
use crate::problem::ProblemKind;

impl<R: Request + Clone> Machine<R> {
    /// Takes the result of [`Next::Answer`]. If the summary's text was gone, returns the next step.
    pub fn handle_answer(&mut self, id: RequestId, found: bool, cx: &mut Context) -> Option<Next> {
        self.with_exchange(id, cx, |machine, exchange, cx| {
            if found {
                machine.report_client_compaction(true);
                return None;
            }
            Some(machine.pass_compaction_on(exchange, cx))
        })
    }

    /// `instructed` is true if the user has said what the summary is to hold.
    pub(super) fn on_client_compaction(
        &mut self,
        exchange: &mut Exchange<R>,
        instructed: bool,
        cx: &mut Context,
    ) -> Next {
        let request = exchange.request.clone();
        if request.facts().is_auto_compaction {
            self.learn_from_compaction(&request, cx);
        }
        if cx.is_off() {
            return self.pass_compaction_on(exchange, cx);
        }
        // The client is about to drop all of this.
        let count = request.history().message_count();
        self.effects.push_back(Effect::Archive { request: request.clone(), count });
        if instructed || !request.facts().limits.takes_our_summary {
            return self.pass_compaction_on(exchange, cx);
        }
        if self.covering_summary(&request, cx).is_none()
            && let Some(job) = self.job_serving(request.history(), 0)
        {
            return self.wait(exchange, Stage::Joining(job));
        }
        self.on_joined(exchange, cx)
    }

    /// No summary that the compaction could wait for is under way any more.
    pub(super) fn on_joined(&mut self, exchange: &mut Exchange<R>, cx: &mut Context) -> Next {
        self.end_wait(exchange, Trigger::Client);
        let Some(found) = self.covering_summary(&exchange.request, cx) else {
            return self.pass_compaction_on(exchange, cx);
        };
        exchange.stage = Stage::Answering;
        Next::Answer(found)
    }

    fn pass_compaction_on(&mut self, exchange: &mut Exchange<R>, cx: &mut Context) -> Next {
        self.report_client_compaction(false);
        if !cx.is_off() {
            self.compacting = Some(exchange.request.clone());
        }
        self.locate_view(exchange, cx)
    }

    fn report_client_compaction(&mut self, instant: bool) {
        self.compacting = None;
        self.effects.push_back(Effect::Resolved(ProblemKind::SummaryFailed));
        self.state.trigger = Some(Trigger::Client);
        if instant {
            self.state.backoff = Default::default();
        }
        self.emit(EventKind::ClientCompacted { trigger: Trigger::Client, instant });
    }

    /// The newest summary that the user has not turned down, if what follows it is short and all
    /// text. The client cannot undo our answer, and fails if that leaves too little room.
    fn covering_summary(&self, request: &R, cx: &Context) -> Option<Match> {
        let history = request.history();
        let in_force = cx.catalog.in_force(history, &self.state.recent_views);
        let newer = cx.catalog.newer(history, in_force.as_ref()).into_iter();
        let newest = newer
            .filter(|(_, state)| *state != CheckpointState::Declined)
            .map(|(found, _)| found)
            .chain(in_force.and_then(|located| located.base))
            .find(|found| !self.was_restored_from(found))?;

        let limit = self.client_limit(request.facts(), cx);
        let tail = newest.cut..history.message_count();
        let tail_tokens = history.weight(tail.clone()) / BYTES_PER_TOKEN;
        let head_tokens = history.head_weight() / BYTES_PER_TOKEN;
        let left = head_tokens + newest.checkpoint.inserted_tokens + tail_tokens;
        let media = history.media_count(tail);
        debug!(cut = newest.cut, tail_tokens, left, limit, media, "a summary may answer");
        let is_short = tail_tokens <= MAX_ANSWER_TAIL_TOKENS.min(limit / 6) && left <= limit / 2;
        (is_short && media == 0).then_some(newest)
    }

    /// The client never compacts while we report small contexts, so its own history grows without
    /// end. Once, near the gateway's limit on bodies, it is made to compact.
    pub(super) fn guard_body_limit(
        &mut self,
        exchange: &Exchange<R>,
        cx: &Context,
    ) -> Option<Next> {
        let facts = exchange.request.facts();
        if exchange.request.history().turn_count() < 2 {
            return None;
        }
        let was_near = std::mem::replace(&mut self.near_body_limit, facts.body_fill > 0.75);
        if was_near || !self.near_body_limit {
            return None;
        }
        let compacts = cx.session.client_compacts;
        self.notify(Notice::NearBodyLimit { percent: (facts.body_fill * 100.0) as u8, compacts });
        compacts.then(|| Next::Refuse(LocalError::TooLong { window: cx.model(facts).window }))
    }
}

const MAX_ANSWER_TAIL_TOKENS: u64 = 30_000;
