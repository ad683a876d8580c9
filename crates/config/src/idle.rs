//! The `[idle]` settings.

use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use crate::units::{Dollars, Period, Tokens, deserialize_from_text};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Idle {
    pub mode: Mode,
    /// The smallest context for which an idle summary is written.
    #[serde(deserialize_with = "crate::units::thousands")]
    pub floor: Tokens,
    pub keep_warm: KeepWarm,
    /// The most that idle work may cost in a day, over all sessions. On a plan, tokens count by
    /// the plan's weights.
    pub daily_cap: Dollars,
    /// Announce a held summary on the desktop too.
    pub notify: bool,
    /// Times idle work as if this were the one-hour cache's lifetime, to try a cycle in seconds.
    pub cache_lifetime: Option<Period>,
}

impl Default for Idle {
    fn default() -> Self {
        Self {
            mode: Mode::Auto,
            floor: Tokens(200_000),
            keep_warm: KeepWarm::Auto,
            daily_cap: Dollars(5.0),
            notify: false,
            cache_lifetime: None,
        }
    }
}

/// What is done for a session that is left unused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Keep its cache warm, then hold a summary, which applies once the cache is cold.
    Auto,
    /// An idle summary is written, and the user chooses whether it applies.
    Ask,
    WarmOnly,
    Off,
}

/// How often a cache is kept warm in one idle period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepWarm {
    /// The cache is kept warm as long as the user's return is likely enough to pay for that.
    Auto,
    Times(u8),
}

impl FromStr for KeepWarm {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        text.parse().map(Self::Times).map_err(|_| {
            format!("`{text}` is not a number of reads: write \"auto\", or 0 to {}", u8::MAX)
        })
    }
}

impl Serialize for KeepWarm {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::Times(times) => times.serialize(serializer),
        }
    }
}

deserialize_from_text!(KeepWarm);
