//! Handoffs: a job for each session in a repository that has a HANDOFF.md.
//!
//! - `hooks` opens the job at the session's first hook, and closes it at its last.
//! - `watch` closes those whose client is gone, and stores what has changed. Since open jobs are
//!   stored too, an end that no gateway saw is found by the next.
//! - `writer` carries out the jobs that are due, one at a time.
//! - `access` knows where a job's request goes and on whose account.

mod access;
mod hooks;
mod jobs;
mod routes;
mod watch;
mod writer;

use std::sync::Arc;

use control::handoff::State;

use crate::Gateway;

pub use hooks::{keep_request as on_close, on_hook};
pub use jobs::Handoffs;
pub(crate) use routes::routes;

/// Runs for as long as the gateway serves.
pub async fn run(gateway: Arc<Gateway>) {
    gateway.handoffs.load(&gateway.paths).await;
    // A writer may have outlived the last gateway.
    for entry in gateway.handoffs.select(|entry| entry.job.attempts > 0) {
        gateway.storage.add_writer(&entry.mark, &entry.job.session);
    }
    tokio::join!(watch::run(&gateway), writer::run(&gateway));
}

/// What the jobs of a forgotten session have left.
#[derive(Default)]
pub struct Traces {
    /// The sessions of their writers.
    pub writers: Vec<String>,
    /// The files that have their sections.
    pub files: std::collections::BTreeSet<std::path::PathBuf>,
}

/// Drops the jobs of a session, or of all. What a writer is still composing is never written.
pub async fn forget(gateway: &Gateway, session: Option<&str>) -> Traces {
    let handoffs = &gateway.handoffs;
    handoffs.load(&gateway.paths).await;
    let mut traces = Traces::default();
    handoffs.jobs.lock().retain(|entry| {
        let goes = session.is_none_or(|session| entry.job.session == session);
        if goes && entry.job.attempts > 0 {
            traces.writers.push(entry.mark.clone());
        }
        if goes && entry.job.state == State::Written {
            traces.files.insert(entry.job.repository.join(handoff::NAME));
        }
        !goes
    });
    handoffs.save(&gateway.paths).await;
    traces
}

/// Whether this session is a handoff writer's, which gets no idle work and is billed as a handoff.
pub fn is_writer(gateway: &Gateway, session: &str) -> bool {
    gateway.handoffs.jobs.lock().iter().any(|entry| entry.mark == session)
}
