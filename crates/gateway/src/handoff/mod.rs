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
    tokio::join!(watch::run(&gateway), writer::run(&gateway));
}

/// Drops the jobs of a session, or of all. One that is being written is finished.
pub async fn forget(gateway: &Gateway, session: Option<&str>) {
    let handoffs = &gateway.handoffs;
    handoffs.load(&gateway.paths).await;
    handoffs.jobs.lock().retain(|entry| {
        entry.job.state == State::Writing || session.is_some_and(|it| entry.job.session != it)
    });
    handoffs.save(&gateway.paths).await;
}

/// Whether this session is a handoff writer's, which gets no idle work and is billed as a handoff.
pub fn is_writer(gateway: &Gateway, session: &str) -> bool {
    gateway.handoffs.jobs.lock().iter().any(|entry| entry.mark == session)
}
