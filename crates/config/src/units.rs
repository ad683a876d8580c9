//! Quantities as people write them: `400k`, `30m`, `2GB`, `$5`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A number of tokens: `400000`, `"400k"` or `"0.4M"`. It displays rounded, as `400k`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Tokens(pub u64);

impl FromStr for Tokens {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        scaled(text, &[("k", 1e3), ("m", 1e6), ("", 1.0)])
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a number of tokens: write 400000 or \"400k\""))
    }
}

impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self.0 {
            count @ ..1_000 => count.to_string(),
            count @ ..999_500 => format!("{}k", (count + 500) / 1_000),
            count => format!("{}M", (count as f64 / 1e5).round() / 10.0),
        })
    }
}

/// A number of bytes: `"500MB"` or `"2GB"`. It displays rounded, and is serialised exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        scaled(text, &[("kb", 1e3), ("mb", 1e6), ("gb", 1e9), ("tb", 1e12), ("", 1.0)])
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a size: write \"500MB\" or \"2GB\""))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scale, unit) = match self.0 {
            ..1_000_000 => (1e3, "kB"),
            1_000_000..1_000_000_000 => (1e6, "MB"),
            1_000_000_000..1_000_000_000_000 => (1e9, "GB"),
            _ => (1e12, "TB"),
        };
        write!(f, "{}{unit}", (self.0 as f64 / scale * 10.0).round() / 10.0)
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.to_string() {
            text if text.parse() == Ok(*self) => serializer.serialize_str(&text),
            _ => serializer.collect_str(&format_args!("{}MB", self.0 as f64 / 1e6)),
        }
    }
}

/// An amount of money: `5`, `0.2` or `"$5"`. It displays as `$1.50` or `-$0.25`, and where that
/// would hide it, as `$0.003`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Dollars(pub f64);

impl FromStr for Dollars {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (text.trim_start_matches('$').parse().ok())
            .filter(|amount| (0.0..1e9).contains(amount))
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not an amount of dollars: write 5 or 0.25"))
    }
}

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, amount) = (if self.0 < 0.0 { "-" } else { "" }, self.0.abs());
        f.pad(&match amount {
            ..0.000_05 => "$0.00".to_owned(),
            0.000_05..0.000_5 => format!("{sign}${amount:.4}"),
            0.000_5..0.005 => format!("{sign}${amount:.3}"),
            _ => format!("{sign}${amount:.2}"),
        })
    }
}

/// A share of 1. It displays as `12.3%`, and below 1% as `0.25%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(pub f64);

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = self.0 * 100.0;
        let digits = if percent.abs() < 1.0 { 2 } else { 1 };
        f.pad(&format!("{}{:.digits$}%", if percent <= -0.005 { "-" } else { "" }, percent.abs()))
    }
}

/// A length of time: `"90s"`, `"30m"`, `"1h 30m"` or `"30d"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Period(pub Duration);

impl Period {
    pub const MAX: Self = Self::seconds(100 * 366 * DAY_SECONDS);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        humantime::parse_duration(&text.to_lowercase())
            .ok()
            // Any time plus a period must stay within the calendar.
            .filter(|duration| *duration <= Self::MAX.0)
            .map(Self)
            .ok_or_else(|| {
                format!(
                    "`{text}` is not a time of up to 100 years: write \"90s\", \"30m\" or \"7d\""
                )
            })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // humantime would turn 90 days into months, days, hours, minutes and seconds.
        let days = self.0.as_secs() / DAY_SECONDS;
        let rest = self.0 - Duration::from_secs(days * DAY_SECONDS);
        match (days, humantime::format_duration(rest)) {
            (0, rest) => rest.fmt(f),
            (days, _) if rest.is_zero() => write!(f, "{days}d"),
            (days, rest) => write!(f, "{days}d {rest}"),
        }
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A time that was measured. It displays rounded: `45 s`, `3 min 5 s`, `2 h 10 min` or `3 d 4 h`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Elapsed(pub Duration);

impl Elapsed {
    pub fn seconds(seconds: f64) -> Self {
        Self(Duration::try_from_secs_f64(seconds).unwrap_or_default())
    }
}

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let both = |(large, large_unit), (small, small_unit)| match small {
            0 => format!("{large} {large_unit}"),
            _ => format!("{large} {large_unit} {small} {small_unit}"),
        };
        f.pad(&match self.0.as_secs_f64().round() as u64 {
            all @ ..60 => format!("{all} s"),
            all @ 60..3_600 => both((all / 60, "min"), (all % 60, "s")),
            all @ 3_600..DAY_SECONDS => both((all / 3_600, "h"), (all / 60 % 60, "min")),
            all => both((all / DAY_SECONDS, "d"), (all / 3_600 % 24, "h")),
        })
    }
}

/// `1 summary` or `2 summaries`.
pub fn counted<N: fmt::Display>(count: N, one: &str, many: &str) -> String {
    let count = count.to_string();
    format!("{count} {}", if count == "1" { one } else { many })
}

/// Deserializes a value from its text, or from a bare number as if that were quoted.
pub fn from_text<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = String>,
{
    text_of(deserializer)?.parse().map_err(de::Error::custom)
}

pub(crate) fn text_of<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    })
}

/// Reads zero or at least 1,000 tokens. A number in between has lost its `k`.
pub(crate) fn thousands<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tokens, D::Error> {
    match Tokens::deserialize(deserializer)? {
        Tokens(count @ 1..1_000) => Err(de::Error::custom(format!(
            "{count} tokens are too few to be meant: write \"{count}k\", or 0 for none"
        ))),
        tokens => Ok(tokens),
    }
}

macro_rules! deserialize_from_text {
    ($($name:ty),+) => {$(
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::units::from_text(deserializer)
            }
        }
    )+};
}
pub(crate) use deserialize_from_text;

deserialize_from_text!(Tokens, Size, Dollars, Period);

fn scaled(text: &str, units: &[(&str, f64)]) -> Option<u64> {
    let text = text.to_lowercase().replace('_', "");
    let (number, scale) =
        units.iter().find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)))?;
    let value = number.trim().parse::<f64>().ok()? * scale;
    (0.0..1e15).contains(&value).then_some(value.round() as u64)
}

const DAY_SECONDS: u64 = 86_400;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_stored_without_loss() {
        for text in ["2GB", "1.5GB", "500MB", "1kB", "1TB", "1234.567891MB"] {
            assert_eq!(serde_json::json!(text.parse::<Size>().unwrap()), text);
        }
    }

    #[test]
    fn small_amounts_and_long_times_stay_readable() {
        let dollars = [0.0, -1e-9, 0.000_24, -0.003, 1.5].map(|it| Dollars(it).to_string());
        assert_eq!(dollars, ["$0.00", "$0.00", "$0.0002", "-$0.003", "$1.50"]);
        let times =
            [0.2, 59.6, 185.0, 7_800.0, 273_600.0].map(|it| Elapsed::seconds(it).to_string());
        assert_eq!(times, ["0 s", "1 min", "3 min 5 s", "2 h 10 min", "3 d 4 h"]);
    }
}
