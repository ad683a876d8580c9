//! Pricing one session's requests again as each remedy would have left them.
//!
//! Every trial is charged for what its remedy costs, so a remedy that would not have paid in this
//! session lowers its gain in the others.

use std::time::Duration;

use config::models::Prices;
use config::plan::Weights;

use super::cache::{Cached, Lookup};
use super::cause::Cause;
use super::rates::{Cost, Rates};
use super::remedy::{Gain, Gains, Remedy, Setup};
use super::request::{ClientFacts, Request};
use crate::cost::{CARRIED_TOKENS, Kind, Lifetime, MAX_HEAD_TOKENS, SUMMARY_TOKENS, SummarySizes};

pub struct Trials<'a> {
    client: &'static ClientFacts,
    /// The plan's weights, or `None` on a key.
    weights: Option<Weights>,
    summaries: Option<(Remedy, u64)>,
    keep_warm: Option<Remedy>,
    subagent_prices: Option<Prices>,
    /// The smallest context so far, which stands in for the system prompt and the tools.
    head: u64,
    /// The tokens that the trial's summaries have taken out of the main conversation.
    summarised: u64,
    /// The cost of a cached token in the last turn of the main conversation.
    last_read_rate: Cost,
    gains: &'a mut Gains,
}

impl<'a> Trials<'a> {
    pub fn new(
        client: &'static ClientFacts,
        setup: Setup,
        weights: Option<Weights>,
        gains: &'a mut Gains,
    ) -> Self {
        let subagent_model = client.subagent_model.as_ref();
        Self {
            client,
            weights,
            summaries: setup.summaries(),
            keep_warm: setup.keep_warm(),
            subagent_prices: subagent_model.and_then(|it| setup.models().get(it.id, false).prices),
            head: MAX_HEAD_TOKENS,
            summarised: 0,
            last_read_rate: Cost::default(),
            gains,
        }
    }

    /// Takes a request that the report's account paid for at `rates`.
    pub fn handle_request(&mut self, request: &Request, rates: &Rates, lookup: Option<Lookup>) {
        if let Some(standard) = request.pricing.and_then(|it| it.at_standard_speed) {
            self.try_prices(Remedy::StandardSpeed, &standard, request, rates);
        }
        match (request.kind, request.subagent) {
            (Kind::Turn, None) => {
                self.head = self.head.min(request.usage.context());
                self.try_long_cache(request, rates, lookup);
                if let Some(lookup) = lookup {
                    self.try_habits(request, rates, lookup);
                    self.try_keep_warm(request, rates, lookup);
                }
                self.try_summaries(request, rates, lookup);
                self.last_read_rate = rates.cache_read;
            }
            (Kind::Turn, Some(_)) => {
                self.try_long_cache(request, rates, lookup);
                if let Some(prices) = self.subagent_prices {
                    self.try_prices(Remedy::CheaperSubagents, &prices, request, rates);
                }
            }
            _ => {}
        }
    }

    /// Charges the keep-warm reads that would have followed the session's last turn.
    pub fn finish(mut self, last: Option<Cached>) {
        if let Some((remedy, last)) = self.keep_warm.zip(last) {
            self.credit(remedy, self.keep_warm_cost(last, MAX_KEEP_WARM_READS) * -1.0, 0);
        }
    }

    /// Credits a remedy that changes only the prices, where it lowers them.
    fn try_prices(&mut self, remedy: Remedy, prices: &Prices, request: &Request, rates: &Rates) {
        let other = Rates::new(prices, self.weights, request.usage);
        let saved = rates.cost(request.usage) - other.cost(request.usage);
        if saved.dollars > 0.0 {
            self.credit(remedy, saved, 1);
        }
    }

