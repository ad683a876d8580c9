//! The control API's handoff routes.

use std::sync::Arc;

use axum::extract::{self, Path};
use axum::routing::get;
use axum::{Json, Router};
use control::handoff::{HandoffContext, Job, State, Write};
use host::blocking;

use super::Handoffs;
use super::record::JobRecord;
use crate::refusal::Refusal;

type Shared = extract::State<Arc<Handoffs>>;

impl Handoffs {
    pub fn routes<S>(self: &Arc<Self>) -> Router<S> {
        Router::new()
            .route("/handoffs", get(list).post(write))
            .route("/handoffs/{id}", get(one))
            .with_state(self.clone())
    }

    /// Gives a job to the sessions that have had no hook since HANDOFF.md was created, and brings
    /// the other open jobs up to their last request.
    async fn update_open_sessions(&self, context: &HandoffContext) {
        // The command's own headers may be meant for another upstream than the session's.
        let mut context = context.clone();
        context.environment.secrets = Default::default();
        for conversation in self.core.conversations.all() {
            if conversation.id.agent.is_some() {
                continue;
            }
            let session = &conversation.id.session;
            self.record_last_request(session);
            let has_job = self.jobs.lock().iter().any(|record| record.is_open_for(session));
            if !has_job
                && !self.core.storage.is_forgotten(session)
                && conversation.activity().open
                && let Some(facts) = conversation.session.client()
            {
                let folder = facts.folder.clone();
                let repository = blocking(move || handoff::repository(&folder)).await;
                if repository.as_ref() == Some(&context.repository) {
                    self.update_job(session, &facts, &context, false).await;
                }
            }
        }
    }

    /// Makes the job that `write` means due now.
    fn force(&self, write: &Write) -> Result<Job, Refusal> {
        let (now, mut jobs) = (self.core.now(), self.jobs.lock());
        let prefix = write.session.as_deref().unwrap_or_default();
        let candidates = jobs.iter_mut().filter(|record| {
            record.job.repository == write.context.repository
                && record.job.session.starts_with(prefix)
                && record.has_new_history()
        });
        let last_used = |record: &JobRecord| match record.job.state {
            State::Open => (record.job.updated, record.job.id),
            _ => (record.ended, record.job.id),
        };
        let record = candidates.max_by_key(|record| last_used(record)).ok_or(
            "no such session has run here through pauseless since handoffs were turned on",
        )?;
        match record.job.state {
            State::Written => {
                let (session, job) = (&record.job.session, &record.job);
                let text = format!("the handoff of session {session:.8} is up to date: {job}");
                return Err(text.into());
            }
            State::Writing => return Ok(record.job.clone()),
            State::Open => record.close(now),
            State::Waiting | State::Skipped | State::Failed => {
                record.set_state(State::Waiting, None, now);
            }
        }
        record.qualified = true;
        record.forced = true;
        record.job.attempts = 0;
        record.runtime.not_before = None;
        record.runtime.stored_login_refused = false;
        Ok(record.job.clone())
    }
}

async fn list(handoffs: Shared) -> Result<Json<Vec<Job>>, Refusal> {
    handoffs.jobs.load().await;
    if let Some(fault) = handoffs.jobs.fault() {
        let loss = "handoffs are still written, but a restart loses those that wait";
        return Err(format!("{loss}: {fault}").into());
    }
    let jobs = handoffs.jobs.lock().iter().map(|record| record.job.clone()).collect();
    Ok(Json(Job::recent(jobs)))
}

async fn one(handoffs: Shared, Path(id): Path<i64>) -> Result<Json<Job>, Refusal> {
    handoffs.jobs.load().await;
    let job = handoffs.jobs.update(id, |record| record.job.clone());
    Ok(Json(job.ok_or("there is no such job")?))
}

async fn write(handoffs: Shared, Json(write): Json<Write>) -> Result<Json<Job>, Refusal> {
    handoffs.jobs.load().await;
    handoffs.update_open_sessions(&write.context).await;
    handoffs.sweep().await;
    let offer = handoffs.offer(&write.context, None).await;
    let job = handoffs.force(&write)?;
    handoffs.share_credential(&offer);
    handoffs.wake_watch.notify_one();
    Ok(Json(job))
}
