//! Replaying one file's conversations under each scenario, and as the client alone.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use client::transcript::{Conversation, Transcript};
use client::{AppSpec, ClientApp};
use config::models::{Model, Models};
use config::plan::Plan;
use engine::cost::{Billing, Lifetime};
use engine::policy::Rules;
use engine::replay::{Bill, Client, Replay, Request};
use rayon::prelude::*;

use super::billing::goes_by_billing;
use super::comparison::Comparison;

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
    /// The user has asked for a plan's billing. Only then is it applied to a client whose
    /// transcripts have no part in the guess.
    pub names_plan: bool,
}

pub struct File<'a> {
    pub path: &'a Path,
    pub client: &'static dyn ClientApp,
    pub transcript: Transcript,
    /// For each request of each conversation, whether an earlier file holds it too.
    inherited: Vec<Vec<bool>>,
}

impl<'a> File<'a> {
    /// `seen` has the identities of the requests in earlier files, and gets this one's.
    pub fn new(
        path: &'a Path,
        client: &'static dyn ClientApp,
        transcript: Transcript,
        seen: &mut HashSet<u64>,
    ) -> Self {
        let mark = |conversation: &Conversation| {
            let identities = conversation.requests.iter().map(|recorded| recorded.identity);
            identities.map(|identity| identity.is_some_and(|id| !seen.insert(id))).collect()
        };
        let inherited = transcript.conversations.iter().map(mark).collect();
        Self { path, client, transcript, inherited }
    }
}

impl Replayer<'_> {
    /// For each scenario, the file's main conversation and the sum of its subagents'.
    pub fn compare(&self, file: &File) -> Vec<(Comparison, Comparison)> {
        let models = self.models_of(file);
        let has_own_windows = self.has_own_windows(file, &models);
        let mut sums = vec![<(Comparison, Comparison)>::default(); self.scenarios.len()];
        for (conversation, inherited) in file.transcript.conversations.iter().zip(&file.inherited) {
            let replayed = Replayed {
                client: file.client,
                conversation,
                inherited,
                models: &models,
                has_own_windows,
                names_plan: self.names_plan,
            };
            for (sum, comparison) in sums.iter_mut().zip(replayed.compare(self.scenarios)) {
                *(if conversation.main { &mut sum.0 } else { &mut sum.1 }) += comparison;
            }
        }
        sums
    }

    /// Whether the file is replayed in the windows that it was recorded in.
    fn has_own_windows(&self, file: &File, models: &[(&str, Model)]) -> bool {
        let is_recorded = |(number, (_, model)): (usize, &(&str, Model))| {
            file.transcript.windows.get(&number) == Some(&model.window)
        };
        (self.model.is_none() && self.window.is_none())
            || models.iter().enumerate().all(is_recorded)
    }

    fn models_of<'a>(&'a self, file: &'a File) -> Vec<(&'a str, Model)> {
        let (transcript, unlisted) =
            (&file.transcript, file.client.dialect().spec().default_window_tokens);
        let mut largest = vec![0; transcript.models.len()];
        for recorded in transcript.conversations.iter().flat_map(|it| &it.requests) {
            largest[recorded.model] = recorded.request.context.max(largest[recorded.model]);
        }
        let resolve = |(number, (id, largest)): (usize, (&'a String, u32))| {
            let id = self.model.unwrap_or(id);
            // Files do not say whether the long window was on, but a context that needs it does.
            let long = u64::from(largest) > self.models.look_up(id, false, unlisted).window;
            let model = self.models.look_up(id, long, unlisted);
            let recorded =
                transcript.windows.get(&number).copied().filter(|_| self.model.is_none());
            (id, Model { window: self.window.or(recorded).unwrap_or(model.window), ..model })
        };
        transcript.models.iter().zip(largest).enumerate().map(resolve).collect()
    }
}

struct Replayed<'a> {
    client: &'static dyn ClientApp,
    conversation: &'a Conversation,
    inherited: &'a [bool],
    /// The ids and models that requests refer to by number.
    models: &'a [(&'a str, Model)],
    has_own_windows: bool,
    names_plan: bool,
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
        let (main, spec) = (self.conversation.main, self.client.dialect().spec());
        let billing = billing.filter(|_| goes_by_billing(self.client));
        let lifetime = billing.map(|billing| match billing {
            Billing::Plan(_) if main => Lifetime::Hour,
            _ => Lifetime::FiveMinutes,
        });
        let rate_card = Billing::Plan(Plan::default().at_api_rates().weights());
        let billing = billing.or(self.names_plan.then_some(rate_card)).unwrap_or(Billing::Key);
        let &AppSpec { defers_compaction, summary_sizes, .. } = self.client.spec();
        let client = Client { limits: spec.into(), defers_compaction, summary_sizes };
        let mut replay = Replay::new(rules, main, client);
        if self.has_own_windows {
            replay.keep_compactions();
        }
        let mut head = self.conversation.head;
        for (recorded, inherited) in self.conversation.requests.iter().zip(self.inherited) {
            let rates =
                self.models[recorded.model].1.with_premium(recorded.premium).at_tier(recorded.tier);
            let model = billing.of_request(recorded.premium).price(rates);
            let lifetime = lifetime.unwrap_or(recorded.request.lifetime);
            let mut request = Request { lifetime, ..recorded.request };
            if let Some(head) = head.take() {
                // The history that was compacted before the first request is not in this file.
                request.after_compaction = false;
                replay.inherit(
                    Request {
                        context: head.min(request.context),
                        output: 0,
                        took: Duration::ZERO,
                        ..request
                    },
                    model,
                );
            }
            if *inherited { replay.inherit(request, model) } else { replay.send(request, model) }
        }
        replay.finish()
    }
}
