//! One job, with all that its writer needs.

use std::path::PathBuf;
use std::sync::Arc;

use client::ClientApp;
use config::Upstream;
use control::handoff::{Job, Secrets, State, Variables};
use conversation::Digest;
use handoff::{ClientProcess, Git};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use store::ledger::Kind;

use crate::state::OwnFork;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct JobRecord {
    #[serde(flatten)]
    pub job: Job,
    /// The id of the job's section in HANDOFF.md, which is also its writer's session id.
    #[serde(rename = "mark")]
    pub section_id: String,
    pub transcript: Option<PathBuf>,
    pub client: Option<ClientProcess>,
    pub variables: Variables,
    /// The id of the `pauseless run` that started the session, if one did.
    pub launch: Option<String>,
    pub attended: bool,
    /// How many prompts were typed since the client was last started.
    pub prompts: u32,
    pub request: Option<LastRequest>,
    /// The end of the history that an earlier job of the same session has covered.
    pub covered: Option<Digest>,
    pub ended: Timestamp,
    /// The skip rules have been applied, and the session gets a handoff.
    #[serde(rename = "judged")]
    pub qualified: bool,
    /// Whether the user asked for this handoff with a command.
    pub forced: bool,
    /// The pending jobs that were announced to this session, whose sections it has not been given
    /// yet.
    pub awaits: Vec<i64>,
    #[serde(skip)]
    pub runtime: Runtime,
}

/// What is kept of a session's last request.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct LastRequest {
    /// The id of the request's route. The default upstream gets one too, since the settings may
    /// change before the job runs.
    pub route: String,
    /// The upstream of `route`. `None` if the route's file was gone when the job was loaded.
    #[serde(skip)]
    pub upstream: Option<Arc<Upstream>>,
    /// Whether the request was made on a subscription, and not with a key.
    pub login: bool,
    /// The request's model and options, in the client's own terms.
    #[serde(rename = "manner")]
    pub settings: serde_json::Value,
    /// The digest of the request's history.
    pub end: Digest,
}

/// The part of a job that stays in memory and is never stored.
#[derive(Clone, Default, PartialEq)]
pub struct Runtime {
    pub secrets: Secrets,
    pub stored_login_refused: bool,
    pub has_sought_task: bool,
}

impl JobRecord {
    /// The fork that writes this job's section, as the core knows it.
    pub fn writer(&self) -> OwnFork {
        OwnFork { parent: self.job.session.clone(), billed_as: Kind::Handoff }
    }

    pub fn is_open_for(&self, session: &str) -> bool {
        self.job.state == State::Open && self.job.session == session
    }

    pub fn set_state(&mut self, state: State, note: Option<String>, now: Timestamp) {
        self.job.state = state;
        self.job.note = note;
        (self.job.attempt_failed, self.job.retry) = (false, None);
        self.job.updated = now;
        if state.is_final() {
            self.runtime = Runtime::default();
        }
    }

    pub fn close(&mut self, now: Timestamp) {
        self.ended = now;
        self.set_state(State::Waiting, None, now);
    }

    pub fn has_new_history(&self) -> bool {
        self.request.as_ref().is_some_and(|request| Some(request.end) != self.covered)
    }

    pub fn upstream(&self) -> Option<&Arc<Upstream>> {
        self.request.as_ref()?.upstream.as_ref()
    }

    pub fn git(&self) -> Git {
        Git::new(&self.job.repository, &self.variables)
    }

    /// Looks for the session's transcript on the disk. `None` if it is gone.
    pub fn find_transcript(&self, client: &dyn ClientApp) -> Option<PathBuf> {
        let named = self.transcript.as_ref()?;
        if named.exists() {
            Some(named.clone())
        } else {
            client.forker().ok()?.find_moved_transcript(named)
        }
    }

    /// Whether the job's session worked in a worktree that has been removed.
    pub fn has_lost_worktree(&self) -> bool {
        let Job { repository, label, .. } = &self.job;
        label.repository.as_ref().is_some_and(|main| main != repository) && !repository.exists()
    }

    /// A copy with no credential and no conversation text. Its backoff is dropped, so that a
    /// restart retries at once.
    pub fn for_storing(&self) -> Self {
        let job = Job { task: None, retry: None, ..self.job.clone() };
        Self { job, runtime: Runtime::default(), ..self.clone() }
    }
}

/// The session's open job, which is added if it has none.
pub fn open_job<'a>(jobs: &'a mut Vec<JobRecord>, session: &str) -> &'a mut JobRecord {
    if let Some(index) = jobs.iter().position(|record| record.is_open_for(session)) {
        return &mut jobs[index];
    }
    // The new job knows what the last one covered, so that a late hook, or an exit after `handoff
    // write`, does not write the same handoff again.
    let earlier =
        jobs.iter().rfind(|record| record.job.session == session && record.has_new_history());
    let covered = earlier.and_then(|record| Some(record.request.as_ref()?.end));
    let id = jobs.iter().map(|record| record.job.id).max().unwrap_or(0) + 1;
    let job = Job { id, session: session.to_owned(), ..Job::default() };
    jobs.push_mut(JobRecord { job, covered, section_id: handoff::new_id(), ..JobRecord::default() })
}
