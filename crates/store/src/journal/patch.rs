//! What was put into a JSON or TOML file of the user's, which tells our values from theirs.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Patch {
    pub edits: Vec<Edit>,
    /// Kept only where undoing the edits does not give back the same bytes.
    pub original: Option<Original>,
}

/// `at` is the names that lead from the top of the file to the place.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "edit", rename_all = "kebab-case")]
pub enum Edit {
    /// An empty object or array, which goes when it is empty again.
    Create {
        at: Vec<String>,
        empty: Value,
    },
    /// `theirs` is the value that ours replaced, as it was spelt.
    Set {
        at: Vec<String>,
        ours: Value,
        theirs: Option<String>,
    },
    Append {
        at: Vec<String>,
        ours: Value,
    },
    /// An entry of the user's, in a TOML file, that is named by a position which ours have moved.
    /// Undoing names it `to`.
    Rename {
        at: Vec<String>,
        to: String,
    },
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Original {
    /// A digest of what undoing the edits leaves, if the user has changed nothing since.
    pub undone: String,
    pub layout: Layout,
}

/// How a file was laid out. Its text is never kept, since that may hold keys.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    NoFile,
    Blank(String),
    /// Each character of white space, with the count of other characters before it.
    Spaced(Vec<(usize, char)>),
}

impl Edit {
    /// The place, and what we put there.
    pub fn ours(&self) -> Option<(&[String], &Value)> {
        match self {
            Self::Create { at, empty: ours }
            | Self::Set { at, ours, .. }
            | Self::Append { at, ours } => Some((at, ours)),
            Self::Rename { .. } => None,
        }
    }
}
