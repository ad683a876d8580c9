//! Which billing to replay: the one that was asked for, or the user's likely one.

use client::ClientApp;
use config::Paths;
use config::plan::{Plan, Weights};
use engine::cost::{Billing, Lifetime};
use rayon::prelude::*;
use serde::Serialize;
use store::ledger::{Filter, Ledger};

use super::sources::Source;

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// An API key: the five-minute cache, at API rates
    Key,
    /// A subscription: the one-hour cache, by the allowance's weights
    Plan,
}

pub struct Pricing {
    pub kind: Kind,
    /// The user did not name `kind`.
    is_guess: bool,
    weights: Weights,
    /// Where `weights` come from.
    source: &'static str,
}

impl Pricing {
    pub fn new(asked: Option<Kind>, sources: &[Source], paths: &Paths, settings: &Plan) -> Self {
        let kind = asked.unwrap_or_else(|| likely(sources));
        let fitted = if kind == Kind::Plan { fitted_weights(paths, settings) } else { None };
        let source = match fitted {
            Some(_) => "as fitted to your account",
            None if settings.weights() == Plan::default().weights() => "by a third party's fit",
            None => "by your settings",
        };
        let weights = fitted.unwrap_or(settings.weights());
        Self { kind, is_guess: asked.is_none(), weights, source }
    }

    pub fn billing(&self) -> Billing {
        match self.kind {
            Kind::Key => Billing::Key,
            Kind::Plan => Billing::Plan(self.weights),
        }
    }

    /// The start of a sentence about the sessions of `clients`.
    pub fn name(&self, clients: &[&dyn ClientApp]) -> &'static str {
        match (self.kind, self.is_guess) {
            (Kind::Plan, false) => "On a plan",
            _ if !clients.iter().any(|client| goes_by_billing(*client)) => "At API rates",
            (Kind::Key, false) => "On an API key",
            (Kind::Key, true) => "On an API key, your likely billing",
            (Kind::Plan, true) => "On a plan, your likely billing",
        }
    }

    /// What was assumed for the sessions of `clients`, in whole lines.
    pub fn describe(&self, clients: &[&dyn ClientApp]) -> String {
        let lines = clients.iter().map(|client| {
            let (name, plan) = (client.name(), client.api().spec().plan_name);
            match (goes_by_billing(*client), self.kind, self.is_guess) {
                (true, ..) => self.describe_billing(),
                (false, Kind::Plan, false) => format!(
                    "On a {plan}, {name} has API rates with no fee for cache writes, and the plan's \
                     factors\nfor the faster tiers."
                ),
                (false, ..) => format!("{name} has the 30-minute cache and API rates."),
            }
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    fn describe_billing(&self) -> String {
        let Weights { cache_read, cache_write, .. } = self.weights;
        let (assumed, cache, other) = match self.kind {
            Kind::Key => {
                ("A key has the five-minute cache and API rates.".into(), "five-minute", "plan")
            }
            Kind::Plan => {
                let assumed = format!(
                    "A plan has the one-hour cache. Its dollars are tokens at the input price, with a \
                     cache read\nweighted {cache_read:.3} and a write {cache_write}, {}.",
                    self.source
                );
                (assumed, "one-hour", "key")
            }
        };
        if !self.is_guess {
            return assumed;
        }
        format!(
            "{assumed}\nYour latest sessions used the {cache} cache. For the other billing, pass \
             --billing {other}."
        )
    }
}

/// Whether its cache and its weights follow the billing, which its transcripts then show.
pub fn goes_by_billing(client: &dyn ClientApp) -> bool {
    !client.api().spec().plan_at_api_rates
}

/// Claude Code gives a subscriber's main conversation the one-hour cache, and a key the other.
fn likely(sources: &[Source]) -> Kind {
    let lead_of_hour = |source: &Source| {
        let (_, start) =
            source.read_start().ok()?.filter(|(client, _)| goes_by_billing(*client))?;
        let main = start.conversations.into_iter().filter(|conversation| conversation.main);
        let lifetimes = main.flat_map(|it| it.requests).map(|recorded| recorded.request.lifetime);
        Some(lifetimes.map(|lifetime| if lifetime == Lifetime::Hour { 1 } else { -1 }).sum::<i64>())
    };
    let leads = |batch: &[Source]| -> Vec<_> {
        batch.par_iter().filter(|source| source.is_file).filter_map(lead_of_hour).collect()
    };
    // The latest files may all be another agent's.
    let mut batches = sources.rchunks(MAX_SAMPLED_FILES).map(leads);
    if batches.find(|leads| !leads.is_empty()).is_some_and(|leads| leads.iter().sum::<i64>() > 0) {
        Kind::Plan
    } else {
        Kind::Key
    }
}

/// The fit of the account that was used last. An estimate needs no ledger, and creates none.
fn fitted_weights(paths: &Paths, settings: &Plan) -> Option<Weights> {
    if !paths.ledger().exists() {
        return None;
    }
    let report = Ledger::open(paths).ok()?.plan_report(&Filter::default(), settings).ok()?;
    report.accounts.first().filter(|account| account.fitted).map(|account| account.weights)
}

/// Most files may be subagents', which say nothing of the billing.
const MAX_SAMPLED_FILES: usize = 100;
