//! Replaying one file's conversations under each scenario, and as the client alone.

use std::collections::HashSet;
use std::path::Path;

use client::transcript::{Conversation, Transcript};
use config::models::{Model, Models};
use conversation::Dialect;
use engine::cost::replay::{Bill, Replay, Request};
use engine::cost::{Billing, Lifetime};
use engine::policy::Rules;
use rayon::prelude::*;

use super::report::Comparison;

#[derive(Clone, Copy)]
pub struct Scenario {
    pub rules: Rules,
    /// `None` keeps the recorded cache lifetimes, at API rates.
    pub billing: Option<Billing>,
}

pub struct Replayer<'a> {
    pub models: &'a Models,
    /// These replace every request's own.
    pub model: Option<&'a str>,
    pub window: Option<u64>,
    pub scenarios: &'a [Scenario],
}

pub struct File<'a> {
    pub path: &'a Path,
    pub transcript: Transcript,
    /// For each request of each conversation, whether an earlier file holds it too.
    inherited: Vec<Vec<bool>>,
}

impl<'a> File<'a> {
    /// `seen` has the identities of the requests in earlier files, and gets this one's.
    pub fn new(path: &'a Path, transcript: Transcript, seen: &mut HashSet<u64>) -> Self {
        let mark = |conversation: &Conversation| {
            let identities = conversation.requests.iter().map(|recorded| recorded.identity);
            identities.map(|identity| identity.is_some_and(|id| !seen.insert(id))).collect()
        };
        let inherited = transcript.conversations.iter().map(mark).collect();
        Self { path, transcript, inherited }
    }
}

impl Replayer<'_> {
    /// For each scenario, the file's main conversation and the sum of its subagents'.
    pub fn compare(&self, file: &File) -> Vec<(Comparison, Comparison)> {
        let models = self.models_of(&file.transcript);
        let mut sums = vec![<(Comparison, Comparison)>::default(); self.scenarios.len()];
        for (conversation, inherited) in file.transcript.conversations.iter().zip(&file.inherited) {
            let replayed = Replayed { conversation, inherited, models: &models };
            for (sum, comparison) in sums.iter_mut().zip(replayed.compare(self.scenarios)) {
                *(if conversation.main { &mut sum.0 } else { &mut sum.1 }) += comparison;
            }
        }
        sums
    }

    fn models_of<'a>(&'a self, transcript: &'a Transcript) -> Vec<(&'a str, Model)> {
        let mut largest = vec![0; transcript.models.len()];
        for recorded in transcript.conversations.iter().flat_map(|it| &it.requests) {
            largest[recorded.model] = recorded.request.context.max(largest[recorded.model]);
        }
        let resolve = |(id, largest): (&'a String, u32)| {
            let id = self.model.unwrap_or(id);
            // Files do not say whether the long window was on, but a context that needs it does.
            let long = u64::from(largest) > self.models.get(id, false).window;
            let model = self.models.get(id, long);
            (id, Model { window: self.window.unwrap_or(model.window), ..model })
        };
        transcript.models.iter().zip(largest).map(resolve).collect()
    }
}

struct Replayed<'a> {
    conversation: &'a Conversation,
    inherited: &'a [bool],
    /// The ids and models that requests refer to by number.
    models: &'a [(&'a str, Model)],
}

impl Replayed<'_> {
    fn compare(&self, scenarios: &[Scenario]) -> Vec<Comparison> {
        let mut counts = Comparison::default();
        for (recorded, inherited) in self.conversation.requests.iter().zip(self.inherited) {
            let (id, model) = self.models[recorded.model];
            if *inherited {
                counts.copied_requests += 1;
                continue;
            }
            counts.requests += 1;
            if model.prices.is_none() && !counts.unpriced_models.contains(id) {
                counts.unpriced_models.insert(id.to_owned());
            }
        }
        if counts.requests == 0 {
            return vec![counts; scenarios.len()];
        }
        let same_billing = scenarios.par_chunk_by(|a, b| a.billing == b.billing);
        let compared = same_billing.flat_map(|scenarios| {
            let (alone, counts) = (self.bill(None, scenarios[0].billing), &counts);
            scenarios.par_iter().map(move |scenario| {
                counts.with_bills(self.bill(Some(scenario.rules), scenario.billing), alone)
            })
        });
        compared.collect()
    }

    /// `rules` is `None` for the client alone.
    fn bill(&self, rules: Option<Rules>, billing: Option<Billing>) -> Bill {
        let main = self.conversation.main;
        let lifetime = billing.map(|billing| match billing {
            Billing::Plan(_) if main => Lifetime::Hour,
            _ => Lifetime::FiveMinutes,
        });
        let mut replay = Replay::new(rules, main, claude::Messages.spec().into());
        for (recorded, inherited) in self.conversation.requests.iter().zip(self.inherited) {
            let rates = self.models[recorded.model].1.with_premium(recorded.premium);
            let model = billing.unwrap_or(Billing::Key).of_request(recorded.premium).price(rates);
            let lifetime = lifetime.unwrap_or(recorded.request.lifetime);
            let request = Request { lifetime, ..recorded.request };
            if *inherited { replay.inherit(request, model) } else { replay.send(request, model) }
        }
        replay.finish()
    }
}
