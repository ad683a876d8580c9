//! Keeping a conversation's summaries when the client rewrites what it has attached to old messages.
//!
//! Checkpoints are found by content, so that no other session meets them. The client may write its
//! instruction files or its memory into the first message anew, which changes all content keys. A
//! branch therefore remembers where its own summaries end in the dialogue. If a request has that
//! dialogue with other attachments, the checkpoint is copied to the new content.
//!
//! A rewind that attaches another file first sends a request without that dialogue, and the branch
//! that starts there has forgotten the summary.

use std::sync::Arc;

use conversation::{Digest, Turn};
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::branch::SummaryPhase;
use super::request::Exchange;
use super::{Context, Machine, Next, Request, RequestId};
use crate::catalog::{Checkpoint, CheckpointState, Match, Source};
use crate::history::HistoryIndex;

/// One of a branch's own checkpoints, and the dialogue that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Coverage {
    checkpoint: Digest,
    dialogue: Digest,
    /// The same messages with their attachments.
    content: Digest,
}

impl Coverage {
    /// For a checkpoint of the first `cut` messages of this history.
    pub fn new(checkpoint: Digest, history: &impl HistoryIndex, cut: usize) -> Option<Self> {
        let (content, _) = history.anchors().find(|(_, count)| *count == cut)?;
        Some(Self { checkpoint, dialogue: history.digest(cut), content })
    }

    /// The turn that follows the covered dialogue in this history, if other text is attached to it.
    pub fn reattached_turn(&self, history: &impl HistoryIndex) -> Option<Turn> {
        let turn =
            history.content_turns().rfind(|turn| history.digest(turn.start) == self.dialogue);
        turn.filter(|turn| turn.before != self.content)
    }
}

impl<R: Request + Clone> Machine<R> {
    /// Takes the result of [`Next::Copy`]: the copy, or `None` if the text is gone.
    pub fn handle_copy(
        &mut self,
        id: RequestId,
        from: Digest,
        copy: Option<Arc<Checkpoint>>,
        cx: &mut Context,
    ) -> Next {
        self.with_exchange(id, cx, |machine, exchange, cx| {
            match copy {
                Some(copy) => {
                    let (old, new) = (SummaryPhase::Written(from), SummaryPhase::Written(copy.key));
                    machine.replace_phase(old, new);
                    cx.catalog.add_checkpoint(copy);
                }
                None => cx.catalog.remove(from),
            }
            machine.locate_view(exchange, cx)
        })
    }

    /// Notes what the first branch's summaries cover of the request that has just been answered.
    pub(super) fn follow_coverage(&mut self, exchange: &Exchange<R>, cx: &Context) {
        let (history, branch) = (exchange.request.history(), &mut self.state.branches[0]);
        let cover = |found: &Match| Coverage::new(found.checkpoint.key, history, found.cut);
        branch.coverage = exchange.attempt.sent.base().and_then(cover);
        if let SummaryPhase::Written(key) = branch.summary {
            branch.waiting_coverage = cx.catalog.find(history, key).as_ref().and_then(cover);
        }
    }

    /// Whether this checkpoint is a copy of the one with the key `original`.
    pub(super) fn is_copy(checkpoint: &Checkpoint, original: Option<Digest>, cx: &Context) -> bool {
        let original = original.and_then(|key| cx.catalog.checkpoint(key));
        original.is_some_and(|it| it.serial == checkpoint.serial && it.key != checkpoint.key)
    }

    /// The copy that this request needs before its view can be found.
    pub(super) fn plan_copy(&self, exchange: &Exchange<R>, cx: &Context) -> Option<Next> {
        let (history, branches) = (exchange.request.history(), &self.state.branches);
        let extended = branches.iter().find(|branch| Some(branch.id) == exchange.branch);
        let branch = extended.or(branches.first())?;
        // The summary in force matches any history that extends the last one.
        let in_force = branch.coverage.filter(|_| extended.is_none());
        let waiting = branch.waiting_coverage;
        let waiting = waiting.filter(|it| branch.summary == SummaryPhase::Written(it.checkpoint));
        in_force.into_iter().chain(waiting).find_map(|coverage| {
            let old = cx.catalog.checkpoint(coverage.checkpoint)?;
            let turn = coverage.reattached_turn(history)?;
            let source = Source::new(history, turn.start, turn.key);
            let key = source.key_with_omission(old.omitted_tokens);
            let is_needed = old.state != CheckpointState::Declined
                && old.source.has_media_of(history, turn.start)
                && cx.catalog.checkpoint(key).is_none();
            is_needed.then(|| {
                debug!(request = exchange.id.0, from = ?old.key, "the attachments have changed");
                // The serial stays, and says that both hold one summary.
                let (made_under, dollars) = (None, None);
                let copy =
                    Checkpoint { key, source, made_under, dollars, ..Checkpoint::clone(&old) };
                Next::Copy { from: old.key, copy: Arc::new(copy) }
            })
        })
    }
}
