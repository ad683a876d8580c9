//! Choosing the view for a request of the client's.

use std::sync::Arc;
use std::time::Duration;

use conversation::view::InsertedMessages;
use conversation::{BYTES_PER_TOKEN, Class, Digest, Excess};
use jiff::Timestamp;
use tracing::debug;

use super::branch::{self, SummaryPhase};
use super::fallback::StepDown;
use super::idle::Verdict;
use super::overlap::Overlap;
use super::probe::Probe;
use super::rescue::Rescue;
use super::{Context, Effect, JobId, Machine, Next, Request, RequestId};
use crate::catalog::{CheckpointState, Match, Reason};
use crate::history::HistoryIndex;
use crate::policy::soft_limit;
use crate::view::{LocatedView, ResolvedView, ViewChoice, ViewPlan};

/// A request of the client's that is under way.
pub(super) struct Exchange<R> {
    pub id: RequestId,
    pub request: R,
    pub started: Timestamp,
    /// The branch that it extended when it came.
    pub branch: Option<u64>,
    pub stage: Stage,
    pub attempt: Attempt,
    /// Present once it has waited for a summary.
    pub waited: Option<Duration>,
    /// Summaries were written for it alone.
    pub was_rescued: bool,
    pub overlap: Overlap,
    /// A step of the conversation has been under way beside it.
    pub ran_beside_step: bool,
}

pub(super) enum Stage {
    Loading(LocatedView),
    Building(ViewPlan),
    /// It is with the upstream, or about to end.
    Sending,
    /// The client's compaction waits for this summary.
    Joining(JobId),
    /// It did not fit, and waits for this summary.
    Rescuing(JobId, Rescue),
    /// It is planned anew after this summary, beside which it failed or has too little room.
    Yielding(JobId),
    /// It did not fit, and an omission is being stored for it.
    Omitting(Rescue),
    Answering,
    /// The upstream has taken it, and its usage is not known yet.
    Accepted,
    Replying,
}

/// The views that were tried at one destination.
#[derive(Default)]
pub(super) struct Attempt {
    /// The view in force when the request came.
    pub in_force: ResolvedView,
    /// The best view that was sent, which stays if no other is accepted.
    pub best: Option<ResolvedView>,
    pub sent: ResolvedView,
    pub step_down: StepDown,
    pub probe: Probe,
    /// By how much the last view that was sent is too long, if the upstream has shown that it is.
    pub excess: Option<Excess>,
    /// The keys of the views that were stored for it.
    stored: Vec<Digest>,
}

impl<R: Request + Clone> Exchange<R> {
    /// Whether it moves the conversation on.
    pub fn is_step(&self) -> bool {
        matches!(self.request.facts().class, Class::Step { .. })
    }

    pub fn awaited_job(&self) -> Option<JobId> {
        match self.stage {
            Stage::Joining(job) | Stage::Rescuing(job, _) | Stage::Yielding(job) => Some(job),
            _ => None,
        }
    }

    pub fn is_at_upstream(&self) -> bool {
        matches!(self.stage, Stage::Sending | Stage::Accepted | Stage::Replying)
    }
}

impl<R: Request + Clone> Machine<R> {
    pub fn handle_request(&mut self, request: R, cx: &mut Context) -> (RequestId, Next) {
        self.state.clock.advance(cx.now);
        let id = RequestId(self.next_id());
        let history = request.history();
        let (class, messages) = (request.facts().class, history.message_count());
        let branch = branch::extended_by(&self.state.branches, history);
        debug!(request = id.0, ?class, messages, end = ?history.content_end(), ?branch, "request");
        let unsent = self.unsent_tokens();
        self.state.budget.on_client_request(history.full_weight() / BYTES_PER_TOKEN, unsent);
        let mut exchange = Exchange {
            id,
            request,
            started: self.now(),
            branch,
            stage: Stage::Sending,
            attempt: Attempt::default(),
            waited: None,
            was_rescued: false,
            overlap: Overlap::default(),
            ran_beside_step: self.exchanges.iter().any(|other| {
                // A step whose reply is ending may still be here when the next request comes.
                other.is_step() && !matches!(other.stage, Stage::Accepted | Stage::Replying)
            }),
        };
        if exchange.is_step() {
            self.exchanges.iter_mut().for_each(|other| other.ran_beside_step = true);
            self.latest = Some(exchange.request.clone());
            self.closed = false;
            self.state.client.step_is_unaccepted = true;
        }
        let next = match class {
            Class::Compaction { instructed } => {
                self.on_client_compaction(&mut exchange, instructed, cx)
            }
            Class::Step { .. }
                if exchange.request.facts().limits.compacts_when_too_long
                    && let Some(next) = self.guard_body_limit(&exchange, cx) =>
            {
                next
            }
            Class::Step { .. } | Class::Side => self.locate_view(&mut exchange, cx),
        };
        self.exchanges.push(exchange);
        (id, next)
    }

