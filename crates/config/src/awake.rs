//! The `[awake]` settings.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::units::{Period, deserialize_from_text};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Awake {
    pub enabled: bool,
    pub mode: Mode,
    #[serde(rename = "while")]
    pub during: During,
    /// How long after the last session has closed, or stopped working, it still counts.
    pub linger: Period,
    /// How long after its last use the computer may sleep again.
    pub limit: TimeLimit,
    /// The battery charge at which the computer may sleep again.
    pub battery_floor: Floor,
    pub check_every: Interval,
}

impl Default for Awake {
    fn default() -> Self {
        Self {
            enabled: false,
            mode: Mode::Ac,
            during: During::On,
            linger: Period::seconds(120),
            limit: TimeLimit(None),
            battery_floor: Floor(15),
            check_every: Interval(Period::seconds(60)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum Mode {
    /// The computer stays awake only while it is plugged in.
    Ac,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum During {
    /// The computer stays awake for as long as the gateway runs.
    On,
    /// The computer stays awake while a session is open.
    Open,
    /// The computer stays awake while a session is in a turn.
    Working,
}

/// A length of time, or `"none"`.
#[derive(Clone, Copy, Debug, PartialEq, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct TimeLimit(pub Option<Period>);

impl FromStr for TimeLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("none") {
            return Ok(Self(None));
        }
        let period = text.parse().ok().filter(|period: &Period| !period.0.is_zero());
        let period =
            period.ok_or_else(|| format!("`{text}` is not a limit: write \"8h\" or \"none\""))?;
        Ok(Self(Some(period)))
    }
}

impl fmt::Display for TimeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(period) => period.fmt(f),
            None => f.write_str("none"),
        }
    }
}

impl Serialize for TimeLimit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A percentage of the battery. It cannot be so low that it never applies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Floor(pub u8);

impl FromStr for Floor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let percent = text.trim_end_matches(['%', ' ']).parse().ok();
        (percent.filter(|percent| (5..=95).contains(percent)).map(Self))
            .ok_or_else(|| format!("`{text}` is not a percentage from 5 to 95"))
    }
}

/// The time between two checks: not so short that they spin, nor so long that they guard nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Interval(Period);

impl Interval {
    pub const LONGEST: Self = Self::seconds(300);

    pub(crate) const fn seconds(seconds: u64) -> Self {
        Self(Period::seconds(seconds))
    }

    pub const fn get(self) -> std::time::Duration {
        self.0.0
    }
}

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let period = text.parse::<Period>().ok();
        (period.filter(|it| it.0.as_millis() >= 100 && *it <= Self::LONGEST.0).map(Self))
            .ok_or_else(|| format!("`{text}` is not a time from \"100ms\" to \"5m\""))
    }
}

deserialize_from_text!(TimeLimit, Floor, Interval);
