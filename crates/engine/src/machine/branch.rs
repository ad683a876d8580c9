//! The branches of a conversation.
//!
//! A request that does not extend the last one may be a rewind, or may come from a second terminal
//! that has the same session open. Nothing tells the two apart, so the old branch is kept.

use std::collections::VecDeque;

use conversation::Digest;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::reattach::Coverage;
use super::{JobId, RequestId};
use crate::catalog::Reason;
use crate::history::HistoryIndex;
use crate::policy::{Reply, Size};
use crate::view::ResolvedView;

/// A run of requests of which each extends the one before.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Branch {
    /// Unique among the branches. Stored ones have their position.
    pub id: u64,
    /// The last request whose reply has begun, and where its history ended.
    #[serde(skip)]
    pub request: RequestId,
    pub tip: Digest,
    /// The first key of its history, which changes when the client compacts.
    pub root: Option<Digest>,
    pub view: LastView,
    pub reply: Option<Reply>,
    pub size: Size,
    pub summary: SummaryPhase,
    /// What the summary in force covers, and what the written one does.
    pub coverage: Option<Coverage>,
    pub waiting_coverage: Option<Coverage>,
    pub last_summary_start: Option<Timestamp>,
    /// The user has been told that the threshold is near.
    pub warned: bool,
    /// The requests that went in the present view, oldest first.
    #[serde(skip)]
    pub cache_points: VecDeque<CachePoint>,
}

/// The summary that is on its way to a branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "Option<Digest>", into = "Option<Digest>")]
pub(super) enum SummaryPhase {
    #[default]
    None,
    /// A job does not outlast the process, so this is stored as `None`.
    Writing(JobId),
    /// The key of its checkpoint, whose state says whether it is held or ready.
    Written(Digest),
}

impl From<Option<Digest>> for SummaryPhase {
    fn from(key: Option<Digest>) -> Self {
        key.map_or(Self::None, Self::Written)
    }
}

impl From<SummaryPhase> for Option<Digest> {
    fn from(phase: SummaryPhase) -> Self {
        match phase {
            SummaryPhase::Written(key) => Some(key),
            SummaryPhase::None | SummaryPhase::Writing(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct LastView {
    pub serial: u64,
    pub checkpoint: Option<Digest>,
    pub restored: bool,
}

impl From<&ResolvedView> for LastView {
    fn from(view: &ResolvedView) -> Self {
        Self {
            serial: view.serial(),
            checkpoint: view.base().map(|base| base.checkpoint.key),
            restored: view.reason() == Some(Reason::Restore),
        }
    }
}

/// Where a request ended. The prompt cache has an entry there, so a summary can cut there.
#[derive(Clone, Copy, Debug)]
pub(super) struct CachePoint {
    pub anchor: Digest,
    pub tokens: u64,
    pub started: Timestamp,
}

impl Branch {
    pub fn add_cache_point(&mut self, point: CachePoint) {
        if self.cache_points.len() == MAX_CACHE_POINTS {
            self.cache_points.pop_front();
        }
        self.cache_points.push_back(point);
    }
}

/// The id of the branch that the history extends by the least.
pub(super) fn extended_by(branches: &[Branch], history: &impl HistoryIndex) -> Option<u64> {
    history.anchors().find_map(|(anchor, _)| {
        branches.iter().find(|branch| branch.tip == anchor).map(|branch| branch.id)
    })
}

/// Moves the branch with this id to the front. If there is none, a new one starts there as a copy of
/// the branch that the history left last.
pub(super) fn select(branches: &mut Vec<Branch>, id: Option<u64>, history: &impl HistoryIndex) {
    if let Some(position) = branches.iter().position(|branch| Some(branch.id) == id) {
        return branches[..=position].rotate_right(1);
    }
    let passed = |anchor| {
        let has_point = |branch: &&Branch| branch.cache_points.iter().any(|at| at.anchor == anchor);
        branches.iter().find(has_point)
    };
    let nearest = history.anchors().take(MAX_CACHE_POINTS).find_map(|(anchor, _)| passed(anchor));
    let parent = nearest.or(branches.first()).cloned().unwrap_or_default();
    let id = branches.iter().map(|branch| branch.id + 1).max().unwrap_or(0);
    branches.insert(0, Branch { id, ..parent });
    branches.truncate(MAX_BRANCHES);
}

const MAX_BRANCHES: usize = 4;
const MAX_CACHE_POINTS: usize = 64;
