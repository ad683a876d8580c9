//! The control API's handoff routes.

use std::sync::Arc;

use axum::extract::{Path, State as Extract};
use axum::routing::get;
use axum::{Json, Router};
use control::handoff::{Job, State, Write};

use super::jobs::Entry;
use super::{access, hooks, watch};
use crate::Gateway;
use crate::api::{Refusal, Shared};

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new().route("/handoffs", get(list).post(write)).route("/handoffs/{id}", get(one))
}

async fn list(Extract(gateway): Shared) -> Result<Json<Vec<Job>>, Refusal> {
    gateway.handoffs.load(&gateway.paths).await;
    if let Some(trouble) = gateway.handoffs.trouble.lock().clone() {
        return Err(Refusal(trouble));
    }
    let jobs = gateway.handoffs.jobs.lock().iter().map(|entry| entry.job.clone()).collect();
    Ok(Json(Job::recent(jobs)))
}

async fn one(Extract(gateway): Shared, Path(id): Path<i64>) -> Result<Json<Job>, Refusal> {
    gateway.handoffs.load(&gateway.paths).await;
    Ok(Json(gateway.handoffs.change(id, |entry| entry.job.clone()).ok_or("there is no such job")?))
}

async fn write(Extract(gateway): Shared, Json(write): Json<Write>) -> Result<Json<Job>, Refusal> {
    let (handoffs, now) = (&gateway.handoffs, gateway.now());
    handoffs.load(&gateway.paths).await;
    adopt_open_sessions(&gateway, &write).await;
    watch::sweep(&gateway).await;

    let mut jobs = handoffs.jobs.lock();
    let named = write.session.as_deref().unwrap_or_default();
    let meant = jobs.iter_mut().filter(|entry| {
        entry.job.repository == write.visit.repository && entry.job.session.starts_with(named)
    });
    let last_used = |entry: &Entry| match entry.job.state {
        State::Open => (entry.job.updated, entry.job.id),
        _ => (entry.ended, entry.job.id),
    };
    let Some(entry) = meant.filter(|it| it.has_news()).max_by_key(|it| last_used(it)) else {
        return Err(
            "no such session has run here through pauseless since handoffs were turned on".into()
        );
    };
    match entry.job.state {
        State::Written => {
            let (session, job) = (&entry.job.session, &entry.job);
            return Err(format!("the handoff of session {session:.8} is up to date: {job}").into());
        }
        State::Writing => return Ok(Json(entry.job.clone())),
        State::Open => entry.close(now),
        State::Waiting | State::Skipped | State::Failed => entry.set(State::Waiting, None, now),
    }
    (entry.judged, entry.forced, entry.job.attempts) = (true, true, 0);
    (entry.live.not_before, entry.live.stored_login_refused) = (None, false);
    let job = entry.job.clone();
    access::lend(&gateway, &mut jobs, &write.visit, None);
    handoffs.wake_watch.notify_one();
    Ok(Json(job))
}

/// Gives a job to the sessions that have had no hook since HANDOFF.md was created, and brings the
/// others up to their last request.
async fn adopt_open_sessions(gateway: &Gateway, Write { visit, .. }: &Write) {
    for conversation in gateway.conversations.all().iter().filter(|it| it.parent.is_none()) {
        let facts = {
            let state = conversation.lock();
            hooks::keep_request(gateway, conversation, &state);
            state.record.client.clone().filter(|_| state.open)
        };
        let has_job =
            !gateway.handoffs.select(|it| it.is_open_for(&conversation.id.session)).is_empty();
        let is_here = |folder| handoff::repository(folder).as_ref() == Some(&visit.repository);
        if let Some(facts) = facts.as_ref().filter(|facts| !has_job && is_here(&facts.folder)) {
            // The command's own headers may be meant for another upstream than the session's.
            let mut visit = visit.clone();
            visit.environment.secrets = Default::default();
            hooks::observe(gateway, conversation, facts, &visit, false).await;
        }
    }
}
