//! The models: what each supports, and what it costs.

use crate::Usage;

#[derive(Debug)]
pub(crate) struct Spec {
    pub id: &'static str,
    family: Family,
    /// The version times ten: 56 is 5.6.
    version: u8,
    /// Dollars per million tokens. Output and cache writes are fixed multiples of the first.
    pub input_price: f64,
    read_price: f64,
    pub min_cached_tokens: u64,
}

/// What a model does with thinking whose prefix has changed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binding {
    Unchecked,
    RefusedOnNewAccounts,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    Fable,
    Opus,
    Sonnet,
    Haiku,
    /// With the window that Codex gives it.
    Gpt(u64),
}

impl Spec {
    /// An id may end in a release date.
    pub fn find(id: &str) -> Option<&'static Self> {
        let undated = id.rsplit_once("-20").map_or(id, |(name, _)| name);
        MODELS.iter().find(|spec| spec.id == undated)
    }

    pub fn find_gpt(id: &str) -> Option<&'static Self> {
        GPT_MODELS.iter().find(|spec| spec.id == id)
    }

    /// From gpt-5.6 on, cache writes are billed and reasoning is bound to its prefix.
    pub fn is_recent_gpt(&self) -> bool {
        self.version >= 56
    }

    pub fn binding(&self) -> Binding {
        match (self.family, self.version) {
            (Fable, 52..) | (_, 56..) => Binding::Refused,
            (Fable, 51) | (_, 55) => Binding::RefusedOnNewAccounts,
            _ => Binding::Unchecked,
        }
    }

    pub fn binds_account(&self) -> bool {
        matches!(self.family, Sonnet | Haiku) && self.version >= 55
    }

    pub fn has_system_messages(&self) -> bool {
        matches!((self.family, self.version), (Fable, _) | (Opus, 48..) | (_, 55..))
    }

    pub fn has_compaction(&self) -> bool {
        self.version >= 46
    }

    pub fn has_prefill(&self) -> bool {
        self.version < 46
    }

    /// The one that a client assumes, or with `long` the most that the API takes.
    pub fn window(&self, long: bool) -> u64 {
        if let Gpt(window) = self.family {
            return if long && self.is_recent_gpt() { 922_000 } else { window };
        }
        match self.version {
            47.. => 1_000_000,
            46 if long => 1_000_000,
            _ => 200_000,
        }
    }

    pub fn max_output(&self) -> u64 {
        if self.version >= 46 { 128_000 } else { 64_000 }
    }

    pub fn dollars(&self, usage: &Usage) -> f64 {
        if let Gpt(_) = self.family {
            return self.gpt_dollars(usage);
        }
        let long = (self.family, self.version) == (Haiku, 55) && usage.prompt() > 100_000;
        let at_input_price = usage.input as f64
            + 1.25 * usage.cache_write_5m as f64
            + 2.0 * usage.cache_write_1h as f64
            + 5.0 * usage.output as f64;
        let micro = at_input_price * self.input_price + usage.cache_read as f64 * self.read_price;
        micro * if long { 5e-6 } else { 1e-6 }
    }

    /// Above 272k tokens the whole request costs more.
    fn gpt_dollars(&self, usage: &Usage) -> f64 {
        let (input, output) = if usage.prompt() > 272_000 { (2.0, 1.5) } else { (1.0, 1.0) };
        let written = 1.25 * usage.cache_write_5m as f64 + 2.5 * usage.cache_write_1h as f64;
        let prompt = (usage.input as f64 + written) * self.input_price
            + usage.cache_read as f64 * self.read_price;
        (prompt * input + 5.0 * usage.output as f64 * self.input_price * output) * 1e-6
    }
}

use Family::{Fable, Gpt, Haiku, Opus, Sonnet};

const fn spec(
    id: &'static str,
    (family, version): (Family, u8),
    (input_price, read_price): (f64, f64),
    min_cached_tokens: u64,
) -> Spec {
    Spec { id, family, version, input_price, read_price, min_cached_tokens }
}

pub(crate) static MODELS: [Spec; 15] = [
    spec("claude-fable-5-2", (Fable, 52), (8.0, 0.20), 512),
    spec("claude-fable-5-1", (Fable, 51), (10.0, 0.25), 512),
    spec("claude-fable-5", (Fable, 50), (10.0, 1.0), 512),
    spec("claude-opus-5-6", (Opus, 56), (4.0, 0.20), 512),
    spec("claude-opus-5-5", (Opus, 55), (4.0, 0.20), 512),
    spec("claude-opus-5", (Opus, 50), (5.0, 0.50), 512),
    spec("claude-opus-4-8", (Opus, 48), (5.0, 0.50), 1024),
    spec("claude-opus-4-7", (Opus, 47), (5.0, 0.50), 2048),
    spec("claude-opus-4-6", (Opus, 46), (5.0, 0.50), 4096),
    spec("claude-sonnet-5-6", (Sonnet, 56), (2.0, 0.10), 512),
    spec("claude-sonnet-5-5", (Sonnet, 55), (2.0, 0.10), 512),
    spec("claude-sonnet-5", (Sonnet, 50), (2.0, 0.20), 1024),
    spec("claude-sonnet-4-6", (Sonnet, 46), (3.0, 0.30), 1024),
    spec("claude-haiku-5-5", (Haiku, 55), (0.10, 0.01), 512),
    spec("claude-haiku-4-5", (Haiku, 45), (1.0, 0.10), 4096),
];

pub(crate) static GPT_MODELS: [Spec; 10] = [
    spec("gpt-6.3-astra", (Gpt(272_000), 63), (8.0, 0.40), 1024),
    spec("gpt-6.2-astra", (Gpt(272_000), 62), (8.0, 0.40), 1024),
    spec("gpt-6.2-sol", (Gpt(500_000), 62), (2.0, 0.10), 1024),
    spec("gpt-6.1-sol", (Gpt(500_000), 61), (2.0, 0.10), 1024),
    spec("gpt-6.1-terra", (Gpt(500_000), 61), (1.0, 0.05), 1024),
    spec("gpt-6-astra", (Gpt(272_000), 60), (10.0, 1.0), 1024),
    spec("gpt-6-luna", (Gpt(272_000), 60), (0.10, 0.01), 1024),
    spec("gpt-5.6-luna", (Gpt(272_000), 56), (0.20, 0.02), 1024),
    // The prices from here on are made up.
    spec("codex-auto-review", (Gpt(272_000), 56), (0.10, 0.01), 1024),
    spec("gpt-5.5", (Gpt(272_000), 55), (5.0, 0.50), 1024),
];
