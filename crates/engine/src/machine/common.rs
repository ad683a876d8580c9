//! The state that every other part of a machine reads.

use config::compaction::Trigger;
use config::idle::Mode;
use conversation::quota::Allowance;
use conversation::{Cause, Digest};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::auto_compaction::AutoCompaction;
use super::branch::{Branches, SummaryPhase};
use super::clock::Clock;
use super::context::Context;
use super::effects::Effects;
use super::held::HeldRequests;
use crate::catalog::{CheckpointState, Match, RecentViews};
use crate::cost::SUMMARY_TOKENS;
use crate::event::Notice;
use crate::history::HistoryIndex;
use crate::inheritance::Inheritance;
use crate::policy::{RiskBudget, Rules, soft_limit};
use crate::quirks::Quirk;
use crate::request::{Account, Rejection, Request, RequestFacts};
use crate::view::ResolvedView;

/// What has happened in a conversation, and the effects that the caller has yet to take. The
/// methods here are those that need more than one of these fields.
pub struct Common<R> {
    pub clock: Clock,
    pub branches: Branches,
    pub recent_views: RecentViews,
    pub held: HeldRequests<R>,
    pub auto_compaction: AutoCompaction,
    pub inheritance: Inheritance,
    pub risk: RiskBudget,
    /// What the last reply said of a subscription's limits.
    pub allowance: Allowance,
    pub stats: Stats,
    pub effects: Effects<R>,
}

/// The figures that a conversation's status shows.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Stats {
    pub last_used: Timestamp,
    /// The estimated size of the client's own history.
    pub client_tokens: u64,
    /// The client's history would not fit without the gateway.
    pub outgrown: bool,
    /// Why the newest summary was made.
    pub trigger: Option<Trigger>,
    pub swaps: u32,
    pub pauses: u32,
}

impl<R: Request> Common<R> {
    /// The time of the latest input. This time never goes back.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// The settings as they apply to this conversation now.
    pub fn rules(&self, cx: &Context) -> Rules {
        let account = self.held.latest().map(|request| request.facts().account);
        let may_send =
            !cx.session.stopping && account.is_none_or(|id| cx.quirks.may_send(id, cx.now));
        let mut rules = cx.rules;
        rules.summaries = !cx.is_off() && may_send && cx.session.can_store;
        // Turning compaction off ends all of the gateway's requests, unless the user has asked for
        // keep-warm reads alone.
        if !may_send || (cx.is_off() && rules.idle.mode != Mode::WarmOnly) {
            rules.idle.mode = Mode::Off;
        }
        rules
    }

    /// The context at which the client would compact by itself.
    pub fn client_limit(&self, facts: RequestFacts, cx: &Context) -> u64 {
        self.auto_compaction.limit(facts, cx)
    }

    /// The tokens for each byte of weight, as the upstream counted the last step that it answered.
    pub fn tokens_per_weight(&self) -> f64 {
        self.held.tokens_per_weight(self.branches.last_step().map(|step| step.context))
    }

    /// The estimated size of the history's prompt in this view.
    pub fn tokens_in(&self, view: &ResolvedView, history: &R::History) -> u64 {
        (view.full_weight(history) as f64 * self.tokens_per_weight()) as u64
    }

    /// Whether a summary of the last step would be worth writing. It is not while most of the
    /// context is the system prompt and tools, or what the last summary could not remove.
    pub fn summary_would_remove_enough(&self) -> bool {
        let (Some(last), Some(branch), Some(step)) =
            (self.held.answered(), self.branches.current(), self.branches.last_step())
        else {
            return false;
        };
        let history = last.request.history();
        let head_share =
            history.head_weight() as f64 / last.view.full_weight(history).max(1) as f64;
        let messages = (step.context as f64 * (1.0 - head_share)) as u64;
        messages >= (step.context / 5).min(2 * SUMMARY_TOKENS)
            && branch.size().summary_saves_enough(&step)
    }

    /// The checkpoints before `from` and then the full history, each with its size in tokens.
    pub fn earlier_views<'a>(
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

    /// The earliest view before `from` that leaves room to go on in, and its size in tokens.
    pub fn restore_target(
        &self,
        request: &R,
        from: &Match,
        cx: &Context,
    ) -> Option<(Option<Match>, u64)> {
        let room = soft_limit(self.client_limit(request.facts(), cx));
        self.earlier_views(request, from, cx).take_while(|(_, tokens)| *tokens < room).last()
    }

    /// The tokens of the history that follow its deepest summary without an omission.
    pub fn unsummarised_tokens(&self, history: &R::History, cx: &Context) -> u64 {
        let cut = cx.catalog.deepest_without_omission(history).map_or(0, |found| found.cut);
        (history.weight(cut..history.message_count()) as f64 * self.tokens_per_weight()) as u64
    }

    /// Passes over a written summary, on every branch that waited for it.
    pub fn decline_checkpoint(&mut self, key: Digest, cx: &mut Context) {
        self.effects.set_checkpoint_state(key, CheckpointState::Declined, cx.catalog);
        self.branches.replace_phase(SummaryPhase::Written(key), SummaryPhase::None);
    }

    /// The client has sent a compaction that the user did not ask for, which may show its limit.
    /// A compaction beside a step runs in the background, and shows nothing.
    pub fn handle_auto_compaction(&mut self, request: &R, is_beside_step: bool, cx: &Context) {
        let last = self.held.answered().map(|last| &last.request).zip(self.branches.last_step());
        let last = if is_beside_step { None } else { last };
        let (tokens_per_weight, now) = (self.tokens_per_weight(), self.now());
        self.auto_compaction.handle_compaction(request, last, tokens_per_weight, now, cx);
    }

    /// Records a quirk, and gives the user `notice` if the quirk changes what the gateway does.
    pub fn learn(&mut self, account: Account, quirk: Quirk, notice: Notice, cx: &mut Context) {
        if cx.quirks.learn(account, quirk, cx.now) {
            self.effects.notify(notice);
        }
    }

    /// The provider has turned down a summary or a keep-warm read, which may stop the next ones.
    pub fn handle_own_rejection(
        &mut self,
        account: Account,
        rejection: &Rejection,
        cx: &mut Context,
    ) {
        let quirk = match (rejection.cause, rejection.retry_after) {
            (Cause::Unauthorized, _) => Quirk::Unauthorized,
            (Cause::Limit, Some(wait)) => Quirk::Throttled(wait),
            // A subscription answers programs that it does not know with a bare 429.
            (Cause::Limit, None) if !rejection.reports_quota => Quirk::Refused,
            _ => return,
        };
        self.learn(account, quirk, Notice::Halted, cx);
    }

    /// Takes the error of a request of `tokens` that ran beside another at one server. Returns true
    /// if the two collided: the request was "too long" although it fits the window, and that window
    /// is so small that the model is likely to run on one computer.
    pub fn detect_collision(
        &mut self,
        facts: RequestFacts,
        cause: Cause,
        tokens: u64,
        cx: &mut Context,
    ) -> bool {
        let window = cx.window(facts);
        let collided = cause == Cause::TooLong(None)
            && !facts.served.is_vendor
            && window < MIN_HOSTED_WINDOW
            && tokens < window - window / 10;
        if collided && !cx.quirks.servers.is_serial(facts.served, cx.now) {
            cx.quirks.servers.handle_collision(facts.served, cx.now);
            self.effects.notify(Notice::Collided);
        }
        collided
    }
}

const MIN_HOSTED_WINDOW: u64 = 128_000;
