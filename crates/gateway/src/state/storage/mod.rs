//! Everything that the gateway stores, in one part for each kind of data.
//!
//! Conversation text has two tiers with the same format: files, and memory. Every write names its
//! session, and `placement` chooses the tier at the moment of the write. So no caller can put
//! forgotten text back on the disk, whatever it had in flight. A session can go from the disk to
//! memory but never back, and no row is moved: a read tries memory first, and then the disk.
//!
//! A fault stops new summaries and closes the spending caps, and never stops traffic.
//!
//! A method waits for the disk unless its comment says otherwise. No method calls back into its
//! caller, so any lock may be held around one that does not wait.

mod archives;
mod backlog;
mod checkpoints;
mod choices;
mod costs;
mod database;
mod eraser;
mod legacy;
mod maintenance;
mod originals;
mod placement;
mod records;
#[cfg(test)]
mod tests;
mod tiers;
mod worker;

use std::sync::Arc;

use config::Paths;
use jiff::Timestamp;
use store::Fault;
use tokio_util::task::TaskTracker;

pub use archives::{Addition, AppendixText};
pub use eraser::Kept;
pub use records::{Revision, Stored};

use super::settings::LiveSettings;
use archives::Archives;
use checkpoints::Checkpoints;
use choices::UserChoices;
use costs::Costs;
use database::Database;
use eraser::Eraser;
use legacy::LegacyUpgrade;
use maintenance::Maintenance;
use originals::Originals;
use placement::Placement;
use records::Records;
use worker::Worker;

pub struct Storage {
    pub records: Arc<Records>,
    pub checkpoints: Arc<Checkpoints>,
    pub originals: Originals,
    pub archives: Arc<Archives>,
    pub costs: Arc<Costs>,
    pub choices: Arc<UserChoices>,
    pub placement: Arc<Placement>,
    pub eraser: Arc<Eraser>,
    pub maintenance: Arc<Maintenance>,
    pub legacy: LegacyUpgrade,
    database: Arc<Database>,
}

impl Storage {
    /// Opens the files in whatever state they are. Queued work counts as a task of `background`.
    pub fn open(
        paths: &Paths,
        settings: Arc<LiveSettings>,
        now: Timestamp,
        background: TaskTracker,
    ) -> Arc<Self> {
        let worker = Worker::start(background.clone());
        let choices = Arc::new(UserChoices::open(paths));
        let costs = Arc::new(Costs::open(paths, choices.clone()));
        let placement = Arc::new(Placement::new(settings, choices.clone()));
        let database = Arc::new(Database::new(paths, placement.clone()));
        let records = Arc::new(Records::new(database.clone(), choices.clone()));
        let checkpoints = Arc::new(Checkpoints::open(database.clone(), choices.clone(), now));
        let archives = Archives::open(paths, placement.clone(), worker.clone(), background);
        let parts = eraser::Parts {
            database: database.clone(),
            records: records.clone(),
            checkpoints: checkpoints.clone(),
            archives: archives.clone(),
            costs: costs.clone(),
            choices: choices.clone(),
            placement: placement.clone(),
        };
        let eraser = Arc::new(Eraser::new(parts.clone(), worker.clone()));
        Arc::new(Self {
            originals: Originals::new(database.clone()),
            legacy: LegacyUpgrade::new(checkpoints.clone(), archives.clone()),
            maintenance: Arc::new(Maintenance::new(parts, eraser.clone(), worker, now)),
            records,
            checkpoints,
            archives,
            costs,
            choices,
            placement,
            eraser,
            database,
        })
    }

    /// The fault that stops new summaries, if there is one. This call does not wait.
    pub fn fault(&self) -> Option<Fault> {
        let of_text = || self.database.fault().or_else(|| self.archives.fault());
        self.choices.read_fault().or_else(of_text)
    }

    /// [`Self::fault`] in the words that the user is shown.
    pub fn fault_notice(&self) -> Option<String> {
        self.fault().map(|fault| format!("no new summary is written, and traffic goes on: {fault}"))
    }

    /// Every problem of the storage that needs the user's attention. This call does not wait.
    pub fn problems(&self) -> Vec<String> {
        let problems = [self.fault_notice(), self.choices.problem(), self.costs.problem()];
        problems.into_iter().flatten().chain(self.records.problems()).collect()
    }

    /// Flushes before another gateway may open the files. Work in flight can still be stored.
    pub fn close(&self) {
        self.flush();
        self.placement.expect_successor();
    }

    /// Tries to write the choices, archived text and costs that wait in memory.
    pub fn flush(&self) {
        _ = self.choices.sync();
        self.archives.flush();
        _ = self.costs.sync();
    }
}
