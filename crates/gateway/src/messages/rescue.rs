//! No dead ends: making a request fit after the upstream has found it too long.

use config::compaction::Trigger;
use control::EventKind;
use conversation::{BYTES_PER_TOKEN, Cause, Class, History};
use engine::catalog::{Match, Reason};
use engine::ladder::Choice;
use engine::lessons::Lesson;

use super::flight::Flight;
use super::{Rejection, Rewrite};
use crate::state::Rescues;
use crate::work::summary::{Cut, Failure, Order};

impl Flight {
    /// Takes a summary that is ready, then one that is being written, and then writes as many as
    /// it takes, each of a piece that fits. `Ok(None)` leaves the problem to the client.
    pub(super) async fn rescue(
        &mut self,
        rejected: &Rewrite,
        cause: Cause,
    ) -> Result<Option<Rewrite>, Box<Rejection>> {
        let (gateway, conversation, call) =
            (self.gateway.clone(), self.conversation.clone(), self.call.clone());
        if let Cause::TooLong(Some(excess)) = cause {
            gateway
                .accounts
                .lessons(call.account)
                .learn(Lesson::Window(excess.window), gateway.now());
        }
        let history = &call.history;
        let count = history.message_count();
        let gauge = Gauge::new(history, rejected, cause, gateway.model(&call).window);
        let last_turn = history.turns().last().map_or(0, |turn| turn.start);
        if gauge.share(
            history.head_weight() + history.weight(last_turn..count),
            history.bytes(last_turn..count),
        ) >= 1.0
        {
            return Ok(None);
        }

        let may_write = !self.keeps_returning(rejected);
        let mut view = rejected.clone();
        let mut failures = 0;
        while gauge.fullness(&view, count) > ROOMY {
            let newest = gateway.storage.catalog.lock().newer(history, view.placed.as_ref());
            let off =
                gateway.is_off(&conversation, &conversation.lock()) && rejected.base().is_none();
            if let Some((base, _)) = newest.into_iter().next().filter(|_| !off) {
                view = gateway
                    .draft(&call, Choice::text(Some(base), Reason::Swap))
                    .await
                    .unwrap_or(view);
                continue;
            }
            // Any progress that fits is better than a wait.
            let fits = view.serial() != rejected.serial() && gauge.fullness(&view, count) < 0.97;
            if (fits && !self.pause.has_begun()) || call.info.class == Class::Side {
                break;
            }
            if self.join_summary().await {
                continue;
            }
            let allowed = may_write && gateway.rules(&conversation, &conversation.lock()).summaries;
            let Some(order) = gauge.next_piece(&self.call, &view).filter(|_| allowed) else {
                break;
            };
            self.pause.begin();
            match gateway.write_summary(&conversation, &order).await {
                Ok(_) => {}
                Err(Failure::Unusable(_)) if failures < 2 => failures += 1,
                // The client retries these, and the pieces that are done are kept.
                Err(Failure::Rejected(error)) if error.is_transient() => {
                    conversation.lock().rescues = None;
                    return Err(Rejection::new(call.dialect(), error));
                }
                Err(Failure::Rejected(error)) if error.cause == Cause::Service && failures < 2 => {
                    failures += 1
                }
                Err(failure) => {
                    let failed =
                        EventKind::Failed { trigger: Trigger::Size, reason: failure.to_string() };
                    gateway.announce(&conversation, &mut conversation.lock(), failed);
                    break;
                }
            }
        }
        self.end_pause(Trigger::Size);
        let base: Option<Match> =
            view.base().filter(|base| base.cut > rejected.layout().cut).cloned();
        let Some(base) = base else { return Ok(None) };
        let forms = gateway.accounts.lessons(call.account).forms(gateway.now());
        Ok(gateway
            .adopt(
                &conversation,
                &call,
                Choice::swap(history, base, rejected.placed.as_ref(), forms),
            )
            .await)
    }

