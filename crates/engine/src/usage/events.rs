//! The dearest single events of a period.

use std::fmt;

use config::units::{Tokens, counted};
use jiff::Timestamp;

use super::cache::Missed;
use super::cause::Cause;
use super::rates::{Cost, Measure};

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub time: Timestamp,
    /// The index of its session in the tally.
    pub session: usize,
    pub cause: Cause,
    pub detail: Detail,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug)]
pub enum Detail {
    Missed(Missed),
    /// A conversation's first request, with so many tokens that no cache held.
    Opening(u64),
    /// The tokens that the cause concerns: the output for a reply, and otherwise the prompt's.
    Tokens(u64),
    /// The number of requests in one run of a subagent or of a handoff's writer.
    Requests(u64),
}

/// The dearest of the events that were offered. The measure is known only when all have been, so
/// there is a list for each.
#[derive(Debug, Default)]
pub struct Dearest {
    by_dollars: Vec<Event>,
    by_weight: Vec<Event>,
}

impl Dearest {
    pub fn offer(&mut self, event: Event) {
        let lists =
            [(Measure::Dollars, &mut self.by_dollars), (Measure::Weighted, &mut self.by_weight)];
        for (measure, list) in lists {
            let is_dearer = |other: &Event| measure.of(event.cost) > measure.of(other.cost);
            if measure.of(event.cost) > 0.0 && list.get(MAX_EVENTS - 1).is_none_or(is_dearer) {
                list.insert(list.partition_point(|other| !is_dearer(other)), event);
                list.truncate(MAX_EVENTS);
            }
        }
    }

    /// The dearest first.
    pub fn events(&self, measure: Measure) -> &[Event] {
        match measure {
            Measure::Dollars => &self.by_dollars,
            Measure::Weighted => &self.by_weight,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.detail {
            Detail::Missed(missed) => missed.fmt(f),
            Detail::Opening(tokens) => {
                write!(f, "a session opened with {} uncached", Tokens(tokens))
            }
            Detail::Requests(count) => {
                let who = if self.cause == Cause::Handoffs { "a handoff" } else { "a subagent" };
                write!(f, "{who} made {}", counted(count, "request", "requests"))
            }
            Detail::Tokens(tokens) => {
                let what = match self.cause {
                    Cause::Output => "a reply wrote",
                    Cause::Auxiliary => "an auxiliary request sent",
                    Cause::Compaction => "the agent compacted",
                    Cause::Summaries => "pauseless summarised",
                    Cause::KeepWarm => "a keep-warm read renewed",
                    _ => "one request added",
                };
                write!(f, "{what} {} tokens", Tokens(tokens))
            }
        }
    }
}

const MAX_EVENTS: usize = 10;
