//! The totals of conversations that were replayed with the gateway and without it.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::AddAssign;

use config::units::{Dollars, Tokens};
use engine::cost::SUMMARY_TIME;
use engine::replay::Bill;
use serde::Serialize;

use crate::terminal::saving;

/// Some conversations, replayed both ways.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Comparison {
    pub with: Side,
    pub without: Side,
    pub conversations: u64,
    pub requests: u64,
    /// Requests that a fork copied from an earlier file. They are billed there.
    pub copied_requests: u64,
    /// Conversations that no dollar figure includes, and the models that are the cause.
    unpriced_conversations: u64,
    pub unpriced_models: BTreeSet<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Side {
    /// The cost of context. `None` if no conversation could be priced.
    pub dollars: Option<f64>,
    /// The same, had every session been closed straight after its last request.
    pub dollars_if_closed: Option<f64>,
    /// The whole cost: `dollars`, and the ordinary output.
    pub dollars_with_output: Option<f64>,
    #[serde(flatten)]
    pub bill: Bill,
}

impl Comparison {
    /// One conversation whose requests have been counted, with its bills.
    pub fn with_bills(&self, with: Bill, without: Bill) -> Self {
        let priced = self.unpriced_models.is_empty();
        let side = |bill: Bill| Side {
            dollars: priced.then_some(bill.dollars),
            dollars_if_closed: priced.then_some(bill.dollars - bill.left_open_dollars),
            dollars_with_output: priced.then_some(bill.dollars + bill.output_dollars),
            bill,
        };
        Self {
            with: side(with),
            without: side(without),
            conversations: 1,
            unpriced_conversations: (!priced).into(),
            ..self.clone()
        }
    }

    pub fn write_unpriced(&self, out: &mut impl Write) -> io::Result<()> {
        if self.unpriced_conversations == 0 {
            return Ok(());
        }
        writeln!(
            out,
            "Conversations left out of the dollars: {}. No prices are known for {}: set them \
             under [models.\"ID\"], or pass --model.",
            self.unpriced_conversations,
            self.unpriced_models
                .iter()
                .map(|id| if id.is_empty() { "requests that name no model" } else { id })
                .collect::<Vec<_>>()
                .join(", "),
        )
    }

    pub fn dollars(&self) -> Option<(f64, f64)> {
        self.with.dollars.zip(self.without.dollars)
    }

    /// Writes the saving as a share of the whole cost, which is what a user's bill shows.
    pub fn write_whole_share(&self, out: &mut impl Write) -> io::Result<()> {
        match self.with.dollars_with_output.zip(self.without.dollars_with_output) {
            Some((with, without)) => {
                let saving = saving(with, without);
                writeln!(out, "Of the whole cost, with output, it would have {saving}.")
            }
            None => Ok(()),
        }
    }

    pub fn write_table(&self, title: &str, out: &mut impl Write) -> io::Result<()> {
        if self.requests == 0 {
            return Ok(());
        }
        writeln!(out, "{title}: {}, with {} requests", self.conversations, self.requests)?;
        writeln!(out, "  {:<18}{:>12}{:>12}", "", "without", "with")?;
        let mut row = |name: &str, cell: fn(&Side) -> String| {
            writeln!(out, "  {name:<18}{:>12}{:>12}", cell(&self.without), cell(&self.with))
        };
        row("Cost of context", |side| money(side.dollars))?;
        row("Cost with output", |side| money(side.dollars_with_output))?;
        row("Tokens sent", |side| Tokens(side.bill.context_tokens).to_string())?;
        row("Summaries", |side| side.bill.summaries.to_string())?;
        row("Keep-warm reads", |side| side.bill.keep_warm_reads.to_string())?;
        row("Pauses", |side| side.bill.pauses.to_string())?;
        row("Minutes paused", |side| (side.bill.pauses * SUMMARY_TIME.as_secs() / 60).to_string())?;
        writeln!(out)
    }
}

impl AddAssign for Comparison {
    fn add_assign(&mut self, other: Self) {
        self.with += other.with;
        self.without += other.without;
        self.conversations += other.conversations;
        self.requests += other.requests;
        self.copied_requests += other.copied_requests;
        self.unpriced_conversations += other.unpriced_conversations;
        self.unpriced_models.extend(other.unpriced_models);
    }
}

impl AddAssign for Side {
    fn add_assign(&mut self, other: Self) {
        let sum = |a: Option<f64>, b| a.into_iter().chain(b).reduce(|a, b| a + b);
        self.dollars = sum(self.dollars, other.dollars);
        self.dollars_if_closed = sum(self.dollars_if_closed, other.dollars_if_closed);
        self.dollars_with_output = sum(self.dollars_with_output, other.dollars_with_output);
        self.bill += other.bill;
    }
}

pub fn money(dollars: Option<f64>) -> String {
    dollars.map_or("unknown".into(), |dollars| Dollars(dollars).to_string())
}
