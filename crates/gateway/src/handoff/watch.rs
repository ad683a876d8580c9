//! Noticing that a session is over, and judging whether it gets a handoff.

use std::time::Duration;

use config::handoff::Handoff;
use control::handoff::State;
use handoff::Activity;

use super::jobs::Entry;
use crate::{Gateway, blocking};

pub async fn run(gateway: &Gateway) {
    let handoffs = &gateway.handoffs;
    loop {
        sweep(gateway).await;
        handoffs.save(&gateway.paths).await;
        handoffs.wake_writer.notify_one();
        let at_rest = handoffs.jobs.lock().iter().all(|entry| entry.job.state.is_final());
        let wait = if at_rest { Duration::MAX } else { TICK };
        _ = tokio::time::timeout(wait, handoffs.wake_watch.notified()).await;
    }
}

pub async fn sweep(gateway: &Gateway) {
    close_abandoned(gateway).await;
    let handoffs = &gateway.handoffs;
    let is_unjudged = |entry: &Entry| entry.job.state == State::Waiting && !entry.judged;
    for entry in handoffs.select(is_unjudged) {
        let (id, settings) = (entry.job.id, gateway.settings.get());
        let reason = blocking(move || reason_to_skip(&entry, &settings.handoff)).await;
        handoffs.change(id, |entry| match reason {
            Some(_) if is_unjudged(entry) => entry.set(State::Skipped, reason, gateway.now()),
            _ => entry.judged = true,
        });
    }
    let mut jobs = handoffs.jobs.lock();
    // A session in which nothing was typed or sent is not worth a line in the list.
    jobs.retain(|it| it.job.state != State::Skipped || it.prompts > 0 || it.request.is_some());
    let mut surplus = jobs.len().saturating_sub(MAX_KEPT_JOBS);
    jobs.retain(|entry| {
        let goes = surplus > 0 && entry.job.state.is_final();
        surplus -= usize::from(goes);
        !goes
    });
}

async fn close_abandoned(gateway: &Gateway) {
    let open = gateway.handoffs.select(|entry| entry.job.state == State::Open);
    let now = gateway.now();
    let is_gone = move |entry: &Entry| match &entry.client {
        Some(client) => !client.is_running(),
        None => crate::elapsed(entry.job.updated, now) > MAX_SILENCE,
    };
    for gone in blocking(move || open.into_iter().filter(is_gone).collect::<Vec<_>>()).await {
        let id = conversation::ConversationId::main(&gone.job.session);
        let latest = gateway.conversations.get(&id).and_then(|it| it.lock().latest.clone());
        gateway.handoffs.change(gone.job.id, |entry| {
            // It may have been resumed meanwhile.
            if entry.job.state == State::Open && entry.client == gone.client {
                latest.iter().for_each(|call| entry.follow(gateway, call));
                // After a reboot, its last sign of life is nearer to its end than now is.
                entry.close(entry.job.updated);
            }
        });
    }
}

fn reason_to_skip(entry: &Entry, settings: &Handoff) -> Option<String> {
    let transcript = entry.transcript.as_ref().filter(|path| path.exists());
    let reason = match transcript {
        _ if entry.request.is_none() => "no request of the session's came through the gateway",
        _ if !entry.has_news() => "nothing has happened since its last handoff",
        _ if !entry.attended && entry.prompts <= 1 => "a one-shot headless run",
        None => "Claude Code kept no transcript of the session",
        Some(_) if entry.prompts >= settings.min_prompts => return None,
        // A transcript that cannot be read is the writer's to complain of.
        Some(path) => return Activity::shortfall(path, settings).ok().flatten(),
    };
    Some(reason.into())
}

const TICK: Duration = Duration::from_secs(2);
/// For a client whose process cannot be seen, as from another container.
const MAX_SILENCE: Duration = Duration::from_secs(24 * 3_600);
const MAX_KEPT_JOBS: usize = 100;
