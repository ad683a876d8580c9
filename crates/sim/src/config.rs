//! What a test can choose about the API.

use std::time::Duration;

use crate::{Limits, Meter, OpenAiUnknowns, Personality, Profile, TooLong};

#[derive(Clone, Debug)]
pub struct Config {
    pub profile: Profile,
    pub personality: Personality,
    pub unknowns: Unknowns,
    pub openai: OpenAiUnknowns,
    /// The form in which the Responses side refuses a prompt over the window. It also says whether
    /// a stream begins before an error that the personality sends as an event.
    pub too_long: TooLong,
    /// The account was made after 2026-08-31, so every binding model refuses mismatched thinking.
    pub new_account: bool,
    /// On-demand compaction is offered, on the models that have it.
    pub compaction: bool,
    /// Message threads are offered.
    pub threads: bool,
    /// One context window for all models, in tokens.
    pub window: Option<u64>,
    /// One lifetime for all cache entries. They are still billed by their markers.
    pub cache_lifetime: Option<Duration>,
    /// The largest request body, after decompression.
    pub max_body_bytes: usize,
    /// The length of every summary.
    pub summary_tokens: u64,
    /// How long a summary takes, on the simulator's clock.
    pub summary_latency: Duration,
    /// How long any reply takes to begin, on the simulator's clock.
    pub reply_latency: Duration,
    /// Streams get pings, unknown events and padded JSON, and are split at arbitrary bytes.
    pub noisy_streams: bool,
    /// Replies, errors too, are gzipped for clients that accept it.
    pub gzip_replies: bool,
    /// Records keep the request's body. Turn it off for long runs.
    pub keep_bodies: bool,
    pub limits: Limits,
    /// Headers that the test's client sends on several lines. Any other repeat is refused.
    pub repeated_headers: &'static [&'static str],
    /// Charges a subscription's requests. Its readings replace those of `limits`.
    pub meter: Option<Meter>,
}

/// What the API's documentation leaves open. The default is the likelier answer, `true`, for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unknowns {
    /// A compaction request reads the warm cache.
    pub compaction_reads_cache: bool,
    /// A subscription login may use compaction.
    pub oauth_compaction: bool,
    /// Thinking written after a summary arrived, but before it was swapped in, stays valid.
    pub late_swap: bool,
    /// A compaction block verifies under another account.
    pub cross_account_block: bool,
    /// Deferred tools that were loaded before a compaction block stay loaded after it.
    pub tools_stay_loaded: bool,
    /// A summary or a keep-warm read may carry auto mode's `safeguards`.
    pub safeguards_without_turn: bool,
}

impl Unknowns {
    /// Every switch set to `answer`.
    pub fn all(answer: bool) -> Self {
        Self {
            compaction_reads_cache: answer,
            oauth_compaction: answer,
            late_swap: answer,
            cross_account_block: answer,
            tools_stay_loaded: answer,
            safeguards_without_turn: answer,
        }
    }

    /// All on, each one off by itself, and all off.
    pub fn each_way() -> [Self; 8] {
        let on = Self::all(true);
        [
            on,
            Self { compaction_reads_cache: false, ..on },
            Self { oauth_compaction: false, ..on },
            Self { late_swap: false, ..on },
            Self { cross_account_block: false, ..on },
            Self { tools_stay_loaded: false, ..on },
            Self { safeguards_without_turn: false, ..on },
            Self::all(false),
        ]
    }
}

impl Default for Unknowns {
    fn default() -> Self {
        Self::all(true)
    }
}

impl Config {
    /// The window in force for a model whose own is `of_model`.
    pub(crate) fn window_for(&self, of_model: u64) -> u64 {
        self.window.unwrap_or(if self.personality.tells_window { DEFAULT_WINDOW } else { of_model })
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            profile: Profile::default(),
            personality: Personality::default(),
            unknowns: Unknowns::default(),
            openai: OpenAiUnknowns::default(),
            too_long: TooLong::default(),
            new_account: true,
            compaction: true,
            threads: true,
            window: None,
            cache_lifetime: None,
            max_body_bytes: 128 << 20,
            summary_tokens: 500,
            summary_latency: Duration::ZERO,
            reply_latency: Duration::ZERO,
            noisy_streams: false,
            gzip_replies: false,
            keep_bodies: true,
            limits: Limits::default(),
            repeated_headers: &[],
            meter: None,
        }
    }
}

/// The window of a server that tells one, where the test has set none.
pub(crate) const DEFAULT_WINDOW: u64 = 131_072;
