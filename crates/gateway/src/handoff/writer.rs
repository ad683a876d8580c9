//! Carrying out the jobs that are due, one at a time.
//!
//! Every step can be taken again after a crash: the section's id shows how far the job got.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use control::handoff::{Job, Secrets, State};
use conversation::ConversationId;
use handoff::fork::Failure;
use handoff::{File, Fork, Git, NAME, Section};

use super::jobs::Entry;
use crate::{Gateway, blocking, elapsed};

pub async fn run(gateway: &Arc<Gateway>) {
    let handoffs = &gateway.handoffs;
    loop {
        let waiting = handoffs.select(|entry| entry.job.state == State::Waiting && entry.judged);
        match waiting.iter().find_map(|entry| begin(gateway, entry.job.id)) {
            Some(entry) => carry_out(gateway, entry).await,
            None => handoffs.wake_writer.notified().await,
        }
    }
}

/// Takes the job on if it can run now, or notes what it waits for.
fn begin(gateway: &Gateway, id: i64) -> Option<Entry> {
    let (now, settings) = (gateway.now(), gateway.settings.get());
    let spent = gateway.storage.spent_today(now).map(|spent| spent.handoff);
    let cap = settings.handoff.daily_cap;
    let begun = gateway.handoffs.change(id, |entry| {
        if !settings.handoff.enabled {
            entry.set(State::Skipped, Some("handoffs are off".into()), now);
        } else if entry.job.attempts >= MAX_ATTEMPTS
            || (!entry.forced && elapsed(entry.ended, now) > MAX_WAIT)
        {
            let last = entry.job.note.as_deref().unwrap_or("the gateway kept stopping");
            entry.set(State::Failed, Some(format!("given up: {last}")), now);
        } else if entry.live.not_before.is_some_and(|time| now < time) {
            // Its note has the last error.
        } else if !entry.can_sign_in(gateway) {
            entry.job.note = Some(NO_SIGN_IN.into());
        } else if spent.is_none() && !entry.forced {
            entry.job.note = Some("today's spending is unknown while the ledger fails".into());
        } else if spent >= Some(cap.0) && !entry.forced {
            entry.job.note =
                Some(format!("today's handoffs have reached handoff.daily_cap, {cap}"));
        } else {
            entry.job.attempts += 1;
            entry.set(State::Writing, None, now);
            return Some(entry.clone());
        }
        None
    });
    begun.flatten()
}

async fn carry_out(gateway: &Arc<Gateway>, entry: Entry) {
    let handoffs = &gateway.handoffs;
    handoffs.save(&gateway.paths).await;
    let outcome = match handoff::repository(&entry.job.repository) {
        Some(root) if root == entry.job.repository => Some(write(gateway, &entry).await),
        _ => None,
    };
    let now = gateway.now();
    // If the job was forgotten meanwhile, its id may be another's by now.
    if handoffs.select(|kept| kept.mark == entry.mark).is_empty() {
        return;
    }
    let job = handoffs.change(entry.job.id, |entry| {
        match outcome {
            None => entry.set(State::Skipped, Some(format!("{NAME} is no longer there")), now),
            Some(Ok((section, commit))) => {
                entry.job.task = Some(section.task().to_owned());
                entry.set(State::Written, commit.as_ref().err().map(|why| format!("{why:#}")), now);
                entry.job.commit = commit.ok();
            }
            Some(Err(error)) => fail(gateway, entry, &error),
        }
        entry.job.clone()
    });
    handoffs.save(&gateway.paths).await;
    let Some(job) = job else { return };
    // Not the note, which may quote a commit hook's output.
    tracing::info!("{:.8}: handoff {:?}", job.session, job.state);
    let is_news = matches!(job.state, State::Written | State::Failed) || job.attempts == 1;
    if is_news && gateway.settings.get().handoff.notify {
        let title =
            format!("Handoff in {}", job.repository.file_name().unwrap_or_default().display());
        // Other users can read a program's arguments. After its colon, a note quotes other programs.
        let note = job.note.as_ref().and_then(|note| note.split(':').next()).map(str::to_owned);
        let text = format!("{NAME}: {}", Job { note, ..job });
        tokio::spawn(host::notify(title, text));
    }
}

