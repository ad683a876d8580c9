//! Which summaries and views there are, and which of them a history matches.
//!
//! Both are found by a history's content, attachments included, and not by its session. So they
//! follow a resume or a fork, a rewind falls back to the ones before it, and neither a subagent
//! nor another project with the same dialogue ever meets them.

mod index;
mod legacy;
mod recent;
mod source;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;

use config::compaction::Trigger;
use conversation::Digest;
use conversation::view::Layout;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use index::{Index, Record};
pub use recent::RecentViews;
pub use source::Source;

use crate::history::HistoryIndex;

/// A summary that may be sent in place of its [`Source`].
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Checkpoint {
    /// The key that the checkpoint is stored under. A new checkpoint has [`Source::key`].
    pub key: Digest,
    pub source: Source,
    /// Orders checkpoints and views by when they were made.
    pub serial: u64,
    /// The view whose very bytes were summarised: [`RAW`] for none, and `None` for a request that
    /// had to be changed. Only on that view is the thinking in the tail still valid.
    pub made_under: Option<u64>,
    /// Whether the summary has a signed block.
    pub signed: bool,
    pub state: CheckpointState,
    pub trigger: Trigger,
    pub created: Timestamp,
    /// The tokens of the context that was summarised.
    pub covered_tokens: u64,
    /// The tokens of the summary and the carried state together.
    #[serde(rename = "lead_tokens")]
    pub inserted_tokens: u64,
    /// How many of the replaced tokens no model has summarised.
    #[serde(default)]
    pub omitted_tokens: u64,
    pub dollars: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckpointState {
    /// The checkpoint is swapped in at the next request that matches.
    Active,
    /// The summary was written while idle, for a user who returns after the cache has expired.
    Held,
    /// The checkpoint is passed over, except by a request that would not fit without it.
    Declined,
}

/// How a history is sent from one request on. Branches that repeat a request may each have their
/// own view of it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct View {
    /// The key that the view is stored under.
    pub key: Digest,
    /// The dialogue of the view's first request, as [`RecentViews`] has it.
    #[serde(rename = "place")]
    pub dialogue: Digest,
    /// The content of the view's first request, by which the view is found.
    pub anchor: Digest,
    pub serial: u64,
    /// The key of the view's checkpoint. `None` for the full history.
    pub checkpoint: Option<Digest>,
    pub drop_thinking: bool,
    pub reason: Reason,
}

impl View {
    /// A view that begins with this request.
    pub fn new(
        history: &impl HistoryIndex,
        serial: u64,
        checkpoint: Option<Digest>,
        drop_thinking: bool,
        reason: Reason,
    ) -> Self {
        let anchor = history.content_end();
        let key = anchor.then(Digest::of(&[b"view", &serial.to_le_bytes()]));
        Self {
            key,
            dialogue: history.digest(history.message_count()),
            anchor,
            serial,
            checkpoint,
            drop_thinking,
            reason,
        }
    }
}

/// Why a view was made.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Swap,
    /// The upstream rejected a view with a later checkpoint.
    StepBack,
    /// The user went back to this view, which holds until the window forces a summary, or they ask for one.
    Restore,
}

/// Stands for the serial of the client's own, unchanged history.
pub const RAW: u64 = 0;

/// A checkpoint that a history matches.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    pub checkpoint: Arc<Checkpoint>,
    /// How many of the history's messages the checkpoint replaces.
    pub cut: usize,
}

/// A stored view, located in one history.
#[derive(Clone, Debug, PartialEq)]
pub struct LocatedView {
    pub view: Arc<View>,
    pub base: Option<Match>,
    pub layout: Layout,
}

/// The heads of all checkpoints and views. Their texts are in the storage. Only a machine adds a
/// new head, once the text is stored.
#[derive(Default)]
pub struct Catalog {
    checkpoints: Index<Checkpoint>,
    views: Index<View>,
    /// The views that only the request which made them has used so far.
    provisional: HashSet<Digest>,
    last_serial: u64,
}

impl Catalog {
    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// Conversations remember serials whose records may be gone, so a restart must not reuse one.
    pub fn start_at(&mut self, now: Timestamp) {
        self.last_serial = self.last_serial.max(now.as_millisecond().unsigned_abs());
    }

    /// Adds the checkpoint, in place of any with the same key.
    pub fn add_checkpoint(&mut self, checkpoint: Arc<Checkpoint>) {
        self.last_serial = self.last_serial.max(checkpoint.serial);
        self.checkpoints.insert(checkpoint);
    }

    /// Adds the view, in place of any with the same key.
    pub fn add_view(&mut self, view: Arc<View>) {
        self.last_serial = self.last_serial.max(view.serial);
        self.views.insert(view);
    }

    /// Takes in the heads that `stored` has and this catalog lacks.
    pub fn restore_from(&mut self, stored: Self) {
        self.last_serial = self.last_serial.max(stored.last_serial);
        self.checkpoints.fill_from(stored.checkpoints);
        self.views.fill_from(stored.views);
    }

    pub fn checkpoint(&self, key: Digest) -> Option<Arc<Checkpoint>> {
        self.checkpoints.get(key).cloned()
    }

    pub fn view(&self, key: Digest) -> Option<Arc<View>> {
        self.views.get(key).cloned()
    }

    /// Takes out the checkpoint or the view with this key.
    pub fn remove(&mut self, key: Digest) {
        self.checkpoints.remove(key);
        self.views.remove(key);
    }

