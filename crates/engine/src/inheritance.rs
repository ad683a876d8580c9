//! Which summary's findings outlast the client's own compaction.
//!
//! The client's new history matches no checkpoint, so the conversation remembers the last one. Its
//! findings are restated beside the client's summary, and the next summary of ours takes them over.

use conversation::Digest;
use serde::{Deserialize, Serialize};

use crate::history::HistoryIndex;

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Inheritance {
    /// What the present history has inherited, with the root of that history.
    present: Option<(Digest, Inherited)>,
    /// What the client's next history will inherit, with the root of the one that it replaces. The
    /// client may never use the compaction that it has asked for.
    pending: Option<(Digest, Inherited)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Inherited {
    /// The key of the last checkpoint before the client's compaction.
    pub checkpoint: Option<Digest>,
    /// The history lacks the findings or the user's pins, so a view has to add them.
    needs_view: bool,
}

impl Inheritance {
    /// The client has asked to compact `history`, of which `checkpoint` is the newest summary.
    pub fn handle_compaction(
        &mut self,
        history: &impl HistoryIndex,
        checkpoint: Option<Digest>,
        has_pins: bool,
    ) {
        let checkpoint = checkpoint.or(self.checkpoint_of(history));
        let needs_view = checkpoint.is_some() || has_pins;
        self.pending = Some((history.root(), Inherited { checkpoint, needs_view }));
    }

    /// The client's next history will hold the findings and the pins itself. Returns the checkpoint
    /// that has those findings.
    pub fn handle_restated(&mut self) -> Option<Digest> {
        let (_, inherited) = self.pending.as_mut()?;
        inherited.needs_view = false;
        inherited.checkpoint
    }

    /// A step has come, which may be the first with the history that the client's compaction made.
    pub fn handle_step(&mut self, history: &impl HistoryIndex, is_off: bool) {
        let is_known = self.of(history).is_some();
        let is_new = |(replaced, _): &mut (Digest, Inherited)| {
            !is_known && history.continues_a_summary() && history.root() != *replaced
        };
        if let Some((_, mut inherited)) = self.pending.take_if(is_new) {
            inherited.needs_view &= !is_off;
            self.present = Some((history.root(), inherited));
        }
    }

    pub fn checkpoint_of(&self, history: &impl HistoryIndex) -> Option<Digest> {
        self.of(history)?.checkpoint
    }

    /// What a view of this history has to add if it has no summary of ours.
    pub fn to_restate(&self, history: &impl HistoryIndex) -> Option<Inherited> {
        self.of(history).filter(|inherited| inherited.needs_view)
    }

    fn of(&self, history: &impl HistoryIndex) -> Option<Inherited> {
        self.present.filter(|(root, _)| *root == history.root()).map(|(_, inherited)| inherited)
    }
}
