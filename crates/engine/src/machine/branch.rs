//! The branches of a conversation.
//!
//! A request that does not extend the last one may be a rewind, or may come from a second terminal
//! that has the same session open. Nothing tells the two apart, so the old branch is kept.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use conversation::Digest;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::output::{JobId, RequestId};
use crate::catalog::{Catalog, Checkpoint, CheckpointState, Match, Reason};
use crate::history::HistoryIndex;
use crate::policy::{Measurement, Size};
use crate::view::ResolvedView;

/// A conversation's last few branches, in the order in which they were last answered, newest first.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Branches(Vec<Branch>);

impl Branches {
    /// The branch that was answered last. `None` before the conversation's first reply.
    pub fn current(&self) -> Option<&Branch> {
        self.0.first()
    }

    pub fn current_mut(&mut self) -> Option<&mut Branch> {
        self.0.first_mut()
    }

    pub fn get(&self, id: Option<BranchId>) -> Option<&Branch> {
        self.0.iter().find(|branch| Some(branch.id) == id)
    }

    /// The branch to which the history adds the fewest messages.
    pub fn extended_by(&self, history: &impl HistoryIndex) -> Option<BranchId> {
        history.anchors().find_map(|(anchor, _)| {
            self.0.iter().find(|branch| branch.tip == anchor).map(|branch| branch.id)
        })
    }

    /// Makes the branch with this id the current one. If no branch has the id, a new branch starts
    /// as a copy of the branch that the history left last.
    pub fn select(&mut self, id: Option<BranchId>, history: &impl HistoryIndex) -> &mut Branch {
        let branches = &mut self.0;
        if let Some(position) = branches.iter().position(|branch| Some(branch.id) == id) {
            branches[..=position].rotate_right(1);
        } else {
            let passed = |anchor| {
                branches.iter().find(|it| it.cache_points.iter().any(|at| at.anchor == anchor))
            };
            let mut anchors = history.anchors().take(MAX_CACHE_POINTS);
            let nearest = anchors.find_map(|(anchor, _)| passed(anchor));
            let parent = nearest.or(branches.first()).cloned().unwrap_or_default();
            let id = BranchId(branches.iter().map(|branch| branch.id.0 + 1).max().unwrap_or(0));
            branches.insert(0, Branch { id, ..parent });
            branches.truncate(MAX_BRANCHES);
        }
        &mut branches[0]
    }

    /// Whether a later request than this one has been answered on the branch.
    pub fn is_overtaken(&self, request: RequestId, branch: Option<BranchId>) -> bool {
        self.get(branch).is_some_and(|branch| branch.request > request)
    }

    /// The measurement of the current branch's last step.
    pub fn last_step(&self) -> Option<Measurement> {
        self.current()?.last_step
    }

    /// The key of the checkpoint that the current branch's last step carried.
    pub fn checkpoint_in_force(&self) -> Option<Digest> {
        self.current()?.view.checkpoint
    }

    /// Whether the last step of any branch carried a summary.
    pub fn has_summary_in_force(&self) -> bool {
        self.0.iter().any(|branch| branch.view.checkpoint.is_some())
    }

    /// The job that writes a summary for the current branch.
    pub fn writing_job(&self) -> Option<JobId> {
        match self.current()?.summary {
            SummaryPhase::Writing(job) => Some(job),
            SummaryPhase::None | SummaryPhase::Written(_) => None,
        }
    }

    /// The summary that was written for the current branch, and is held or ready.
    pub fn waiting_summary(&self, catalog: &Catalog) -> Option<Arc<Checkpoint>> {
        let SummaryPhase::Written(key) = self.current()?.summary else { return None };
        catalog.checkpoint(key).filter(|found| found.state != CheckpointState::Declined)
    }

    /// Whether the current branch's next request is to carry a new summary.
    pub fn is_swap_due(&self, catalog: &Catalog) -> bool {
        self.waiting_summary(catalog).is_some_and(|found| found.state == CheckpointState::Active)
    }

