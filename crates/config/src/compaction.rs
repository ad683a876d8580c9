//! The `[compaction]` settings.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Folders;
use crate::units::{Period, Tokens, deserialize_from_text};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Compaction {
    /// Off, no new summary is written. Those in force stay, since a session may not fit without.
    pub enabled: bool,
    pub threshold: Threshold,
    /// The least time between two summaries. It yields when the window is near.
    pub min_interval: Period,
    pub form: Form,
    /// The budget for the user's own words, which are kept verbatim beside a summary. That for
    /// the whole dialogue follows from it.
    #[serde(deserialize_with = "crate::units::thousands")]
    pub verbatim: Tokens,
    /// The user's text that is added to the instructions for every summary.
    #[serde(deserialize_with = "instructions")]
    pub instructions: String,
    pub notices: Notices,
    /// Have `run` show our status line, where the user has none of their own.
    pub status_line: bool,
    /// Folders, such as repositories, in which no summary is written.
    pub exclude: Folders,
}

impl Default for Compaction {
    fn default() -> Self {
        Self {
            enabled: true,
            threshold: Threshold::Auto,
            min_interval: Period::default(),
            form: Form::Auto,
            verbatim: Tokens(8_000),
            instructions: String::new(),
            notices: Notices::Brief,
            status_line: false,
            exclude: Folders::default(),
        }
    }
}

/// The size of context at which a summary starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// A summary starts at the size where it begins to pay for itself.
    Auto,
    Fixed(Tokens),
}

impl FromStr for Threshold {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        match text.parse() {
            Ok(tokens) if tokens >= LOWEST_THRESHOLD => Ok(Self::Fixed(tokens)),
            _ => Err(format!(
                "`{text}` is not a threshold: write \"auto\", or at least {LOWEST_THRESHOLD} \
                 tokens, such as 400000 or \"400k\""
            )),
        }
    }
}

impl Serialize for Threshold {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::Fixed(tokens) => tokens.serialize(serializer),
        }
    }
}

deserialize_from_text!(Threshold, Notices);

/// How much the user is told in their client. Overflow is announced at every level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notices {
    /// Written `false`.
    Off,
    /// Written `true`: a swap, a failure, and what needs the user's attention.
    Brief,
    /// Notices also show each step of a summary, and the summaries of subagents.
    All,
}

impl FromStr for Notices {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*text.to_lowercase() {
            "false" | "off" => Ok(Self::Off),
            "true" | "on" => Ok(Self::Brief),
            "all" => Ok(Self::All),
            _ => Err(format!("`{text}` is not one of: true, false, all")),
        }
    }
}

impl Serialize for Notices {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::All => serializer.serialize_str("all"),
            level => serializer.serialize_bool(*level == Self::Brief),
        }
    }
}

/// How a summary is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// The API's signed compaction where it works and reads the cache, and text elsewhere.
    Auto,
    /// Always an ordinary reply to an instruction.
    Text,
}

/// Why a compaction was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Trigger {
    /// The context reached the threshold, or a limit of the API.
    Size,
    /// The session was left unused, and its cache was about to expire.
    Idle,
    /// The user asked pauseless for it.
    Manual,
    /// The client asked for it.
    Client,
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn instructions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.chars().count() > MAX_INSTRUCTION_CHARS {
        return Err(D::Error::custom(format!(
            "that is too long: write at most {MAX_INSTRUCTION_CHARS} characters"
        )));
    }
    Ok(text)
}

/// The API takes 16,384 in all, with our own instructions and a command's focus.
const MAX_INSTRUCTION_CHARS: usize = 4_000;
/// Catches a forgotten `k`.
const LOWEST_THRESHOLD: Tokens = Tokens(1_000);
