//! Running the jobs that are due, one at a time.
//!
//! Every step can be taken again after a crash: the section's id shows how far the job got.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, ensure};
use client::fork::ForkSpec;
use control::handoff::{Job, Secrets, State};
use engine::handoff::{Decision, FailureKind, PendingJob, Retry, SkipReason, WaitReason};
use handoff::fork::Failure;
use handoff::{Draft, File, NAME, Section};
use host::blocking;

use super::Handoffs;
use super::record::JobRecord;
use crate::state::Conversation;

/// A section that is in the file.
struct Written {
    section: Section,
    /// The id of the section's commit, or why it was not committed.
    commit: anyhow::Result<String>,
}

impl Handoffs {
    pub(super) async fn run_writer(&self) {
        loop {
            let waiting =
                self.jobs.select(|record| record.job.state == State::Waiting && record.qualified);
            match waiting.iter().find_map(|record| self.try_start(record.job.id)) {
                Some(record) => self.run_job(record).await,
                None => self.wake_writer.notified().await,
            }
        }
    }

    /// Starts the job if it can run now, and otherwise puts the reason in its note.
    fn try_start(&self, id: i64) -> Option<JobRecord> {
        let (now, spent) = (self.core.now(), self.spent_today());
        let started = self.jobs.update(id, |record| {
            let decision = self.decide(record, spent);
            let before = (record.job.state, record.job.note.clone());
            match decision {
                Decision::Start => {
                    record.job.attempts += 1;
                    record.set_state(State::Writing, None, now);
                }
                // The note keeps the last attempt's error.
                Decision::Wait(WaitReason::Backoff) => {}
                Decision::Wait(reason) => {
                    (record.job.note, record.job.attempt_failed) =
                        (Some(reason.to_string()), false);
                }
                Decision::Skip(reason) => {
                    record.set_state(State::Skipped, Some(reason.to_string()), now);
                }
                Decision::GiveUp => {
                    let last = record.job.note.as_deref().unwrap_or("the gateway kept stopping");
                    record.set_state(State::Failed, Some(format!("given up: {last}")), now);
                }
            }
            if before != (record.job.state, record.job.note.clone()) {
                tracing::debug!(
                    job = id,
                    attempts = record.job.attempts,
                    ?spent,
                    ?decision,
                    "handoff: decided"
                );
            }
            (decision == Decision::Start).then(|| record.clone())
        });
        started.flatten()
    }

    pub(super) fn decide(&self, record: &JobRecord, spent_today: Option<f64>) -> Decision {
        let settings = self.core.settings.get();
        let pending = PendingJob {
            attempts: record.job.attempts,
            forced: record.forced,
            ended: record.ended,
            not_before: record.job.retry,
            can_sign_in: record.can_sign_in(self.client_of(record), &settings.upstream),
        };
        pending.decide(self.core.now(), &settings.handoff, spent_today)
    }

    pub(super) fn spent_today(&self) -> Option<f64> {
        self.core.storage.costs.spent_today(self.core.now()).map(|spent| spent.handoff)
    }

    async fn run_job(&self, record: JobRecord) {
        self.jobs.save().await;
        let outcome = self.write(&record).await;
        if !self.jobs.contains(&record) {
            return;
        }
        let now = self.core.now();
        let job = self.jobs.update(record.job.id, |record| {
            match outcome {
                Ok(Written { section, commit }) => {
                    let note = commit.as_ref().err().map(|error| format!("{error:#}"));
                    record.set_state(State::Written, note, now);
                    record.job.task = Some(section.task().to_owned());
                    record.job.commit = commit.ok();
                }
                Err(error) if error.is::<SkipReason>() => {
                    record.set_state(State::Skipped, Some(error.to_string()), now);
                }
                Err(error) => self.record_failure(record, &error),
            }
            record.job.clone()
        });
        self.jobs.save().await;
        let Some(job) = job else { return };
        // The job's note is not logged, since it may quote a commit hook's output.
        tracing::info!("{:.8}: handoff {:?}", job.session, job.state);
        let is_reported = match job.state {
            State::Waiting => job.attempts == 1,
            state => state != State::Skipped,
        };
        if is_reported && self.core.settings.get().handoff.notify {
            notify(job);
        }
    }