    /// The waiting summary, if it is ready or covers nearly as much as a new summary would.
    pub fn fresh_summary(&self, catalog: &Catalog) -> Option<Arc<Checkpoint>> {
        let (found, step) = self.waiting_summary(catalog).zip(self.last_step())?;
        let covers_most = step.context <= found.covered_tokens + found.covered_tokens / 5;
        (found.state == CheckpointState::Active || covers_most).then_some(found)
    }

    /// Whether the checkpoint was written for one of these branches, or is a copy of one in force.
    pub fn owns(&self, checkpoint: &Checkpoint, catalog: &Catalog) -> bool {
        self.0.iter().any(|branch| {
            branch.summary == SummaryPhase::Written(checkpoint.key)
                || catalog.is_copy(checkpoint, branch.view.checkpoint)
        })
    }

    /// The summaries that a request may need copied because its attachments have changed.
    /// `extended` is the branch that the request extends.
    pub fn coverages(&self, extended: Option<BranchId>) -> impl Iterator<Item = Coverage> + use<> {
        let extended = self.get(extended);
        let branch = extended.or(self.current());
        // The summary in force matches any history that extends the branch, so it needs no copy.
        let in_force = if extended.is_none() { branch.and_then(|it| it.coverage) } else { None };
        let waiting = branch.and_then(|branch| {
            let is_waiting =
                |it: &Coverage| branch.summary == SummaryPhase::Written(it.checkpoint());
            branch.waiting_coverage.filter(is_waiting)
        });
        in_force.into_iter().chain(waiting)
    }

    /// Gives the phase `new` to each branch that has the phase `old`.
    pub fn replace_phase(&mut self, old: SummaryPhase, new: SummaryPhase) {
        self.in_phase(old).for_each(|branch| branch.summary = new);
    }

    /// A cancelled job does not count towards the least interval between two summaries.
    pub fn handle_job_cancelled(&mut self, job: JobId) {
        self.in_phase(SummaryPhase::Writing(job)).for_each(Branch::allow_summary_at_once);
    }

    /// The job's summary of `covered_tokens` was nearly as large as what it would replace.
    pub fn handle_saved_little(&mut self, job: JobId, covered_tokens: u64) {
        for branch in self.in_phase(SummaryPhase::Writing(job)) {
            branch.size.handle_saved_little(covered_tokens);
        }
    }

    pub fn handle_summary_stored(&mut self, key: Digest, coverage: Option<Coverage>) {
        for branch in self.in_phase(SummaryPhase::Written(key)) {
            branch.waiting_coverage = coverage;
        }
    }

    pub fn handle_summary_time(&mut self, took: Duration) {
        self.0.iter_mut().for_each(|branch| branch.size.handle_summary_time(took));
    }

    fn in_phase(&mut self, phase: SummaryPhase) -> impl Iterator<Item = &mut Branch> {
        self.0.iter_mut().filter(move |branch| branch.summary == phase)
    }
}

/// Names a branch among those of its conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct BranchId(u64);

/// A run of requests of which each extends the one before.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Branch {
    id: BranchId,
    /// The branch's last step whose reply has begun.
    #[serde(skip)]
    request: RequestId,
    /// The digest of the last step's content.
    tip: Digest,
    /// The first key of the branch's history, which changes when the client compacts.
    root: Option<Digest>,
    view: LastView,
    #[serde(rename = "reply")]
    last_step: Option<Measurement>,
    size: Size,
    summary: SummaryPhase,
    /// What the summary in force covers.
    coverage: Option<Coverage>,
    /// What the summary covers that is written and waits to be used.
    waiting_coverage: Option<Coverage>,
    last_summary_start: Option<Timestamp>,
    /// The user has been told that the context nears the threshold.
    warned: bool,
    /// The ends of the steps that went in the present view, oldest first.
    #[serde(skip)]
    cache_points: VecDeque<CachePoint>,
}

impl Branch {
    pub fn tip(&self) -> Digest {
        self.tip
    }

    pub fn view(&self) -> LastView {
        self.view
    }

    pub fn last_step(&self) -> Option<Measurement> {
        self.last_step
    }

    pub fn size(&self) -> &Size {
        &self.size
    }

    pub fn summary(&self) -> SummaryPhase {
        self.summary
    }

    pub fn last_summary_start(&self) -> Option<Timestamp> {
        self.last_summary_start
    }

