//! The client's own compaction: answering it from a summary, and asking for it when we must.

use config::compaction::Trigger;
use conversation::BYTES_PER_TOKEN;
use tracing::debug;

use super::cut::Cut;
use super::request::{Exchange, Stage};
use super::{Context, Effect, JobId, LocalError, Machine, Next, Request, RequestId, SummaryView};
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
        self.archive_all(&request);
        if instructed || !request.facts().limits.takes_our_summary {
            return self.pass_compaction_on(exchange, cx);
        }
        let covering = self.covering_summary(&request, cx);
        let job = match self.job_serving(request.history(), 0) {
            Some(job) if covering.is_none() => Some(job),
            _ if self.is_users_compaction(request.facts(), cx) => {
                self.renew_summary(&request, covering, cx)
            }
            _ => None,
        };
        match job {
            Some(job) => self.wait(exchange, Stage::Joining(job)),
            None => self.on_joined(exchange, cx),
        }
    }

    /// A compaction that the user asks for is to make room, so a summary that much text follows
    /// cannot answer it. The client's own summary would lose the carried dialogue. So this returns a
    /// job that summarises all but the last reply, unless `covering` will do.
    fn renew_summary(
        &mut self,
        request: &R,
        covering: Option<Match>,
        cx: &Context,
    ) -> Option<JobId> {
        let history = request.history();
        let in_force = cx.catalog.in_force(history, &self.state.recent_views)?;
        let base = in_force.base?;
        let count = history.message_count();
        let tokens = |messages| history.weight(messages) / BYTES_PER_TOKEN;
        let turn = history.content_turns().rfind(|turn| !history.is_mid_reply(turn.start))?;
        let uncovered = tokens(covering.as_ref().unwrap_or(&base).cut.min(turn.start)..turn.start);
        let leaves_room =
            covering.is_some() && uncovered <= MIN_RENEWED_TOKENS.max(tokens(base.cut..count) / 4);
        if leaves_room
            || turn.start <= base.cut
            || !self.is_short_tail(request, turn.start, cx)
            || !self.rules(cx).summaries
            || self.was_restored_from(&base)
        {
            return None;
        }
        if let Some(job) = self.job_serving(history, base.cut) {
            return Some(job);
        }
        let before = history.head_weight() / BYTES_PER_TOKEN + base.checkpoint.inserted_tokens;
        let tokens = before + tokens(base.cut..turn.start);
        let cut = Cut { count: turn.start, key: Some(turn.key), tokens, is_cached: false };
        // The view of the last step is the one that the cache may hold.
        let sent = self.answered.as_ref().map(|last| &last.view);
        let sent = sent.filter(|view| view.key() == Some(in_force.view.key));
        let view = sent.cloned().map_or(SummaryView::Text(Some(base)), SummaryView::Sent);
        Some(self.start_job(request, view, cut, Trigger::Client, None, cx))
    }

    /// No summary that the compaction could wait for is under way any more.
    pub(super) fn on_joined(&mut self, exchange: &mut Exchange<R>, cx: &mut Context) -> Next {
        self.end_wait(exchange, Trigger::Client);
        // The job has archived a shorter history since, and the next is linked to the last archived.
        if exchange.waited.is_some() {
            self.archive_all(&exchange.request);
        }
        let Some(found) = self.covering_summary(&exchange.request, cx) else {
            return self.pass_compaction_on(exchange, cx);
        };
        exchange.stage = Stage::Answering;
        Next::Answer(found)
    }

    /// The client is about to drop the whole history of its compaction request.
    fn archive_all(&mut self, request: &R) {
        let count = request.history().message_count();
        self.effects.push_back(Effect::Archive { request: request.clone(), count });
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
        let tail_tokens = history.weight(tail) / BYTES_PER_TOKEN;
        let head_tokens = history.head_weight() / BYTES_PER_TOKEN;
        let left = head_tokens + newest.checkpoint.inserted_tokens + tail_tokens;
        debug!(cut = newest.cut, tail_tokens, left, limit, "a summary may answer");
        (self.is_short_tail(request, newest.cut, cx) && left <= limit / 2).then_some(newest)
    }

    /// Whether an answer can hold the messages from `cut` on verbatim.
    fn is_short_tail(&self, request: &R, cut: usize, cx: &Context) -> bool {
        let (history, limit) = (request.history(), self.client_limit(request.facts(), cx));
        let tail = cut..history.message_count();
        history.weight(tail.clone()) / BYTES_PER_TOKEN <= MAX_ANSWER_TAIL_TOKENS.min(limit / 6)
            && history.media_count(tail) == 0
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
/// A new summary for less text than this would make no room.
const MIN_RENEWED_TOKENS: u64 = 4_000;