    /// Whether request after request needs rescuing from the same view. Then our summaries do not
    /// match what the client sends next, and it had better compact by itself.
    fn keeps_returning(&self, rejected: &Rewrite) -> bool {
        let (from, now) = (rejected.shown().checkpoint, self.gateway.now());
        let rescues = &mut self.conversation.lock().rescues;
        rescues.take_if(|it| it.from != from || crate::elapsed(it.last, now) > RESCUE_MEMORY);
        let rescues = rescues.get_or_insert(Rescues { from, last: now, count: 0 });
        (rescues.last, rescues.count) = (now, rescues.count + 1);
        rescues.count > MAX_RESCUES && matches!(self.call.info.class, Class::Step { .. })
    }

    /// Waits for the summary that is under way. Returns whether there was one.
    pub(super) async fn join_summary(&mut self) -> bool {
        let Some(mut ended) = self.conversation.lock().job.as_ref().map(|job| job.ended.clone())
        else {
            return false;
        };
        self.pause.begin();
        _ = ended.changed().await;
        self.conversation.lock().job.take_if(|job| job.ended.same_channel(&ended));
        true
    }

    pub(super) fn end_pause(&mut self, trigger: Trigger) {
        if self.pause.has_begun() {
            let mut state = self.conversation.lock();
            state.record.pauses += u32::from(self.pause.length().is_zero());
            let length = crate::elapsed(self.started, self.gateway.now());
            self.pause.set_length(length.max(std::time::Duration::from_millis(1)));
            let paused = EventKind::Paused { trigger, seconds: length.as_secs() };
            self.gateway.announce(&self.conversation, &mut state, paused);
        }
    }
}

/// Measures views against the limit that a rejection has shown.
struct Gauge<'a> {
    history: &'a History,
    tokens_per_weight: f64,
    most_weight: f64,
    most_bytes: f64,
}

impl<'a> Gauge<'a> {
    fn new(history: &'a History, rejected: &Rewrite, cause: Cause, window: u64) -> Self {
        let count = history.message_count();
        let weight = rejected.weight(history, count).max(1) as f64;
        let tokens_per_weight = match cause {
            Cause::TooLong(Some(excess)) => excess.tokens as f64 / weight,
            Cause::TooLong(None) => (1.0 / BYTES_PER_TOKEN as f64).max(window as f64 / weight),
            _ => 1.0 / BYTES_PER_TOKEN as f64,
        };
        let most_bytes = match cause {
            Cause::TooLarge => rejected.bytes(history, count) as f64,
            _ => f64::INFINITY,
        };
        Self {
            history,
            tokens_per_weight,
            most_weight: window as f64 / tokens_per_weight,
            most_bytes,
        }
    }

    fn share(&self, weight: u64, bytes: u64) -> f64 {
        (weight as f64 / self.most_weight).max(bytes as f64 / self.most_bytes)
    }

    fn fullness(&self, view: &Rewrite, count: usize) -> f64 {
        self.share(view.weight(self.history, count), view.bytes(self.history, count))
    }

    /// A summary of as many more turns as fit, and at least one.
    fn next_piece(&self, call: &std::sync::Arc<super::Call>, view: &Rewrite) -> Option<Order> {
        let turns = self.history.turns();
        let turns = &turns[turns.partition_point(|turn| turn.start <= view.layout().cut)..];
        let fitting = turns.partition_point(|turn| self.fullness(view, turn.start) <= ROOMY);
        let turn = turns.get(fitting.saturating_sub(1))?;
        Some(Order {
            call: call.clone(),
            view: view.clone(),
            count: turn.start,
            cut: Cut::AtTurn,
            tokens: (view.weight(self.history, turn.start) as f64 * self.tokens_per_weight) as u64,
            trigger: Trigger::Size,
            focus: None,
            warm: false,
            forced: true,
        })
    }
}

/// Leaves room for the estimate's error, and for the summary's own output.
const ROOMY: f64 = 0.75;
const MAX_RESCUES: u32 = 2;
const RESCUE_MEMORY: std::time::Duration = std::time::Duration::from_secs(3_600);
