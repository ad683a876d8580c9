//! What a client's transcripts record of its spending, for `pauseless usage`.
//!
//! `estimate` replays a conversation's sizes under other policies. This report prices what really
//! happened, so it needs each request's cache counts, and parses only the lines that have them.

use std::io::{self, BufRead};
use std::ops::ControlFlow;
use std::path::PathBuf;

use config::models::{Premium, Tier};
use engine::cost::Usage;
use engine::cost::plan::Reading;
use jiff::Timestamp;

use crate::transcript::for_each_line;

/// The billed requests of one transcript file, and whose they are.
#[derive(Debug, Default)]
pub struct UsageLog {
    /// The id of the session. A subagent's file has its parent's.
    pub session: Option<String>,
    pub folder: Option<PathBuf>,
    pub branch: Option<String>,
    /// The session's name in its client, and its first prompt. Neither is masked yet.
    pub name: Option<String>,
    pub prompt: Option<String>,
    /// The file shows signs that a subscription paid.
    pub shows_plan: bool,
    pub requests: Vec<Billed>,
    /// The ids of the file's models. [`Billed::model`] is an index into this list.
    pub models: Vec<String>,
    pub damaged_lines: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Billed {
    pub time: Timestamp,
    /// A hash of the subagent's id, or `None` in the main conversation.
    pub subagent: Option<u64>,
    pub model: usize,
    pub usage: Usage,
    pub premium: Premium,
    pub tier: Tier,
    /// A hash that is the same in every file that repeats this request.
    pub identity: Option<u64>,
    /// What the reply said of the plan's limits, if the client records that.
    pub reading: Reading,
}

impl UsageLog {
    /// Calls `take` for each line, which returns `None` if it cannot understand that line.
    pub fn read(
        input: impl BufRead,
        mut take: impl FnMut(&mut Self, &[u8]) -> Option<()>,
    ) -> io::Result<Self> {
        let mut log = Self::default();
        let partial_lines = for_each_line(input, |line| {
            let is_whole = line.starts_with(b"{") && line.ends_with(b"}");
            if !is_whole || take(&mut log, line).is_none() {
                log.damaged_lines += 1;
            }
            ControlFlow::Continue(())
        })?;
        // A line that holds large media, or is still being written, shows no damage.
        log.damaged_lines = log.damaged_lines.saturating_sub(partial_lines);
        Ok(log)
    }

    /// Returns the index of a model's id in `models`, and adds the id if it is new.
    pub fn model_number(&mut self, id: &str) -> usize {
        if !self.models.iter().any(|known| known == id) {
            self.models.push(id.to_owned());
        }
        self.models.iter().take_while(|known| *known != id).count()
    }

    /// Keeps the start of the session's first prompt, which is all that a title needs.
    pub fn offer_prompt(&mut self, text: &str) {
        self.prompt
            .get_or_insert_with(|| text[..text.floor_char_boundary(MAX_PROMPT_BYTES)].into());
    }
}

/// This is far more than a title has, so that a secret within the title is masked whole.
const MAX_PROMPT_BYTES: usize = 4_096;