    /// After [`Next::PassError`], tries another model or provider with `request`.
    pub fn handle_diversion(&mut self, id: RequestId, request: R, cx: &mut Context) -> Next {
        self.with_exchange(id, cx, |machine, exchange, cx| {
            debug!(request = id.0, destination = ?request.facts().destination, "diverted");
            if exchange.is_step() && machine.exchanges.iter().all(|other| other.id < id) {
                machine.latest = Some(request.clone());
            }
            exchange.request = request;
            exchange.attempt = Attempt::default();
            machine.locate_view(exchange, cx)
        })
    }

    /// Takes the result of [`Next::Load`] or [`Next::Build`]: `None` if the stored text is gone.
    pub fn handle_view(
        &mut self,
        id: RequestId,
        inserted: Option<Arc<InsertedMessages>>,
        cx: &mut Context,
    ) -> Next {
        self.with_exchange(id, cx, |machine, exchange, cx| {
            match (std::mem::replace(&mut exchange.stage, Stage::Sending), inserted) {
                (Stage::Loading(located), Some(inserted)) => {
                    machine.choose_view(exchange, ResolvedView::new(located, inserted), cx)
                }
                (Stage::Building(plan), Some(inserted)) => {
                    if plan.is_stored {
                        cx.catalog.add_view(plan.located.view.clone());
                    }
                    machine.send(exchange, ResolvedView::new(plan.located, inserted))
                }
                (stage, _) => {
                    let missing = match stage {
                        Stage::Loading(located) => Some(located.view.key),
                        Stage::Building(plan) => plan.located.view.checkpoint,
                        _ => None,
                    };
                    debug!(request = id.0, ?missing, "a stored text is gone");
                    missing.into_iter().for_each(|key| cx.catalog.remove(key));
                    exchange.attempt.best = None;
                    machine.locate_view(exchange, cx)
                }
            }
        })
    }

    /// Continues after [`Next::Wait`].
    pub fn poll_request(&mut self, id: RequestId, cx: &mut Context) -> Next {
        self.with_exchange(id, cx, |machine, exchange, cx| {
            if exchange.awaited_job().is_some_and(|job| machine.job(job).is_some()) {
                return Next::Wait;
            }
            match std::mem::replace(&mut exchange.stage, Stage::Sending) {
                Stage::Rescuing(_, rescue) => machine.continue_rescue(exchange, rescue, cx),
                Stage::Yielding(_) => machine.after_yielding(exchange, cx),
                _ => machine.on_joined(exchange, cx),
            }
        })
    }

    /// After [`Next::PassError`]: the request's size and the window, if the error means "too long".
    /// The client compacts only if it is told so in its own API's words.
    pub fn excess(&self, id: RequestId) -> Option<Excess> {
        self.exchanges.iter().find(|exchange| exchange.id == id)?.attempt.excess
    }

    /// Whether an upstream can truly have counted the prompt of this request as `tokens`.
    pub fn is_plausible_usage(&self, id: RequestId, tokens: u64) -> bool {
        let exchange = self.exchanges.iter().find(|exchange| exchange.id == id);
        exchange.is_some_and(|it| it.attempt.sent.can_have_tokens(it.request.history(), tokens))
    }

    /// Runs `work` with the exchange taken out of the machine, so that both can be changed.
    pub(super) fn with_exchange<T>(
        &mut self,
        id: RequestId,
        cx: &mut Context,
        work: impl FnOnce(&mut Self, &mut Exchange<R>, &mut Context) -> T,
    ) -> T {
        self.state.clock.advance(cx.now);
        let mut exchange = self.take_exchange(id).expect("the request has not ended");
        let result = work(self, &mut exchange, cx);
        self.exchanges.push(exchange);
        result
    }

    pub(super) fn take_exchange(&mut self, id: RequestId) -> Option<Exchange<R>> {
        let position = self.exchanges.iter().position(|exchange| exchange.id == id)?;
        Some(self.exchanges.swap_remove(position))
    }