    /// The one-hour cache turns a miss within the hour into a read, and makes every write dearer.
    fn try_long_cache(&mut self, request: &Request, rates: &Rates, lookup: Option<Lookup>) {
        if self.weights.is_some() {
            return;
        }
        let written = request.usage.cache_write_5m;
        let within_hour = lookup.filter(|lookup| lookup.idle <= Lifetime::Hour.duration());
        let expired =
            within_hour.and_then(|it| it.missed).filter(|it| it.cause == Cause::MissExpired);
        let kept = expired.map_or(0, |missed| missed.lost.min(written));
        let saved = (rates.cache_write_5m - rates.cache_read) * kept as f64
            - (rates.cache_write_1h - rates.cache_write_5m) * (written - kept) as f64;
        self.credit(Remedy::LongCache, saved, (kept > 0).into());
    }

    /// Credits the misses that the user's own timing caused.
    fn try_habits(&mut self, request: &Request, rates: &Rates, lookup: Lookup) {
        let Some(missed) = lookup.missed else { return };
        let uncached = rates.uncached(request.usage);
        let over_reading = (uncached - rates.cache_read) * missed.lost as f64;
        let was_warm = lookup.idle <= lookup.before.lifetime;
        match missed.cause {
            Cause::MissModelChanged if was_warm => self.credit(Remedy::KeepModel, over_reading, 1),
            Cause::MissHeadChanged if was_warm => self.credit(Remedy::KeepTools, over_reading, 1),
            Cause::MissExpired if lookup.idle > Lifetime::Hour.duration() => {
                // A new session writes its own opening, and reads some files again.
                let avoided =
                    missed.lost.saturating_sub(self.head + SummarySizes::TYPICAL.reread_tokens);
                self.credit(Remedy::StartAnew, uncached * avoided as f64, (avoided > 0).into());
            }
            _ => {}
        }
    }

    fn try_keep_warm(&mut self, request: &Request, rates: &Rates, lookup: Lookup) {
        let Some(remedy) = self.keep_warm else { return };
        let Lookup { before, idle, missed } = lookup;
        let needed = idle.as_secs() / before.lifetime.max(Duration::from_secs(1)).as_secs();
        let is_bridged = needed <= MAX_KEEP_WARM_READS;
        let expired = missed.filter(|it| is_bridged && it.cause == Cause::MissExpired);
        let kept = expired.map_or(0, |missed| missed.lost.saturating_sub(self.summarised));
        let saved = (rates.uncached(request.usage) - rates.cache_read) * kept as f64
            - self.keep_warm_cost(before, needed.min(MAX_KEEP_WARM_READS));
        self.credit(remedy, saved, (kept > 0).into());
    }

    fn try_summaries(&mut self, request: &Request, rates: &Rates, lookup: Option<Lookup>) {
        let Some((remedy, threshold)) = self.summaries else { return };
        let (context, uncached) = (request.usage.context(), rates.uncached(request.usage));
        let written = SUMMARY_TOKENS + CARRIED_TOKENS + SummarySizes::TYPICAL.reread_tokens;
        let removable = context.saturating_sub(self.head + written);
        // A real compaction has taken out what the trial's summaries had.
        let was_compacted = lookup.is_some_and(|lookup| context < lookup.before.tokens / 2);
        self.summarised = if was_compacted { 0 } else { self.summarised.min(removable) };

        let lost = lookup.and_then(|it| it.missed).map_or(0, |it| it.lost.min(self.summarised));
        let saved = uncached * lost as f64 + rates.cache_read * (self.summarised - lost) as f64;
        self.credit(remedy, saved, 0);
        let sent = context - self.summarised;
        if sent > threshold && removable > self.summarised {
            let cost = rates.cache_read * sent as f64
                + rates.output * SUMMARY_TOKENS as f64
                + uncached * written as f64;
            self.credit(remedy, cost * -1.0, 1);
            self.summarised = removable;
        }
    }

    fn keep_warm_cost(&self, cached: Cached, reads: u64) -> Cost {
        self.last_read_rate * (cached.tokens.saturating_sub(self.summarised) * reads) as f64
    }

    fn credit(&mut self, remedy: Remedy, saved: Cost, cases: u64) {
        self.gains.add(Gain { remedy, client: self.client, saved, cases });
    }
}

/// More reads pay only where a return is likely, which the trial cannot know.
const MAX_KEEP_WARM_READS: u64 = 2;