    /// The error is a [`SkipReason`] if the handoff is no longer wanted. The file is then
    /// unchanged.
    async fn write(&self, record: &JobRecord) -> anyhow::Result<Written> {
        self.confirm(record).await?;
        let (root, id) = (record.job.repository.clone(), record.section_id.clone());
        let (file, existing) = blocking(move || {
            let file = File::open(&root).map_err(|error| Failure::Final(format!("{error:#}")))?;
            file.section(&id).map(|section| (file, section))
        })
        .await?;
        let (session, branch) = (&record.job.session, record.job.branch.as_deref());
        let section = match existing {
            Some(mut section) => {
                section.session.clone_from(session);
                section
            }
            None => {
                let draft = self.run_fork(record).await?;
                Section::new(&record.section_id, session, record.ended, branch, draft)
            }
        };
        let _lock = file.lock().await?;
        self.confirm(record).await?;
        let (root, copy) = (record.job.repository.clone(), section.clone());
        let (file, earlier) = blocking(move || {
            // The file is opened again, since a checkout may have replaced it with a symlink
            // meanwhile.
            let file = File::open(&root)?;
            file.add(&copy).map(|earlier| (file, earlier))
        })
        .await?;
        let confirm_commit = || async {
            self.confirm(record).await?;
            ensure!(self.core.settings.get().handoff.commit, "handoff.commit is off");
            Ok(())
        };
        let commit = match confirm_commit().await {
            Ok(()) => handoff::commit(&record.git(), &file, &section, branch, confirm_commit).await,
            Err(error) => Err(error),
        };
        if let Some(&reason) =
            commit.as_ref().err().and_then(|error| error.downcast_ref::<SkipReason>())
            && let Some(earlier) = earlier
        {
            let copy = section.clone();
            let is_gone = matches!(reason, SkipReason::FileGone | SkipReason::WorktreeGone);
            if is_gone || blocking(move || file.take_back(&copy, &earlier)).await? {
                return Err(reason.into());
            }
        }
        Ok(Written { section, commit })
    }

    /// Fails with a [`SkipReason`] unless the user still wants this handoff.
    async fn confirm(&self, record: &JobRecord) -> anyhow::Result<()> {
        if let Some(reason) = self.reason_to_stop(record).await {
            return Err(reason.into());
        }
        if !record.forced && !handoff::has_consent(&record.git()).await? {
            return Err(SkipReason::NoConsent.into());
        }
        Ok(())
    }

    async fn reason_to_stop(&self, record: &JobRecord) -> Option<SkipReason> {
        self.core.reload_settings().await;
        // A job that was forgotten has no record to show the reason in.
        if !self.core.settings.get().handoff.enabled || !self.jobs.contains(record) {
            return Some(SkipReason::Disabled);
        }
        let (root, record) = (record.job.repository.clone(), record.clone());
        blocking(move || match record.has_lost_worktree() {
            true => Some(SkipReason::WorktreeGone),
            false => (handoff::repository(&root) != Some(root)).then_some(SkipReason::FileGone),
        })
        .await
    }

    /// Returns once there is a reason to stop at two checks in a row: an editor or a checkout may
    /// remove the file for a moment.
    async fn wait_for_stop(&self, record: &JobRecord) -> SkipReason {
        let mut last = None;
        loop {
            tokio::time::sleep(STOP_CHECK_INTERVAL).await;
            match (last, self.reason_to_stop(record).await) {
                (Some(_), Some(reason)) => return reason,
                (_, reason) => last = reason,
            }
        }
    }

