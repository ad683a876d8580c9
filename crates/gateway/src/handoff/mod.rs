//! Handoffs: a job for each session in a repository that has a HANDOFF.md.
//!
//! - `hooks` opens the job at the session's first hook, and closes it at its last.
//! - `watch` closes the jobs whose client is gone, and stores what has changed. Open jobs are stored
//!   too, so an end that no gateway saw is found by the next.
//! - `writer` runs the jobs that are due, one at a time.
//! - `access` knows where a job's request goes, and with which credential.
//! - `listing` adds what the user is shown and no job stores.
//!
//! The rules for skipping, retrying and the cap are in [`engine::handoff`].

mod access;
mod hooks;
mod jobs;
mod listing;
mod record;
mod routes;
mod watch;
mod writer;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use client::ClientApp;
use control::handoff::State;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::state::Core;
use crate::state::SessionClosed;
use jobs::JobList;
use record::JobRecord;

pub struct Handoffs {
    core: Arc<Core>,
    jobs: JobList,
    /// The sessions that the core has closed. This lock is taken before that of `jobs`.
    closed_sessions: Mutex<UnboundedReceiver<SessionClosed>>,
    wake_watch: Notify,
    wake_writer: Notify,
}

impl Handoffs {
    pub fn new(core: Arc<Core>, closed_sessions: UnboundedReceiver<SessionClosed>) -> Arc<Self> {
        Arc::new(Self {
            jobs: JobList::new(core.clone()),
            closed_sessions: closed_sessions.into(),
            wake_watch: Notify::new(),
            wake_writer: Notify::new(),
            core,
        })
    }

    fn client_of(&self, record: &JobRecord) -> &'static dyn ClientApp {
        self.core.clients.find(Some(&record.job.label.client))
    }

    /// Runs for as long as the gateway serves.
    pub async fn run(self: Arc<Self>) {
        self.jobs.load().await;
        tokio::join!(self.run_watch(), self.run_writer());
    }

    /// Drops the jobs of one session, or of all. A section that is still being composed is
    /// discarded.
    pub async fn forget(&self, session: Option<&str>) -> Traces {
        self.jobs.save().await;
        let mut traces = Traces::default();
        self.jobs.lock().retain(|record| {
            let is_dropped = session.is_none_or(|session| record.job.session == session);
            if is_dropped && record.job.attempts > 0 {
                traces.writers.push(record.section_id.clone());
            }
            if is_dropped && record.job.state == State::Written {
                traces.files.insert(record.job.repository.join(handoff::NAME));
            }
            !is_dropped
        });
        self.jobs.save().await;
        traces.fault = self.jobs.fault();
        traces
    }
}

/// What the jobs of a forgotten session have left.
#[derive(Default)]
pub struct Traces {
    /// The session ids of the jobs' writers.
    pub writers: Vec<String>,
    /// The HANDOFF.md files that have a section from one of the jobs.
    pub files: BTreeSet<PathBuf>,
    /// Why the stored jobs could not be deleted.
    pub fault: Option<store::Fault>,
}
