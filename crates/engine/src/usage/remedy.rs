//! What the user could change, and which of those changes are worth showing.

use config::Settings;
use config::compaction::Threshold;
use config::idle::{KeepWarm, Mode};
use config::models::Models;
use config::units::{Tokens, counted};
use schemars::JsonSchema;
use serde::Serialize;

use super::rates::{Cost, Measure};
use super::request::ClientFacts;

/// Where a report's requests were read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum Source {
    Ledger,
    /// The agents' own files, which lack the gateway's requests and the agents' auxiliary ones.
    Transcripts,
}

/// What is in use already, which decides what is left to suggest.
#[derive(Clone, Copy, Debug)]
pub struct Setup<'a> {
    pub source: Source,
    pub settings: &'a Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum Remedy {
    /// Summaries and keep-warm reads, for sessions that had neither.
    UseGateway,
    TurnOnSummaries,
    SummariseEarlier,
    KeepWarm,
    LongCache,
    StartAnew,
    KeepModel,
    KeepTools,
    CheaperSubagents,
    StandardSpeed,
}

/// What one remedy would have saved in one client's sessions.
#[derive(Clone, Copy, Debug)]
pub struct Gain {
    pub remedy: Remedy,
    pub client: &'static ClientFacts,
    pub saved: Cost,
    /// How often the remedy would have applied.
    pub cases: u64,
}

#[derive(Debug, Default)]
pub struct Gains(Vec<Gain>);

impl Setup<'_> {
    /// The remedy that brings more summaries, and the context at which they would start.
    pub(super) fn summaries(&self) -> Option<(Remedy, u64)> {
        let compaction = &self.settings.compaction;
        let size = match compaction.threshold {
            Threshold::Fixed(Tokens(size)) => size,
            Threshold::Auto => TRIAL_THRESHOLD.0,
        };
        match (self.source, compaction.enabled) {
            (Source::Transcripts, true) => Some((Remedy::UseGateway, size)),
            (Source::Transcripts, false) => None,
            (Source::Ledger, false) => Some((Remedy::TurnOnSummaries, size)),
            // The threshold `auto` already goes by the break-even size.
            (Source::Ledger, true) => {
                (size > TRIAL_THRESHOLD.0).then_some((Remedy::SummariseEarlier, TRIAL_THRESHOLD.0))
            }
        }
    }

    /// The remedy that brings keep-warm reads. A user who has set their number to zero gets none.
    pub(super) fn keep_warm(&self) -> Option<Remedy> {
        let idle = &self.settings.idle;
        match (self.source, idle.mode == Mode::Off) {
            _ if idle.keep_warm == KeepWarm::Times(0) || !self.settings.compaction.enabled => None,
            (Source::Transcripts, false) => Some(Remedy::UseGateway),
            (Source::Ledger, true) => Some(Remedy::KeepWarm),
            _ => None,
        }
    }

    pub(super) fn models(&self) -> &Models {
        &self.settings.models
    }
}

impl Gains {
    pub fn add(&mut self, gain: Gain) {
        let is_same =
            |it: &&mut Gain| it.remedy == gain.remedy && std::ptr::eq(it.client, gain.client);
        match self.0.iter_mut().find(is_same) {
            Some(sum) => (sum.saved, sum.cases) = (sum.saved + gain.saved, sum.cases + gain.cases),
            None => self.0.push(gain),
        }
    }

    /// The few largest gains that are a real part of `total`.
    pub fn best(mut self, total: Cost, measure: Measure) -> Vec<Gain> {
        let value = |cost| measure.of(cost);
        let least = MIN_GAIN_DOLLARS.max(value(total) * MIN_GAIN_PART);
        self.0.retain(|gain| {
            gain.cases > 0 && value(gain.saved) >= least && gain.command().is_some()
        });
        self.0.sort_by(|a, b| measure.dearest_first(a.saved, b.saved));
        self.0.truncate(MAX_REMEDIES);
        self.0
    }
}

impl Gain {
    /// Whether the gain is only a bound, since the figures cannot show how much of it is avoidable.
    pub fn is_upper_bound(&self) -> bool {
        matches!(self.remedy, Remedy::StartAnew | Remedy::KeepTools)
    }

    /// What to do, with the figure that bears it out.
    pub fn advice(&self) -> String {
        let count = |one, many| counted(self.cases, one, many);
        let (misses, summaries) = (count("miss", "misses"), count("summary", "summaries"));
        let requests = count("request", "requests");
        match self.remedy {
            Remedy::UseGateway => {
                let cases = count("summary or miss", "summaries or misses");
                format!("Summarise long contexts and keep caches warm ({cases})")
            }
            Remedy::TurnOnSummaries => format!("Summarise long contexts ({summaries})"),
            Remedy::SummariseEarlier => {
                format!("Summarise earlier, which loses more detail ({summaries})")
            }
            Remedy::KeepWarm => format!("Keep the cache warm over short breaks ({misses})"),
            Remedy::LongCache => format!("Use the one-hour cache ({misses} within an hour)"),
            Remedy::StartAnew => format!("Start a new session after a long break ({misses})"),
            Remedy::KeepModel => format!("Choose the model before the context grows ({misses})"),
            Remedy::KeepTools => {
                format!("Set tools and effort before the context grows ({misses})")
            }
            Remedy::CheaperSubagents => format!("Give subagents a cheaper model ({requests})"),
            Remedy::StandardSpeed => format!("Turn the faster speed off ({requests})"),
        }
    }

    /// The command or the setting that applies the remedy, if the client has one.
    pub fn command(&self) -> Option<String> {
        let client = self.client;
        Some(match self.remedy {
            Remedy::UseGateway => client.run_command?.into(),
            Remedy::TurnOnSummaries => "pauseless config set compaction.enabled true".into(),
            Remedy::SummariseEarlier => {
                format!("pauseless config set compaction.threshold {TRIAL_THRESHOLD}")
            }
            Remedy::KeepWarm => "pauseless config set idle.mode auto".into(),
            Remedy::LongCache => format!("export {}", client.long_cache_setting?),
            Remedy::StartAnew => client.new_session_command?.into(),
            Remedy::KeepModel => client.model_command?.into(),
            Remedy::KeepTools => client.tools_command?.into(),
            Remedy::CheaperSubagents => {
                let model = client.subagent_model.as_ref()?;
                format!("export {}={}", model.variable, model.id)
            }
            Remedy::StandardSpeed => client.fast_command?.into(),
        })
    }
}

const MAX_REMEDIES: usize = 3;
const MIN_GAIN_PART: f64 = 0.03;
const MIN_GAIN_DOLLARS: f64 = 0.1;
/// The size that stands in for the threshold `auto`, which differs from session to session.
const TRIAL_THRESHOLD: Tokens = Tokens(200_000);
