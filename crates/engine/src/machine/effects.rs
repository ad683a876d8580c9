//! The queue of a machine's effects.

use std::collections::VecDeque;
use std::sync::Arc;

use config::compaction::Trigger;
use conversation::Digest;

use super::input::SummaryFailure;
use super::output::Effect;
use crate::catalog::{Catalog, Checkpoint, CheckpointState};
use crate::event::{EventKind, Notice};
use crate::problem::Problem;

pub struct Effects<R>(VecDeque<Effect<R>>);

impl<R> Effects<R> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn push(&mut self, effect: Effect<R>) {
        self.0.push_back(effect);
    }

    pub fn pop(&mut self) -> Option<Effect<R>> {
        self.0.pop_front()
    }

    pub fn emit(&mut self, event: EventKind) {
        self.push(Effect::Emit(event));
    }

    pub fn notify(&mut self, notice: Notice) {
        self.emit(notice.into());
    }

    /// Announces a summary's failure, and makes it a problem unless the user has chosen it.
    pub fn report_failure(&mut self, trigger: Trigger, failure: &SummaryFailure) {
        let (reason, remedy) = (failure.to_string(), failure.remedy());
        self.emit(EventKind::Failed {
            trigger,
            reason: reason.clone(),
            remedy: remedy.map(Into::into),
        });
        if let Some(remedy) = remedy {
            self.push(Effect::Problem(Problem::SummaryFailed { reason, remedy }));
        }
    }

    /// Changes a checkpoint's state in the catalog, and has the change stored.
    pub fn set_checkpoint_state(
        &mut self,
        key: Digest,
        state: CheckpointState,
        catalog: &mut Catalog,
    ) {
        if let Some(old) = catalog.checkpoint(key).filter(|old| old.state != state) {
            tracing::debug!(?key, ?state, "a checkpoint changes its state");
            catalog.add_checkpoint(Arc::new(Checkpoint { state, ..Checkpoint::clone(&old) }));
            self.push(Effect::SyncCatalog(key));
        }
    }
}
