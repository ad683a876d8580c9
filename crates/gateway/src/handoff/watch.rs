//! Noticing that a session is over, and applying the skip rules to it.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use client::ClientApp;
use config::handoff::Handoff;
use control::handoff::State;
use conversation::ConversationId;
use engine::handoff::{EndedSession, SkipReason, is_abandoned};
use host::blocking;

use super::Handoffs;
use super::record::JobRecord;
use crate::state::{ClientRequest, SessionClosed};

impl Handoffs {
    pub(super) async fn run_watch(&self) {
        loop {
            self.sweep().await;
            self.jobs.save().await;
            self.wake_writer.notify_one();
            let at_rest = self.jobs.fault().is_none()
                && self.jobs.lock().iter().all(|record| record.job.state.is_final());
            tokio::select! {
                () = self.wake_watch.notified() => {}
                () = self.next_closed_session() => {}
                () = tokio::time::sleep(TICK), if !at_rest => {}
            }
        }
    }

    pub(super) async fn sweep(&self) {
        self.close_abandoned().await;
        let is_new = |record: &JobRecord| record.job.state == State::Waiting && !record.qualified;
        for record in self.jobs.select(is_new) {
            let (id, settings) = (record.job.id, self.core.settings.get());
            let (client, git) = (self.client_of(&record), record.git());
            if let Err(unsupported) = client.forker() {
                let note = Some(unsupported.to_string());
                self.jobs.update(id, |it| it.set_state(State::Skipped, note, self.core.now()));
                continue;
            }
            let session = record.job.session.clone();
            let mut reason =
                blocking(move || skip_reason(client, &record, &settings.handoff)).await;
            // If git cannot tell now whether the user has consented, the writer asks it again.
            if reason.is_none() && matches!(handoff::has_consent(&git).await, Ok(false)) {
                reason = Some(SkipReason::NoConsent);
            }
            tracing::debug!(job = id, skipped = ?reason, "handoff: a session has ended");
            self.jobs.update(id, |record| match reason {
                Some(reason) if is_new(record) => {
                    record.set_state(State::Skipped, Some(reason.to_string()), self.core.now());
                }
                _ => record.qualified = true,
            });
            if reason.is_none() {
                self.skip_earlier(&session, id);
            }
        }
        let mut jobs = self.jobs.lock();
        // A session in which nothing was typed or sent is not worth a line in the list.
        jobs.retain(|record| {
            record.job.state != State::Skipped || record.prompts > 0 || record.request.is_some()
        });
        let mut surplus = jobs.len().saturating_sub(MAX_KEPT_JOBS);
        jobs.retain(|record| {
            let is_dropped = surplus > 0 && record.job.state.is_final();
            surplus -= usize::from(is_dropped);
            !is_dropped
        });
    }

    /// A session has one section, so only its last job need run.
    fn skip_earlier(&self, session: &str, id: i64) {
        for record in self.jobs.lock().iter_mut() {
            if record.job.session == session
                && record.job.id < id
                && record.job.state == State::Waiting
            {
                let note = SkipReason::Superseded.to_string();
                record.set_state(State::Skipped, Some(note), self.core.now());
            }
        }
    }

    async fn close_abandoned(&self) {
        let open = self.jobs.select(|record| record.job.state == State::Open);
        let now = self.core.now();
        let is_gone = move |record: &JobRecord| match &record.client {
            Some(client) => !client.is_running(),
            None => is_abandoned(record.job.updated, now),
        };
        for gone in blocking(move || open.into_iter().filter(is_gone).collect::<Vec<_>>()).await {
            self.record_last_request(&gone.job.session);
            self.jobs.update(gone.job.id, |record| {
                // The session may have been resumed while its process was being looked for.
                if record.job.state == State::Open && record.client == gone.client {
                    // After a reboot, the session's last hook is a better guess of its end than the
                    // present time.
                    record.close(record.job.updated);
                }
            });
        }
    }

    pub(super) fn last_request(&self, session: &str) -> Option<Arc<ClientRequest>> {
        self.core.conversations.get(&ConversationId::main(session))?.latest_request()
    }

    /// Brings the session's open job up to its last request. The core either still holds that
    /// request or has handed it over when it closed the session.
    pub(super) fn record_last_request(&self, session: &str) {
        let held = self.last_request(session);
        self.drain_closed_sessions();
        self.record_request(session, held);
    }

    /// Records the last requests of the sessions that the core has closed.
    pub(super) fn drain_closed_sessions(&self) {
        let mut queue = self.closed_sessions.lock();
        while let Ok(SessionClosed { session, last_request }) = queue.try_recv() {
            self.record_request(&session, last_request);
        }
    }

    /// Waits for the core to close a session, and records its last request.
    async fn next_closed_session(&self) {
        poll_fn(|context| {
            let mut queue = self.closed_sessions.lock();
            let Poll::Ready(Some(closed)) = queue.poll_recv(context) else { return Poll::Pending };
            self.record_request(&closed.session, closed.last_request);
            Poll::Ready(())
        })
        .await;
    }

    fn record_request(&self, session: &str, call: Option<Arc<ClientRequest>>) {
        let mut jobs = self.jobs.lock();
        let record = jobs.iter_mut().find(|record| record.is_open_for(session));
        if let (Some(record), Some(call)) = (record, call) {
            record.record_request(self.client_of(record), &call);
        }
    }
}

fn skip_reason(
    client: &dyn ClientApp,
    record: &JobRecord,
    settings: &Handoff,
) -> Option<SkipReason> {
    let transcript = record.find_transcript(client);
    let session = EndedSession {
        has_request: record.request.is_some(),
        has_new_history: record.has_new_history(),
        has_transcript: transcript.is_some(),
        attended: record.attended,
        prompts: record.prompts,
    };
    let work =
        || client.forker().ok()?.read_work(&transcript?, &|work| work.is_enough(settings)).ok();
    let reason = session.skip_reason(settings, work);
    reason.or_else(|| record.has_lost_worktree().then_some(SkipReason::WorktreeGone))
}

const TICK: Duration = Duration::from_secs(2);
const MAX_KEPT_JOBS: usize = 100;
