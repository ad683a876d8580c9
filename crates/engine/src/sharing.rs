//! Which messages of a conversation the repository's other sessions may search.
//!
//! A history can hold text from another repository, from a time when the session was off, or from
//! before the gateway saw it. So only what the gateway has seen happen since then is shared.

use std::path::{Path, PathBuf};

use conversation::{Digest, History};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Sharing {
    /// The repository in which the last step was made.
    repository: Option<PathBuf>,
    /// The root of the last step's history, and the index of its first message that is shared.
    start: Option<(Digest, usize)>,
}

impl Sharing {
    pub fn handle_step(&mut self, history: &History, repository: Option<&Path>, is_off: bool) {
        let count = history.message_count();
        let has_moved = self.repository.as_deref().is_some_and(|last| Some(last) != repository);
        let first = match self.start {
            // The step's reply is withheld too.
            _ if is_off => count + 1,
            _ if has_moved => count,
            None if history.turns().is_empty() => 0,
            None => count,
            Some((root, first)) if root == history.root() => first,
            // The client's own summary opens the new history, and may tell of what was withheld.
            Some((_, first)) => first.min(1),
        };
        self.start = Some((history.root(), first));
        if self.repository.as_deref() != repository {
            self.repository = repository.map(Path::to_owned);
        }
    }

    /// The repository that may see this history, and the index of the first message that it may see.
    pub fn of(&self, history: &History) -> Option<(PathBuf, usize)> {
        let (_, first) =
            self.start.filter(|(root, first)| *first == 0 || *root == history.root())?;
        Some((self.repository.clone()?, first))
    }
}
