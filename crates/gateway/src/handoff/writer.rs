//! Running the jobs that are due, one at a time.
//!
//! Every step can be taken again after a crash: the section's id shows how far the job got.

use anyhow::Context;
use client::fork::ForkSpec;
use control::handoff::{Job, Secrets, State};
use engine::handoff::{Decision, FailureKind, PendingJob, Retry, WaitReason};
use handoff::fork::Failure;
use handoff::{Draft, File, Git, NAME, Section};

use super::Handoffs;
use super::record::JobRecord;
use crate::blocking;

/// A section that is in the file.
struct Written {
    section: Section,
    /// Its commit, or why there is none.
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

    /// Marks the job as being written if it can run now. Otherwise it notes why not.
    fn try_start(&self, id: i64) -> Option<JobRecord> {
        let (now, settings) = (self.core.now(), self.core.settings.get());
        let spent = self.core.storage.spent_today(now).map(|spent| spent.handoff);
        let started = self.jobs.update(id, |record| {
            let pending = PendingJob {
                attempts: record.job.attempts,
                forced: record.forced,
                ended: record.ended,
                not_before: record.runtime.not_before,
                can_sign_in: record.can_sign_in(&settings.upstream),
            };
            let decision = pending.decide(now, &settings.handoff, spent);
            let before = (record.job.state, record.job.note.clone());
            match decision {
                Decision::Start => {
                    record.job.attempts += 1;
                    record.set_state(State::Writing, None, now);
                }
                // The note keeps the last attempt's error.
                Decision::Wait(WaitReason::Backoff) => {}
                Decision::Wait(reason) => record.job.note = Some(reason.to_string()),
                Decision::Skip(reason) => {
                    record.set_state(State::Skipped, Some(reason.to_string()), now);
                }
                Decision::GiveUp => {
                    let last = record.job.note.as_deref().unwrap_or("the gateway kept stopping");
                    record.set_state(State::Failed, Some(format!("given up: {last}")), now);
                }
            }
            if before != (record.job.state, record.job.note.clone()) {
                tracing::debug!(job = id, ?pending, ?spent, ?decision, "handoff: decided");
            }
            (decision == Decision::Start).then(|| record.clone())
        });
        started.flatten()
    }

    async fn run_job(&self, record: JobRecord) {
        self.jobs.save().await;
        let root = record.job.repository.clone();
        let has_file = blocking(move || handoff::repository(&root) == Some(root)).await;
        let outcome = if has_file { Some(self.write(&record).await) } else { None };
        if !self.jobs.contains(&record) {
            return;
        }
        let now = self.core.now();
        let job = self.jobs.update(record.job.id, |record| {
            match outcome {
                None => {
                    let note = format!("{NAME} is no longer there");
                    record.set_state(State::Skipped, Some(note), now);
                }
                Some(Ok(Written { section, commit })) => {
                    let note = commit.as_ref().err().map(|error| format!("{error:#}"));
                    record.set_state(State::Written, note, now);
                    record.job.task = Some(section.task().to_owned());
                    record.job.commit = commit.ok();
                }
                Some(Err(error)) => self.record_failure(record, &error),
            }
            record.job.clone()
        });
        self.jobs.save().await;
        let Some(job) = job else { return };
        // Not the note, which may quote a commit hook's output.
        tracing::info!("{:.8}: handoff {:?}", job.session, job.state);
        let is_first_or_last =
            job.attempts == 1 || matches!(job.state, State::Written | State::Failed);
        if is_first_or_last && self.core.settings.get().handoff.notify {
            notify(job);
        }
    }

    async fn write(&self, record: &JobRecord) -> anyhow::Result<Written> {
        let (root, id) = (record.job.repository.clone(), record.section_id.clone());
        let (file, existing) = blocking(move || {
            let file = File::open(&root).map_err(|error| Failure::Final(format!("{error:#}")))?;
            file.section(&id).map(|section| (file, section))
        })
        .await?;
        let branch = record.job.branch.as_deref();
        let section = match existing {
            Some(section) => section,
            None => {
                let draft = self.run_fork(record).await?;
                Section::new(&record.section_id, record.ended, branch, draft)
            }
        };
        let _lock = file.lock().await?;
        anyhow::ensure!(self.jobs.contains(record), "the session was forgotten");
        let root = record.job.repository.clone();
        let (file, section) = blocking(move || {
            // A checkout may have put a symlink in its place while the model wrote.
            let file = File::open(&root)?;
            file.add(&section).map(|()| (file, section))
        })
        .await?;
        let commit = if self.core.settings.get().handoff.commit {
            let git = Git::new(&record.job.repository, &record.variables);
            handoff::commit(&git, &file, &section, branch).await
        } else {
            Err(anyhow::anyhow!("handoff.commit is off"))
        };
        Ok(Written { section, commit })
    }

    async fn run_fork(&self, record: &JobRecord) -> anyhow::Result<Draft> {
        let Job { session, repository, .. } = &record.job;
        let request = record.request.as_ref().context("the session made no request")?;
        let (core, copy) = (self.core.clone(), record.clone());
        let (variables, transcript) = blocking(move || {
            (copy.writer_variables(&core), copy.transcript.filter(|path| path.exists()))
        })
        .await;
        let transcript =
            transcript.ok_or(Failure::Final("the session's transcript is gone".into()))?;
        let settings = self.core.settings.get();
        let fork = ForkSpec {
            id: &record.section_id,
            transcript: &transcript,
            folder: repository,
            executable: record.client.as_ref().and_then(|process| process.program.as_deref()),
            variables: variables?,
            secrets: &record.runtime.secrets,
            settings: &request.settings,
            model: settings.handoff.model.as_deref().filter(|model| !model.trim().is_empty()),
        };
        let title = format!("Handoff of session {session:.8}");
        self.core.open_own_fork(fork.id, session, title, repository.clone()).await;
        let draft = handoff::fork::write(self.core.client(), &fork).await;
        self.core.close_own_fork(fork.id);
        Ok(draft?)
    }

    fn record_failure(&self, record: &mut JobRecord, error: &anyhow::Error) {
        let kind = match error.downcast_ref::<Failure>() {
            Some(Failure::Final(_)) => FailureKind::Permanent,
            Some(Failure::SignIn(_)) if record.runtime.secrets.has_credential() => {
                record.runtime.secrets = Secrets::default();
                let has_stored_login = record.can_sign_in(&self.core.settings.get().upstream);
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
        if let Retry::After(backoff) = retry {
            record.runtime.not_before = now.checked_add(backoff).ok();
        }
    }
}

fn notify(job: Job) {
    let title = format!("Handoff in {}", job.repository.file_name().unwrap_or_default().display());
    // Other users can read a program's arguments. After its colon, a note quotes other programs.
    let note = job.note.as_ref().and_then(|note| note.split(':').next()).map(str::to_owned);
    let text = format!("{NAME}: {}", Job { note, ..job });
    tokio::spawn(host::notify(title, text));
}
