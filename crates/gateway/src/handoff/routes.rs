//! The control API's handoff routes.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{self, Path};
use axum::routing::get;
use axum::{Json, Router};
use control::handoff::{HandoffContext, Job, State, Write};
use control::session::label;
use handoff::Git;
use host::blocking;

use super::Handoffs;
use crate::refusal::Refusal;

type Shared = extract::State<Arc<Handoffs>>;

impl Handoffs {
    pub fn routes<S>(self: &Arc<Self>) -> Router<S> {
        Router::new()
            .route("/handoffs", get(list).post(write))
            .route("/handoffs/{id}", get(one))
            .route("/handoffs/left-by/{launch}", get(left_by))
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
                && !self.core.storage.choices.is_forgotten(session)
                && conversation.activity().open
                && let Some(facts) = conversation.session.client()
            {
                let folder = facts.worktree.clone().unwrap_or_else(|| facts.folder.clone());
                let repository = blocking(move || handoff::repository(&folder)).await;
                if repository.as_ref() == Some(&context.repository) {
                    let client = self.core.client_of(&conversation.session);
                    self.update_job(session, client, &facts, &context, false).await;
                }
            }
        }
    }

    /// The last job of the session that the command `write` refers to.
    async fn choose(&self, write: &Write) -> Result<Job, Refusal> {
        let (root, mut records) = (write.context.repository.clone(), self.jobs.select(|_| true));
        let mut records = blocking(move || {
            records.retain(|it| {
                let is_ours = it.job.label.repository.as_ref() == Some(&root);
                it.has_new_history()
                    && (it.job.repository == root || (is_ours && it.has_lost_worktree()))
            });
            records
        })
        .await;
        records.sort_by_key(|record| match record.job.state {
            State::Open => (record.job.updated, record.job.id),
            _ => (record.ended, record.job.id),
        });
        let last: HashMap<_, _> = records.iter().map(|it| (&it.job.session, it.job.id)).collect();
        let jobs = self.labelled(|it| last.get(&it.job.session) == Some(&it.job.id)).await;
        let job = match write.session.as_ref().filter(|_| !jobs.is_empty()) {
            Some(name) => {
                Some(label::find(name, &jobs, |job| &job.label).map_err(|it| it.to_string())?)
            }
            None => jobs.iter().find(|job| records.last().is_some_and(|it| it.job.id == job.id)),
        };
        Ok(job.cloned().ok_or(NO_SESSION)?)
    }

    /// Makes the job due now, in the repository that the command was run in.
    async fn force(&self, job: &Job, context: &HandoffContext) -> Result<Job, Refusal> {
        let branch = Git::new(&context.repository, &context.environment.plain).branch().await;
        let (now, mut jobs) = (self.core.now(), self.jobs.lock());
        let record = jobs.iter_mut().find(|record| record.job.id == job.id).ok_or(NO_SESSION)?;
        match record.job.state {
            State::Written => {
                let text = format!("the handoff of session {} is up to date: {job}", job.label);
                return Err(text.into());
            }
            State::Writing => return Ok(record.job.clone()),
            State::Open => record.close(now),
            State::Waiting | State::Skipped | State::Failed => {
                record.set_state(State::Waiting, None, now);
            }
        }
        if record.job.repository != context.repository {
            (record.job.repository, record.job.branch) = (context.repository.clone(), branch);
        }
        record.qualified = true;
        record.forced = true;
        record.job.attempts = 0;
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
    handoffs.recover_tasks().await;
    Ok(Json(Job::recent(handoffs.labelled(|_| true).await)))
}

async fn left_by(handoffs: Shared, Path(launch): Path<String>) -> Json<Vec<Job>> {
    handoffs.jobs.load().await;
    Json(handoffs.left_by(&launch).await)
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
    let offer = handoffs.offer(handoffs.core.clients.default, &write.context, None).await;
    let job = handoffs.choose(&write).await?;
    handoffs.core.clients.find(Some(&job.label.client)).forker().map_err(|it| it.to_string())?;
    let job = Job { label: job.label.clone(), ..handoffs.force(&job, &write.context).await? };
    handoffs.share_credential(&offer);
    handoffs.wake_watch.notify_one();
    Ok(Json(job))
}

const NO_SESSION: &str = "no session has run here through pauseless since handoffs were turned on";