    async fn run_fork(&self, record: &JobRecord) -> anyhow::Result<Draft> {
        let Job { session, repository, .. } = &record.job;
        let request = record.request.as_ref().context("the session made no request")?;
        let upstream = record.upstream().context("the session's upstream is no longer known")?;
        let (settings, client, copy) =
            (self.core.settings.get(), self.client_of(record), record.clone());
        let transcript = blocking(move || copy.find_transcript(client)).await;
        let model = client.forker().ok().and_then(|forker| forker.chosen_model(&settings.handoff));
        let fork = ForkSpec {
            id: record.section_id.clone(),
            session: session.clone(),
            transcript: transcript
                .ok_or(Failure::Final("the session's transcript is gone".into()))?,
            folder: repository.clone(),
            executable: record.client.as_ref().and_then(|process| process.program.clone()),
            paths: self.core.paths.clone(),
            gateway: self.core.address,
            upstream: upstream.clone(),
            variables: record.variables.clone(),
            secrets: record.runtime.secrets.clone(),
            settings: request.settings.clone(),
            model: model.filter(|model| !model.trim().is_empty()).map(str::to_owned),
        };
        let own = self.core.open_own_fork(&fork.id, record.writer(), repository.clone()).await;
        // Dropping the fork ends its process, and with it the request that is being paid for.
        let draft = tokio::select! {
            draft = handoff::fork::write(client, fork) => draft.map_err(Into::into),
            reason = self.wait_for_stop(record) => Err(reason.into()),
            () = wait_for_runaway(&own) => Err(Failure::Final("the model kept calling tools".into()).into()),
        };
        // The fork runs no hooks, so nothing else reports its end.
        crate::effects::drive(&self.core, &own, |machine, cx| machine.release_requests(cx));
        draft
    }

    fn record_failure(&self, record: &mut JobRecord, error: &anyhow::Error) {
        let kind = match error.downcast_ref::<Failure>() {
            Some(Failure::Final(_)) => FailureKind::Permanent,
            Some(Failure::SignIn(_)) if record.runtime.secrets.has_credential() => {
                record.runtime.secrets = Secrets::default();
                let has_stored_login =
                    record.can_sign_in(self.client_of(record), &self.core.settings.get().upstream);
                FailureKind::CredentialRefused { has_stored_login }
            }
            Some(Failure::SignIn(_)) => {
                record.runtime.stored_login_refused = true;
                FailureKind::StoredLoginRefused
            }
            Some(Failure::Other(_)) | None => FailureKind::Transient,
        };
        let (now, retry) = (self.core.now(), kind.retry(record.job.attempts));
        tracing::debug!(job = record.job.id, ?kind, ?retry, "handoff: an attempt failed");
        let state = if retry == Retry::Never { State::Failed } else { State::Waiting };
        record.set_state(state, Some(format!("{error:#}")), now);
        record.job.attempt_failed = state == State::Waiting;
        if let Retry::After(backoff) = retry {
            record.job.retry = now.checked_add(backoff).ok();
        }
    }
}

/// Returns once a fork has taken too many steps. Not every client can be given such a limit.
async fn wait_for_runaway(fork: &Conversation) {
    let mut steps = HashSet::new();
    while steps.len() <= MAX_FORK_STEPS {
        tokio::time::sleep(STOP_CHECK_INTERVAL).await;
        steps.extend(fork.latest_request().map(|request| request.history.end()));
    }
}

fn notify(job: Job) {
    let title = format!("Handoff in {}", job.repository.file_name().unwrap_or_default().display());
    // The text becomes a program's argument, which other users can read. So the note is cut at its
    // colon, after which it quotes other programs.
    let note = job.note.as_ref().and_then(|note| note.split(':').next()).map(str::to_owned);
    let text = format!("{NAME}: {}", Job { note, ..job });
    tokio::spawn(host::notify(title, text));
}

/// A fork that follows its instructions takes one step.
const MAX_FORK_STEPS: usize = 3;
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(500);
