//! The conversation as it would have run without the gateway.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::usage::{Lifetime, MAX_HEAD_TOKENS, SUMMARY_TOKENS, Usage};
use crate::time::elapsed;

/// A model of one conversation without the gateway. The model grows as the real one does, gets no
/// summaries from the gateway, pays for its own expired caches, and compacts where the client would.
///
/// The model takes the client's requests in their order, and none of the gateway's own.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Baseline {
    last: Option<Exchange>,
    /// The tokens of the client's whole history.
    history: u64,
    /// The part of `history` that the baseline's own compactions have summarised.
    summarised: u64,
    /// The tokens of the system prompt and tools, at most.
    head: u64,
    /// The tokens and the bytes added by requests whose growth was measured. Their ratio
    /// converts bytes to tokens.
    measured: (u64, u64),
    /// One of the gateway's requests has renewed the real cache since the last request.
    kept_warm: bool,
    /// The last request, if a secondary served it.
    #[serde(skip_serializing_if = "Option::is_none")]
    diverted: Option<Exchange>,
}

/// One request of the client's, as it really went.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
struct Exchange {
    started: Timestamp,
    usage: Usage,
    #[serde(rename = "shape")]
    metrics: RequestMetrics,
}

/// What the baseline needs to know of a request, besides its usage.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct RequestMetrics {
    /// `None` if the request has no cache marker.
    pub lifetime: Option<Lifetime>,
    /// The context at which the client would compact by itself.
    pub client_limit: u64,
    /// Any number that names the rewriting in force, or `None` for the client's own history.
    pub view: Option<u64>,
    /// Any digest of the model, the system prompt and the tools.
    pub head: u64,
    /// The body's size as the client sent it. This measures growth across a swap.
    pub client_bytes: u64,
    /// The body's size as it went upstream.
    pub sent_bytes: u64,
}

