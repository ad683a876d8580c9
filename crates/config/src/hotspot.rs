//! The `[hotspot]` settings.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use url::Url;

use crate::Upstream;
use crate::awake::Interval;
use crate::units::{Period, deserialize_from_text};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hotspot {
    /// The network to join. Without one, the feature is off.
    pub name: Option<Name>,
    pub needs_lid_shut: bool,
    pub needs_session: bool,
    pub check_every: Interval,
    /// How many checks in a row must fail before the first join.
    pub misses: Misses,
    /// How long a join may take, and then again how long until the internet must answer.
    pub join_time: Interval,
    pub retry_after: Period,
    pub give_up_after: Period,
    /// Asked when the upstream does not answer. If one of them does, the network works.
    #[serde(deserialize_with = "witnesses")]
    #[schemars(with = "Vec<String>")]
    pub witnesses: Vec<Url>,
}

impl Default for Hotspot {
    fn default() -> Self {
        Self {
            name: None,
            needs_lid_shut: true,
            needs_session: true,
            check_every: Interval::seconds(5),
            misses: Misses(2),
            join_time: Interval::seconds(30),
            retry_after: Period::seconds(60),
            give_up_after: Period::seconds(30 * 60),
            witnesses: WITNESSES.map(|url| Url::parse(url).expect("a constant URL")).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Misses(pub u8);

impl FromStr for Misses {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (text.parse().ok().filter(|misses| *misses > 0).map(Self))
            .ok_or_else(|| format!("`{text}` is not a number of checks from 1 to {}", u8::MAX))
    }
}

deserialize_from_text!(Misses);

/// A Wi-Fi network's name, exactly as it was written: its spaces and letter case count.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match (1..=32).contains(&name.len()) && !name.contains(char::is_control) {
            true => Ok(Self(name)),
            false => Err("a network's name has 1 to 32 bytes, and no control characters".into()),
        }
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.0)
    }
}

fn witnesses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Url>, D::Error> {
    let urls = Vec::<String>::deserialize(deserializer)?;
    if urls.is_empty() {
        let problem = "name at least one witness, or an outage of the API would count as offline";
        return Err(de::Error::custom(problem));
    }
    urls.iter().map(|url| Upstream::parse_url(url).map_err(de::Error::custom)).collect()
}

/// Three operators. Two need no DNS, and one is for networks that block public resolvers.
const WITNESSES: [&str; 3] = ["https://1.1.1.1", "https://8.8.8.8", "https://www.apple.com"];