/// Returns the section, and its commit or why there is none.
async fn write(
    gateway: &Gateway,
    entry: &Entry,
) -> anyhow::Result<(Section, anyhow::Result<String>)> {
    let (root, mark) = (entry.job.repository.clone(), entry.mark.clone());
    let (file, written) = blocking(move || {
        let file = File::open(&root).map_err(|error| Failure::Final(format!("{error:#}")))?;
        file.section(&mark).map(|section| (file, section))
    })
    .await?;
    let branch = entry.job.branch.as_deref();
    let section = match written {
        Some(section) => section,
        None => Section::new(&entry.mark, entry.ended, branch, ask(gateway, entry).await?),
    };
    let _lock = file.lock().await?;
    let is_kept = |kept: &Entry| kept.mark == entry.mark;
    anyhow::ensure!(!gateway.handoffs.select(is_kept).is_empty(), "the session was forgotten");
    let root = entry.job.repository.clone();
    let (file, section) = blocking(move || {
        // A checkout may have put a symlink in its place while the model wrote.
        let file = File::open(&root)?;
        file.add(&section).map(|()| (file, section))
    })
    .await?;
    let git = Git::new(&entry.job.repository, &entry.variables);
    let commit = match gateway.settings.get().handoff.commit {
        true => handoff::commit(&git, &file, &section, branch).await,
        false => Err(anyhow::anyhow!("handoff.commit is off")),
    };
    Ok((section, commit))
}

async fn ask(gateway: &Gateway, entry: &Entry) -> anyhow::Result<handoff::Draft> {
    let request = entry.request.as_ref().context("the session made no request")?;
    let transcript = entry.transcript.as_deref().filter(|path| path.exists());
    let session = gateway.conversation(&ConversationId::main(&entry.job.session)).await;
    let off = session.lock().record.off;
    gateway.storage.add_writer(&entry.mark, &entry.job.session);
    let own = gateway.conversation(&ConversationId::main(&entry.mark)).await;
    {
        let record = &mut own.lock().record;
        (record.off, record.repository) = (off, Some(entry.job.repository.clone()));
        record.title = Some(format!("Handoff of session {:.8}", entry.job.session));
    }
    let settings = gateway.settings.get();
    let fork = Fork {
        id: &entry.mark,
        transcript: transcript.ok_or(Failure::Final("the session's transcript is gone".into()))?,
        folder: &entry.job.repository,
        client: entry.client.as_ref(),
        variables: entry.writer_variables(gateway, request)?,
        secrets: &entry.live.secrets,
        manner: &request.manner,
        model: settings.handoff.model.as_deref().filter(|model| !model.trim().is_empty()),
    };
    let draft = fork.write().await;
    own.lock().drop_requests();
    Ok(draft?)
}

fn fail(gateway: &Gateway, entry: &mut Entry, error: &anyhow::Error) {
    let (now, failure) = (gateway.now(), error.downcast_ref::<Failure>());
    let is_final = matches!(failure, Some(Failure::Final(_))) || entry.job.attempts >= MAX_ATTEMPTS;
    entry.set(
        if is_final { State::Failed } else { State::Waiting },
        Some(format!("{error:#}")),
        now,
    );
    if let Some(Failure::SignIn(_)) = failure {
        let had_own = entry.live.secrets.has_credential();
        entry.live.stored_login_refused |= !had_own;
        entry.live.secrets = Secrets::default();
        // Another sign-in is worth a try at once. A key that was just refused is not.
        if !had_own || entry.can_sign_in(gateway) {
            return;
        }
    }
    let pause = FIRST_PAUSE * 3u32.pow(entry.job.attempts.saturating_sub(1));
    entry.live.not_before = now.checked_add(pause).ok();
}

const NO_SIGN_IN: &str = "it has no credential, since none is ever stored. It runs with the next \
    session in this repository that uses the same upstream";
/// The pauses between these add up to 18 hours, which outlasts a plan's five-hour limit.
const MAX_ATTEMPTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(14 * 86_400);