/// What a request would have used without the gateway.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BaselineUsage {
    pub usage: Usage,
    /// The client's own compaction, if one would have come first.
    pub compaction: Option<Usage>,
    /// Why the real request did not find the previous request in the cache.
    pub miss: Option<Miss>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Miss {
    /// The conversation's first request.
    First,
    Expired,
    /// The gateway changed the history: a swap or a restore.
    Swap,
    /// The client changed the model, the system prompt or the tools.
    HeadChanged,
    /// The client rewound or compacted its history.
    HistoryChanged,
    /// The conversation moved to a secondary or back. Each provider has a cache of its own.
    Overflow,
    /// A secondary served this request and the last, and reported little or nothing as cached.
    Secondary,
    Unexplained,
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Baseline {
    /// Takes the next request, and returns what it would have used.
    pub fn handle_request(
        &mut self,
        started: Timestamp,
        real: Usage,
        metrics: RequestMetrics,
    ) -> BaselineUsage {
        let now = Exchange { started, usage: real, metrics };
        let before = self.context();
        self.grow(&now);
        let last = self.last.replace(now);
        let kept_warm = std::mem::take(&mut self.kept_warm);
        let cause = last.map_or(Some(Miss::First), |last| now.miss_after(&last));
        // A return from a secondary names the miss, and changes nothing in the baseline's cache.
        let miss = match self.diverted.take() {
            Some(diverted) if cause != Some(Miss::Swap) => {
                now.misses(diverted.usage.context()).then_some(Miss::Overflow)
            }
            _ => cause,
        };

        let expired = last.is_some_and(|last| last.expired_by(now.started));
        let untouched =
            now.metrics.view.is_none() && last.is_none_or(|last| last.metrics.view.is_none());
        let fits = self.context() <= now.metrics.client_limit;
        if untouched && self.summarised == 0 && !(kept_warm && expired) {
            return BaselineUsage { usage: real, compaction: None, miss };
        }
        // A cold baseline still finds what other sessions keep cached, as a cold real request does.
        let shared = real.cache_read.min(self.head);
        let mut read = match cause {
            Some(Miss::Expired | Miss::HeadChanged) => shared,
            // A fork or a resume that found its history cached would have found it without the gateway too.
            Some(Miss::First) if real.cache_read > real.context() / 2 => {
                self.context().saturating_sub(real.context() - real.cache_read)
            }
            Some(Miss::First) => shared,
            _ if expired => 0,
            Some(Miss::HistoryChanged) => real.cache_read,
            // The baseline keeps its cache through an unexplained miss, so that miss counts against
            // the gateway.
            _ => before.saturating_sub(last.map_or(0, |last| last.usage.input)),
        };
        let mut compaction = None;
        if !fits && self.context() > self.head + 2 * SUMMARY_TOKENS {
            // The client keeps its last reply, and what came after it, beside the summary.
            let kept = if last.is_some() { self.context().saturating_sub(before) } else { 0 };
            compaction = Some(Usage::of_summary(self.context() - kept, read));
            self.summarised = self.history.saturating_sub(kept);
            read = read.min(self.head);
        }
        let usage = match now.metrics.lifetime {
            Some(lifetime) => {
                let cacheable = self.context().saturating_sub(real.input);
                Usage { input: real.input, ..Usage::cached(cacheable, read, lifetime) }
            }
            None => Usage { input: self.context(), ..Usage::default() },
        };
        BaselineUsage { usage: Usage { output: real.output, ..usage }, compaction, miss }
    }

    /// Takes a request that a secondary served. A secondary has its own tokenizer and cache, so no
    /// saving is claimed there.
    pub fn handle_diverted(
        &mut self,
        started: Timestamp,
        real: Usage,
        metrics: RequestMetrics,
    ) -> BaselineUsage {
        let now = Exchange { started, usage: real, metrics };
        let miss = match (self.diverted.replace(now), self.last) {
            (None, None) => Some(Miss::First),
            (None, Some(last)) => now.misses(last.usage.context()).then_some(Miss::Overflow),
            (Some(last), _) if !now.misses(last.usage.context()) => None,
            (Some(last), _) if last.metrics.view != metrics.view => Some(Miss::Swap),
            (Some(_), _) => Some(Miss::Secondary),
        };
        BaselineUsage { usage: real, compaction: None, miss }
    }

    /// One of the gateway's requests has renewed the real cache. The baseline's cache still expires.
    pub fn handle_cache_renewed(&mut self) {
        self.kept_warm = true;
    }

    /// What the client's own compaction would have used. `real` is what it did use, which is zero
    /// if the gateway answered it.
    pub fn compaction(&self, now: Timestamp, real: Usage) -> Usage {
        let untouched = self.last.is_none_or(|last| last.usage.context() == self.context());
        if untouched && real.context() > 0 {
            return real;
        }
        let warm = self.last.is_some_and(|last| !last.expired_by(now));
        let typical = Usage::of_summary(self.context(), if warm { self.context() } else { 0 });
        Usage { output: if real.output > 0 { real.output } else { typical.output }, ..typical }
    }

    fn context(&self) -> u64 {
        match self.summarised {
            0 => self.history,
            summarised => (self.history - summarised).saturating_add(self.head + SUMMARY_TOKENS),
        }
    }

    fn grow(&mut self, now: &Exchange) {
        let context = now.usage.context();
        let same_view = self.last.filter(|last| last.metrics.view == now.metrics.view);
        if let Some(last) = same_view.filter(|last| last.metrics.head == now.metrics.head)
            && let Some(tokens) = context.checked_sub(last.usage.context())
            && let Some(bytes) = now.metrics.client_bytes.checked_sub(last.metrics.client_bytes)
        {
            self.measured = (self.measured.0.saturating_add(tokens), self.measured.1 + bytes);
        }
        // Usage cannot tell what a request added if a swap took something away in that request.
        let (tokens, bytes) =
            if self.measured.1 > 0 { self.measured } else { (context, now.metrics.sent_bytes) };
        let weigh = |added: f64| added * tokens as f64 / bytes.max(1) as f64;
        self.history = match (now.metrics.view, same_view, self.last) {
            (None, ..) => context,
            (_, Some(last), _) => {
                self.history.saturating_add(context).saturating_sub(last.usage.context())
            }
            (_, _, Some(last)) => {
                let added = now.metrics.client_bytes as f64 - last.metrics.client_bytes as f64;
                (self.history as f64 + weigh(added)) as u64
            }
            _ => {
                (context as f64
                    + weigh(now.metrics.client_bytes as f64 - now.metrics.sent_bytes as f64))
                    as u64
            }
        };
        self.head = context.min(if self.last.is_some() { self.head } else { MAX_HEAD_TOKENS });
        if self.history < self.summarised {
            self.summarised = 0;
        }
    }
}

impl Exchange {
    fn expired_by(&self, now: Timestamp) -> bool {
        let lifetime = self.metrics.lifetime.map_or(Duration::ZERO, Lifetime::duration);
        elapsed(self.started, now) > lifetime
    }

    /// Whether the request read clearly less from the cache than the tokens that could be there.
    fn misses(&self, cached: u64) -> bool {
        let expected = cached.min(self.usage.context());
        self.usage.cache_read < expected - expected / 10
    }

    fn miss_after(&self, last: &Self) -> Option<Miss> {
        if !self.misses(last.usage.context() - last.usage.input) {
            return None;
        }
        Some(if self.metrics.head != last.metrics.head {
            Miss::HeadChanged
        } else if self.metrics.client_bytes < last.metrics.client_bytes / 2 {
            Miss::HistoryChanged
        } else if self.metrics.view != last.metrics.view {
            Miss::Swap
        } else if last.expired_by(self.started) {
            Miss::Expired
        } else if self.metrics.client_bytes < last.metrics.client_bytes {
            Miss::HistoryChanged
        } else {
            Miss::Unexplained
        })
    }
}