    /// Finds the view in force for the request's history.
    pub(super) fn locate_view(&mut self, exchange: &mut Exchange<R>, cx: &mut Context) -> Next {
        if let Some(copy) = self.plan_copy(exchange, cx) {
            return copy;
        }
        let history = exchange.request.history();
        let Some(located) = cx.catalog.claim_view(history, &self.state.recent_views) else {
            return self.choose_view(exchange, ResolvedView::default(), cx);
        };
        match self.answered.as_ref().filter(|last| last.view.serial() == located.view.serial) {
            Some(last) => {
                let in_force = ResolvedView::new(located, last.view.inserted.clone());
                self.choose_view(exchange, in_force, cx)
            }
            None => {
                let key = located.view.key;
                exchange.stage = Stage::Loading(located);
                Next::Load(key)
            }
        }
    }

    fn choose_view(
        &mut self,
        exchange: &mut Exchange<R>,
        in_force: ResolvedView,
        cx: &mut Context,
    ) -> Next {
        let (mut change, facts) = (None, exchange.request.facts());
        if exchange.is_step() && !facts.resumes_reply {
            change = self.swap(exchange, &in_force, cx);
            change = change.or_else(|| self.restore(&exchange.request, &in_force, cx));
        }
        let signed = in_force.inserted.signed && cx.takes_signed(facts);
        if let (None, Some(located)) = (&change, &in_force.located)
            && (signed != in_force.inserted.signed
                || !exchange.request.history().accepts(&in_force.inserted))
        {
            debug!(
                request = exchange.id.0,
                "the view no longer suits the upstream, model or tools"
            );
            let plain = ViewChoice::text(located.base.clone(), located.view.reason);
            change = Some(ViewChoice { signed, ..plain });
        }
        exchange.attempt.in_force = in_force.clone();
        match change {
            Some(choice) => self.build_view(exchange, choice, cx),
            None if let Some(next) = self.guard_reply_room(exchange, &in_force, cx) => next,
            None => self.send(exchange, in_force),
        }
    }

    /// The swap of the deepest summary that is ready for this request.
    fn swap(
        &self,
        exchange: &Exchange<R>,
        in_force: &ResolvedView,
        cx: &Context,
    ) -> Option<ViewChoice> {
        let history = exchange.request.history();
        let newer = cx.catalog.newer(history, in_force.located.as_ref());
        let (base, _) = newer.into_iter().find(|(found, state)| {
            let phase = SummaryPhase::Written(found.checkpoint.key);
            let is_own = self.state.branches.iter().any(|branch| {
                branch.summary == phase
                    || Self::is_copy(&found.checkpoint, branch.view.checkpoint, cx)
            });
            let applies = match state {
                CheckpointState::Active => is_own || !cx.is_off(),
                CheckpointState::Held => is_own && self.verdict(cx) == Verdict::Apply,
                CheckpointState::Declined => false,
            };
            let Match { checkpoint, cut } = found;
            debug!(key = ?checkpoint.key, cut, ?state, is_own, applies, "a newer summary matches");
            // A summary that was made before the whole history was summarised must not undo that.
            let omitted = |it: &Match| it.checkpoint.omitted_tokens;
            let omits_more = in_force.base().is_some_and(|base| omitted(found) > omitted(base));
            let is_dropped = self.dropped_while_storing.iter().any(|it| it.1 == checkpoint.key);
            applies && !omits_more && !is_dropped && !self.was_restored_from(found)
        })?;
        let forms = cx.forms(exchange.request.facts());
        Some(ViewChoice::swap(history, base, in_force, forms))
    }

    /// Whether the user has asked for the history from before this summary.
    pub(super) fn was_restored_from(&self, found: &Match) -> bool {
        self.state.restore.is_some_and(|serial| found.checkpoint.serial < serial)
    }

    /// The restore that the user has asked for, unless the view in force is newer than that.
    fn restore(&self, request: &R, in_force: &ResolvedView, cx: &Context) -> Option<ViewChoice> {
        if in_force.serial() >= self.state.restore? {
            return None;
        }
        let (target, _) = self.restore_target(request, in_force.base()?, cx)?;
        Some(ViewChoice::text(target, Reason::Restore))
    }

    /// The earliest view that leaves room to go on in, and its size in tokens.
    pub(super) fn restore_target(
        &self,
        request: &R,
        from: &Match,
        cx: &Context,
    ) -> Option<(Option<Match>, u64)> {
        let room = soft_limit(self.client_limit(request.facts(), cx));
        self.earlier_views(request, from, cx).take_while(|(_, tokens)| *tokens < room).last()
    }