    pub fn cache_points(&self) -> &VecDeque<CachePoint> {
        &self.cache_points
    }

    /// The context of the last step, if that step had this view of the same history.
    pub fn comparable_context(
        &self,
        view: &ResolvedView,
        history: &impl HistoryIndex,
    ) -> Option<u64> {
        let continues = self.view == LastView::from(view) && self.root == Some(history.root());
        if continues { self.last_step.map(|step| step.context) } else { None }
    }

    pub fn handle_summary_started(&mut self, job: JobId, now: Timestamp) {
        (self.summary, self.last_summary_start) = (SummaryPhase::Writing(job), Some(now));
    }

    /// Stops waiting for the summary that is on its way. Its job goes on for other branches.
    pub fn forget_summary(&mut self) {
        self.summary = SummaryPhase::None;
    }

    /// Lets the next summary start without the least interval since the last.
    pub fn allow_summary_at_once(&mut self) {
        self.last_summary_start = None;
    }

    /// Returns true the first time that it is called in a view.
    pub fn take_warning(&mut self) -> bool {
        !std::mem::replace(&mut self.warned, true)
    }

    /// Makes the threshold follow a window that an error has just shown to be smaller.
    pub fn handle_smaller_window(&mut self, window: u64, client_limit: u64, headroom: u64) {
        if let Some(step) = self.last_step.as_mut().filter(|step| window < step.model.window) {
            (step.model.window, step.client_limit, step.headroom) =
                (window, client_limit, headroom);
        }
    }

    /// Takes the root of a step's history. Returns true if the client has replaced its history with
    /// a summary of its own.
    pub fn follow_root(&mut self, history: &impl HistoryIndex) -> bool {
        let root = history.root();
        self.root.replace(root).is_some_and(|old| old != root) && history.continues_a_summary()
    }

    /// A step has gone in another view than the last, so none of the cache entries serves any more.
    /// `swapped_tail` has the tokens that a swap has left verbatim, and is `None` for other changes.
    pub fn change_view(&mut self, view: LastView, swapped_tail: Option<u64>) {
        (self.view, self.warned) = (view, false);
        self.cache_points.clear();
        match swapped_tail {
            Some(tail) => self.size.handle_swap(tail),
            None => self.size.handle_history_change(),
        }
    }

    /// Notes what the branch's summaries cover of a step's history.
    pub fn follow_coverage(
        &mut self,
        view: &ResolvedView,
        history: &impl HistoryIndex,
        catalog: &Catalog,
    ) {
        let cover = |found: &Match| Coverage::new(found.checkpoint.key, history, found.cut);
        self.coverage = view.base().and_then(cover);
        if let SummaryPhase::Written(key) = self.summary {
            self.waiting_coverage = catalog.find(history, key).as_ref().and_then(cover);
        }
    }

    /// Makes this step, whose content ends at `tip`, the branch's last.
    pub fn extend(&mut self, request: RequestId, tip: Digest, step: Measurement, same_view: bool) {
        self.size.handle_step(&step, if same_view { self.last_step.as_ref() } else { None });
        (self.request, self.tip, self.last_step) = (request, tip, Some(step));
        if self.cache_points.len() == MAX_CACHE_POINTS {
            self.cache_points.pop_front();
        }
        let point = CachePoint { anchor: tip, tokens: step.context, started: step.started };
        self.cache_points.push_back(point);
    }
}

/// Where the summary stands that is on its way to a branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "Option<Digest>", into = "Option<Digest>")]
pub enum SummaryPhase {
    #[default]
    None,
    /// A job does not outlast the process, so this phase is stored as `None`.
    Writing(JobId),
    /// The summary is stored under this key. Its checkpoint says whether it is held or ready.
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

/// What a branch remembers of the view that its last step went in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct LastView {
    pub serial: u64,
    pub checkpoint: Option<Digest>,
    /// The user's restore made the view.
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

/// Where a step ended. The prompt cache has an entry there, so a summary can cut there.
#[derive(Clone, Copy, Debug)]
pub struct CachePoint {
    pub anchor: Digest,
    pub tokens: u64,
    pub started: Timestamp,
}

const MAX_BRANCHES: usize = 4;
const MAX_CACHE_POINTS: usize = 64;
