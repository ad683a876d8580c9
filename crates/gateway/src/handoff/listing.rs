//! The jobs as the user is shown them.

use std::collections::BTreeMap;

use control::handoff::{Job, State};
use engine::handoff::{Decision, WaitReason};
use engine::time::elapsed;
use host::blocking;

use super::Handoffs;
use super::record::JobRecord;
use crate::state::status::labels;

impl Handoffs {
    /// The jobs that are `wanted`, each with its session's label.
    pub(super) async fn labelled(&self, wanted: impl Fn(&JobRecord) -> bool) -> Vec<Job> {
        let mut jobs: Vec<_> = self.jobs.select(wanted).into_iter().map(|it| it.job).collect();
        if !jobs.is_empty() {
            let core = self.core.clone();
            let labels = blocking(move || labels(&core)).await;
            jobs.iter_mut().for_each(|job| job.name_session(&labels));
        }
        jobs
    }

    /// A job's task is conversation text and is not stored, so after a restart it is looked up
    /// once.
    pub(super) async fn recover_tasks(&self) {
        let mut by_repository = BTreeMap::<_, Vec<_>>::new();
        for record in self.jobs.lock().iter_mut().filter(|it| it.job.state == State::Written) {
            if !std::mem::replace(&mut record.runtime.has_sought_task, true)
                && record.job.task.is_none()
            {
                by_repository
                    .entry(record.job.repository.clone())
                    .or_default()
                    .push(record.clone());
            }
        }
        for records in by_repository.into_values() {
            let git = records[0].git();
            let written = records.iter().map(|it| (&*it.section_id, it.job.commit.as_deref()));
            let tasks = handoff::find_tasks(&git, written.collect()).await;
            for (record, task) in records.iter().zip(tasks) {
                self.jobs.update(record.job.id, |record| record.job.task = task);
            }
        }
    }

    /// The handoffs that are still to be written for the sessions of one `pauseless run`, whose
    /// client has exited. A job that must wait has the reason in its note.
    pub(super) async fn left_by(&self, launch: &str) -> Vec<Job> {
        self.sweep().await;
        self.wake_watch.notify_one();
        let now = self.core.now();
        let records = self.jobs.select(|record| {
            let is_news = record.job.state.is_pending()
                || (record.job.state.is_final() && elapsed(record.job.updated, now) < NEWS_TIME);
            is_news && record.launch.as_deref() == Some(launch)
        });
        let is_told = |record: &JobRecord| {
            record.job.state != State::Skipped || !record.job.repository.exists()
        };
        let spent = self.spent_today();
        let jobs =
            records.into_iter().filter(is_told).map(|record| match self.decide(&record, spent) {
                Decision::Wait(reason)
                    if record.job.state == State::Waiting && reason != WaitReason::Backoff =>
                {
                    Job { note: Some(reason.to_string()), ..record.job }
                }
                _ => record.job,
            });
        jobs.collect()
    }
}

/// A client takes a moment to exit after its last hook.
const NEWS_TIME: std::time::Duration = std::time::Duration::from_secs(5);
