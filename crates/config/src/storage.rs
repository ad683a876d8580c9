//! The `[storage]` settings. Two of them delete, so neither takes a value with two readings.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::units::{Period, Size, text_of};

/// What is kept of conversations, and for how long.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    /// Off, no conversation text is written to disk: summaries last until the gateway stops.
    pub enabled: bool,
    /// How long a conversation is kept after its last use.
    #[serde(deserialize_with = "read_keep", serialize_with = "write_keep")]
    pub keep: Period,
    /// The size of the archive above which the least recently used conversations go.
    #[serde(deserialize_with = "read_max_size")]
    pub max_size: Size,
    pub recall: RecallScope,
}

/// What the model's `recall` tool searches beyond its own conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RecallScope {
    /// No other session is searched.
    Conversation,
    /// The repository's other sessions are searched, as far as their text has gone to the upstream
    /// and the account that answer now.
    #[default]
    Account,
    /// All of the repository's sessions are searched, whichever upstream or account they went to.
    Repository,
}

impl Storage {
    /// Limits that delete nothing, for when the user's are not known.
    pub const UNLIMITED: Self = Self {
        enabled: true,
        keep: Period::MAX,
        max_size: Size(u64::MAX),
        recall: RecallScope::Conversation,
    };
}

impl Default for Storage {
    fn default() -> Self {
        Self {
            enabled: true,
            keep: Period::seconds(30 * 86_400),
            max_size: Size(2_000_000_000),
            recall: RecallScope::default(),
        }
    }
}

fn read_keep<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Period, D::Error> {
    let text = text_of(deserializer)?;
    let keep: Period = text.parse().map_err(de::Error::custom)?;
    if keep.0.is_zero() {
        return Err(de::Error::custom(format!(
            "`{text}` could mean no time or no limit: write \"99y\" to keep everything, or set \
             `storage.enabled = false` to keep nothing"
        )));
    }
    // After hours, as in `1h 30m`, an `m` can only mean minutes.
    let lowercase = text.to_lowercase();
    let units = lowercase.split(|c: char| !c.is_alphabetic());
    if units.take_while(|unit| !unit.starts_with('h')).any(|unit| unit == "m") {
        return Err(de::Error::custom(format!(
            "`{text}` could mean minutes or months: write the unit out, as in \"6months\" or \"6min\""
        )));
    }
    Ok(keep)
}

/// Writes `storage.keep` in a form that [`read_keep`] accepts.
fn write_keep<S: Serializer>(keep: &Period, serializer: S) -> Result<S::Ok, S::Error> {
    let text = keep.to_string();
    let terms = text.split(' ').map(|term| match term.strip_suffix('m') {
        Some(minutes) => format!("{minutes}min"),
        None => term.to_owned(),
    });
    serializer.serialize_str(&terms.collect::<Vec<_>>().join(" "))
}

fn read_max_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
    let text = text_of(deserializer)?;
    let size: Size = text.parse().map_err(de::Error::custom)?;
    if size.0 == 0 {
        return Err(de::Error::custom(format!(
            "`{text}` could mean no room or no limit: write \"1TB\" to keep everything, or set \
             `storage.enabled = false` to keep nothing"
        )));
    }
    if !text.ends_with(char::is_alphabetic) && size.0 < MIN_UNITLESS_BYTES {
        return Err(de::Error::custom(format!(
            "`{text}` has no unit: write \"{text}MB\" or \"{text}GB\""
        )));
    }
    Ok(size)
}

/// A number this large can only be bytes.
const MIN_UNITLESS_BYTES: u64 = 10_000_000;
