//! The state of a session's files, which Claude Code reads afresh when it compacts and which no
//! request shows.

use std::collections::BTreeMap;

use conversation::{GitState, Workspace};
use serde::{Deserialize, Serialize};

use super::phrases;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct SessionFiles {
    /// The instruction files, such as CLAUDE.md, in the order in which the client loads them.
    pub instructions: Vec<InstructionFile>,
    /// The client's transcript lists the instruction files that it loaded, so `instructions` is
    /// known to be complete.
    pub lists_all_instructions: bool,
    /// The text of each instruction file that was loaded on demand, by its path. The text is `None`
    /// if the file is gone.
    pub nested: BTreeMap<String, Option<String>>,
    /// The index file of the client's automatic memory.
    pub memory: Option<InstructionFile>,
    /// The path and the text of the session's plan file.
    pub plan: Option<(String, String)>,
    pub git: Option<GitState>,
    /// The messages that the user typed in mid-turn, according to the client's transcript. `None`
    /// if there is no transcript to read.
    pub typed_mid_turn: Option<Vec<String>>,
    pub is_subagent: bool,
}

impl SessionFiles {
    /// Parses what the swap task has printed.
    pub fn read(workspace: Option<&Workspace>) -> Option<Self> {
        Self::deserialize(&workspace?.0).ok()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct InstructionFile {
    pub path: String,
    /// The client's description of whose instructions these are.
    pub label: String,
    pub text: String,
}

/// The path of each instruction file that the client has quoted in `text`, and its size there.
pub fn instruction_files_in(text: &str) -> Vec<(String, usize)> {
    let (mut files, mut is_inside) = (Vec::new(), false);
    for line in text.split_inclusive('\n') {
        if let Some(path) = heading_path(line.trim_end()) {
            files.push((path.to_owned(), 0));
            is_inside = true;
        }
        is_inside &= !line.starts_with("</system-reminder>");
        if let Some((_, size)) = files.last_mut().filter(|_| is_inside) {
            *size += line.len();
        }
    }
    files
}

fn heading_path(line: &str) -> Option<&str> {
    let heading = line.strip_prefix(phrases::FILE_CONTENTS)?.strip_suffix(':')?;
    let path = heading.strip_suffix(')').and_then(|it| it.rsplit_once(" ("));
    Some(path.map_or(heading, |(path, _)| path)).filter(|path| path.starts_with('/'))
}