    /// The view that the history's latest request was sent in.
    pub fn in_force(
        &self,
        history: &impl HistoryIndex,
        recent: &RecentViews,
    ) -> Option<LocatedView> {
        if self.views.is_empty() {
            return None;
        }
        let last_sent = LazyCell::new(|| recent.last_sent(history));
        let find = |is_same: fn(&u64, &u64) -> bool| {
            history.anchors().find_map(|(anchor, count)| {
                let is_own = |view: &&Arc<View>| match *last_sent {
                    // A branch keeps to the view that it has had.
                    Some(sent) if sent.count >= count => is_same(&view.serial, &sent.serial),
                    // The branch has not sent this request, so a view made for it is another's.
                    Some(_) => count < history.message_count(),
                    None => true,
                };
                let mut views = self.views.newest_first(anchor).filter(is_own);
                views.find_map(|view| self.locate(history, view, count))
            })
        };
        // If that view has been deleted, an older one serves.
        let had_view = || {
            LazyCell::get(&last_sent)
                .is_some_and(|sent| sent.is_some_and(|sent| sent.serial != RAW))
        };
        find(u64::eq).or_else(|| had_view().then(|| find(u64::lt))?)
    }

    /// The view [in force](Self::in_force), for a request that is going to be sent in it.
    pub fn claim_view(
        &mut self,
        history: &impl HistoryIndex,
        recent: &RecentViews,
    ) -> Option<LocatedView> {
        let located = self.in_force(history, recent)?;
        // The request that made the view may still be trying it, and must not remove it now.
        self.provisional.remove(&located.view.key);
        Some(located)
    }

    /// Marks a view that a request is about to try.
    pub fn propose_view(&mut self, key: Digest) {
        self.provisional.insert(key);
    }

    /// Ends a view's trial. Returns true if the view is removed, because it was not kept and no
    /// other request has claimed it.
    pub fn settle_view(&mut self, key: Digest, kept: bool) -> bool {
        let is_removed = self.provisional.remove(&key) && !kept;
        if is_removed {
            self.views.remove(key);
        }
        is_removed
    }

    /// Locates a view that began after `count` messages. `None` if its checkpoint does not match.
    fn locate(
        &self,
        history: &impl HistoryIndex,
        view: &Arc<View>,
        count: usize,
    ) -> Option<LocatedView> {
        let base = match view.checkpoint {
            Some(key) => Some(self.find(history, key)?),
            None => None,
        };
        let cut = base.as_ref().map_or(0, |base| base.cut);
        let layout = Layout { cut, start_index: count, drop_thinking: view.drop_thinking };
        (cut < count).then(|| LocatedView { view: view.clone(), base, layout })
    }

    /// The checkpoint with this key, if it may stand for a start of this history.
    pub fn find(&self, history: &impl HistoryIndex, key: Digest) -> Option<Match> {
        let checkpoint = self.checkpoints.get(key)?;
        let source = &checkpoint.source;
        let cut = history.content_turns().rfind(|turn| turn.key == source.anchor)?.start;
        source.has_media_of(history, cut).then(|| Match { checkpoint: checkpoint.clone(), cut })
    }

    /// The checkpoints that may stand for a start of this history, the longest start first.
    pub fn matches<'a>(
        &'a self,
        history: &'a impl HistoryIndex,
    ) -> impl Iterator<Item = Match> + 'a {
        let searched = if self.checkpoints.is_empty() { 0 } else { usize::MAX };
        history.content_turns().rev().take(searched).flat_map(move |turn| {
            (self.checkpoints.newest_first(turn.key))
                .filter(move |checkpoint| checkpoint.source.has_media_of(history, turn.start))
                .map(move |checkpoint| Match { checkpoint: checkpoint.clone(), cut: turn.start })
        })
    }

    /// The deepest checkpoint of this history that leaves nothing unsummarised.
    pub fn deepest_without_omission(&self, history: &impl HistoryIndex) -> Option<Match> {
        self.matches(history).find(|found| found.checkpoint.omitted_tokens == 0)
    }

    /// Whether `checkpoint` holds the summary of the checkpoint `original`, for other attachments.
    pub fn is_copy(&self, checkpoint: &Checkpoint, original: Option<Digest>) -> bool {
        let original = original.and_then(|key| self.checkpoints.get(key));
        original.is_some_and(|it| it.serial == checkpoint.serial && it.key != checkpoint.key)
    }

    /// The checkpoints that cover more than the view in force. A checkpoint that this view went back
    /// from counts as declined.
    pub fn newer(
        &self,
        history: &impl HistoryIndex,
        in_force: Option<&LocatedView>,
    ) -> Vec<(Match, CheckpointState)> {
        let covered = in_force.map_or(0, |located| located.layout.cut);
        let went_back =
            in_force.map(|located| &located.view).filter(|view| view.reason != Reason::Swap);
        let with_state = |found: Match| {
            let declined = went_back.is_some_and(|view| found.checkpoint.serial < view.serial);
            let state = if declined { CheckpointState::Declined } else { found.checkpoint.state };
            (found, state)
        };
        let omitted = |found: &Match| found.checkpoint.omitted_tokens;
        let base = in_force.and_then(|located| located.base.as_ref());
        let covers_more = |found: &Match| {
            found.cut > covered || base.is_some_and(|base| omitted(found) < omitted(base))
        };
        let deep_enough = self.matches(history).take_while(|found| found.cut >= covered);
        deep_enough.filter(covers_more).map(with_state).collect()
    }
}

impl Record for Checkpoint {
    fn key(&self) -> Digest {
        self.key
    }

    fn anchor(&self) -> Digest {
        self.source.anchor
    }

    fn serial(&self) -> u64 {
        self.serial
    }

    fn is_legacy(&self) -> bool {
        self.source.anchor == self.key
    }
}

impl Record for View {
    fn key(&self) -> Digest {
        self.key
    }

    fn anchor(&self) -> Digest {
        self.anchor
    }

    fn serial(&self) -> u64 {
        self.serial
    }

    fn is_legacy(&self) -> bool {
        self.anchor == self.dialogue
    }
}
