//! A subscription's meter, whose weights a client can only infer from the readings.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::Usage;
use crate::catalog::Spec;
use crate::limits::{Reading, unix_seconds};

/// One account's use of its two limits. Clones share it, so a test can charge use on another
/// device to the meter that it has put into [`Config`](crate::Config).
#[derive(Clone, Debug)]
pub struct Meter {
    tariff: Tariff,
    periods: Arc<Mutex<[Period; 2]>>,
}

/// What the meter counts.
#[derive(Clone, Copy, Debug)]
pub struct Tariff {
    /// Weights, where a token of input or of a cache write has 1.
    pub cache_read: f64,
    pub output: f64,
    /// The two allowances, in dollars of input tokens.
    pub five_hour: f64,
    pub weekly: f64,
    /// A reply's reading includes the prompt of its own request.
    pub counts_prompt_first: bool,
}

/// It starts with the first use after the last one has ended.
#[derive(Clone, Copy, Debug)]
struct Period {
    ends: SystemTime,
    dollars: f64,
}

impl Default for Tariff {
    fn default() -> Self {
        Self {
            cache_read: 0.011,
            output: 5.0,
            five_hour: 60.0,
            weekly: 400.0,
            counts_prompt_first: false,
        }
    }
}

impl Tariff {
    /// What a request takes of the allowances. A model that the simulator lacks takes nothing.
    pub fn dollars(&self, model: &str, usage: Usage) -> f64 {
        let tokens = (usage.input + usage.cache_write()) as f64
            + usage.cache_read as f64 * self.cache_read
            + usage.output as f64 * self.output;
        Spec::find(model)
            .or(Spec::find_gpt(model))
            .map_or(0.0, |spec| tokens * spec.input_price / 1e6)
    }
}

impl Meter {
    pub fn new(tariff: Tariff) -> Self {
        let unused = Period { ends: SystemTime::UNIX_EPOCH, dollars: 0.0 };
        Self { tariff, periods: Arc::new(Mutex::new([unused; 2])) }
    }

    /// Charges a request, and returns the headers in which its reply reports the limits. They
    /// round down to whole percent.
    pub fn serve(&self, now: SystemTime, model: &str, usage: Usage) -> Vec<(String, String)> {
        let readings = self.read(now, model, usage).into_iter().zip(PERIODS);
        let fields = readings.flat_map(|(Reading { used, resets }, (name, _))| {
            [("utilization", used.to_string()), ("reset", unix_seconds(resets).to_string())].map(
                |(field, value)| (format!("anthropic-ratelimit-unified-{name}-{field}"), value),
            )
        });
        fields.collect()
    }

    /// The same, as readings.
    pub(crate) fn read(&self, now: SystemTime, model: &str, usage: Usage) -> [Reading; 2] {
        let prompt = Usage { output: 0, ..usage };
        let first =
            if self.tariff.counts_prompt_first { self.tariff.dollars(model, prompt) } else { 0.0 };
        self.charge(now, first);
        let readings = self.readings();
        self.charge(now, self.tariff.dollars(model, usage) - first);
        readings
    }

    /// Charges use that no request here shows, as on another device.
    pub fn charge(&self, now: SystemTime, dollars: f64) {
        for (period, (_, length)) in self.periods.lock().iter_mut().zip(PERIODS) {
            if period.ends <= now {
                *period = Period { ends: now + length, dollars: 0.0 };
            }
            period.dollars += dollars;
        }
    }

    fn readings(&self) -> [Reading; 2] {
        let (periods, allowances) =
            (self.periods.lock(), [self.tariff.five_hour, self.tariff.weekly]);
        [0, 1].map(|i| Reading {
            used: (periods[i].dollars / allowances[i] * 100.0).floor().min(100.0) / 100.0,
            resets: periods[i].ends,
        })
    }
}

pub(crate) const PERIODS: [(&str, Duration); 2] =
    [("5h", Duration::from_secs(5 * 3_600)), ("7d", Duration::from_secs(7 * 86_400))];
