//! What was put into a JSON file of the user's, which tells our values from theirs.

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
    /// `theirs` is the JSON of the value that ours replaced.
    Set {
        at: Vec<String>,
        ours: Value,
        theirs: Option<String>,
    },
    Append {
        at: Vec<String>,
        ours: Value,
    },
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Original {
    /// What undoing the edits leaves, if the user has changed nothing since.
    pub undone: String,
    /// `None` if there was no file.
    pub text: Option<String>,
}