    /// The checkpoints before `from` and then the full history, each with its size in tokens.
    pub(super) fn earlier_views<'a>(
        &self,
        request: &'a R,
        from: &'a Match,
        cx: &'a Context,
    ) -> impl Iterator<Item = (Option<Match>, u64)> + use<'a, R> {
        let (history, tokens_per_weight) = (request.history(), self.tokens_per_weight());
        let earlier = cx.catalog.matches(history).filter(|found| found.cut < from.cut);
        earlier.map(Some).chain([None]).map(move |base| {
            let cut = base.as_ref().map_or(0, |base| base.cut);
            let inserted = base.as_ref().map_or(0, |base| base.checkpoint.inserted_tokens);
            let weight = history.head_weight() + history.weight(cut..history.message_count());
            (base, inserted + (weight as f64 * tokens_per_weight) as u64)
        })
    }

    /// The estimated size of the prompt that was last sent for this request.
    pub(super) fn sent_tokens(&self, exchange: &Exchange<R>) -> u64 {
        self.tokens_in(&exchange.attempt.sent, exchange.request.history())
    }

    pub(super) fn tokens_in(&self, view: &ResolvedView, history: &R::History) -> u64 {
        (view.full_weight(history) as f64 * self.tokens_per_weight()) as u64
    }

    /// How the upstream counted the last request that it answered.
    pub(super) fn tokens_per_weight(&self) -> f64 {
        match self.answered.as_ref().zip(self.last_reply()) {
            Some((last, reply)) => {
                reply.context as f64 / last.view.full_weight(last.request.history()).max(1) as f64
            }
            None => 1.0 / BYTES_PER_TOKEN as f64,
        }
    }

    /// Plans a view that begins with this request. Only a step of the conversation stores it.
    pub(super) fn build_view(
        &mut self,
        exchange: &mut Exchange<R>,
        choice: ViewChoice,
        cx: &mut Context,
    ) -> Next {
        let is_stored = exchange.is_step();
        // The signed form would put the carried state after a side request's question.
        let choice = if is_stored { choice } else { ViewChoice::text(choice.base, choice.reason) };
        let ViewChoice { signed, drop_thinking, reason, .. } = choice;
        let serial = cx.catalog.next_serial();
        let plan = choice.plan(exchange.request.history(), serial, is_stored);
        let cut = plan.located.layout.cut;
        debug!(request = exchange.id.0, serial, cut, signed, drop_thinking, ?reason, "new view");
        if is_stored {
            cx.catalog.propose_view(plan.located.view.key);
            exchange.attempt.stored.push(plan.located.view.key);
        }
        exchange.stage = Stage::Building(plan.clone());
        Next::Build(plan)
    }

    pub(super) fn send(&mut self, exchange: &mut Exchange<R>, view: ResolvedView) -> Next {
        debug!(request = exchange.id.0, view = view.serial(), cut = view.layout().cut, "send");
        exchange.attempt.best.get_or_insert_with(|| view.clone());
        exchange.attempt.sent = view.clone();
        exchange.attempt.excess = None;
        exchange.stage = Stage::Sending;
        self.note_sent(exchange);
        Next::Send { view, delay: None }
    }

    /// Whether a later request on this branch has been answered.
    pub(super) fn is_overtaken(&self, id: RequestId, branch: Option<u64>) -> bool {
        self.state.branches.iter().any(|other| Some(other.id) == branch && other.request > id)
    }

    /// No view of the request was accepted, so the best that was sent stays.
    pub(super) fn keep_best_view(&mut self, exchange: &mut Exchange<R>, cx: &mut Context) {
        if let Some(best) = exchange.attempt.best.take() {
            self.settle_view(exchange, &best, cx);
        }
        // The client may hang up while its first view is being written.
        exchange.attempt.stored.drain(..).for_each(|key| _ = cx.catalog.settle_view(key, true));
    }

    /// Makes `kept` the request's view, and deletes the others that were stored for it.
    pub(super) fn settle_view(
        &mut self,
        exchange: &mut Exchange<R>,
        kept: &ResolvedView,
        cx: &mut Context,
    ) {
        if !exchange.is_step() {
            return;
        }
        // If the client has repeated this request meanwhile, it goes on from the newer one.
        let history = exchange.request.history();
        let is_repeated = self.is_overtaken(exchange.id, exchange.branch)
            && self.state.recent_views.is_repeated_after(history, exchange.id.0);
        if !is_repeated {
            self.state.recent_views.add(history, kept.serial(), exchange.id.0);
        }
        for key in exchange.attempt.stored.drain(..) {
            if cx.catalog.settle_view(key, Some(key) == kept.key()) {
                self.effects.push_back(Effect::SyncCatalog(key));
            }
        }
    }
}
