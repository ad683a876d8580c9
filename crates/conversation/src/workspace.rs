//! What only the session's files know: the state that the client reads afresh when it compacts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Workspace {
    /// CLAUDE.md and its like, in the client's order.
    pub instructions: Vec<InstructionFile>,
    /// The client's transcript lists the instruction files that it loaded, so none is overlooked.
    pub lists_all_instructions: bool,
    /// The instruction files that were loaded on demand, by path. `None` if one is gone.
    pub nested: BTreeMap<String, Option<String>>,
    /// The index of the auto-memory.
    pub memory: Option<InstructionFile>,
    /// The path and the text of the plan.
    pub plan: Option<(String, String)>,
    pub git: Option<GitState>,
    /// What the user typed in mid-turn, by the client's transcript. `None` if there is none to ask.
    pub typed_mid_turn: Option<Vec<String>>,
    pub is_subagent: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct InstructionFile {
    pub path: String,
    /// Whose it is, in the client's words.
    pub label: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct GitState {
    pub branch: String,
    /// `None` if git was too slow.
    pub status: Option<String>,
    pub commits: String,
}
