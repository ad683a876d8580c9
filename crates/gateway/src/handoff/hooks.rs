//! Following a session through its hooks.

use std::sync::Arc;

use control::handoff::{HandoffContext, State as Stage};
use control::hook::{Call, ClientFacts, HookEvent, Reply};
use handoff::{ClientProcess, File, Git};

use super::jobs::{self, Entry};
use super::{access, is_writer, watch};
use crate::state::{Conversation, State};
use crate::{Gateway, blocking};

/// Called for every hook, before the gateway's own handling.
pub async fn on_hook(
    gateway: &Arc<Gateway>,
    conversation: &Arc<Conversation>,
    call: &Call,
    reply: &mut Reply,
) {
    let handoffs = &gateway.handoffs;
    handoffs.load(&gateway.paths).await;
    let is_end = matches!(call.event, HookEvent::End { .. });
    let gets_none =
        is_writer(gateway, &call.session) || gateway.storage.is_forgotten(&call.session);
    let own = match call.handoff.as_ref().filter(|_| !gets_none) {
        Some(visit) => Some(observe(gateway, conversation, &call.client, visit, is_end).await),
        None => None,
    };
    // A client that turns to another session has left its last one, also if no hook got through.
    let has_turned = matches!(&call.event, HookEvent::Start { source } if source == "clear" || source == "resume");
    for entry in handoffs.jobs.lock().iter_mut().filter(|entry| entry.job.state == Stage::Open) {
        let same_client = entry.client.as_ref().is_some_and(|it| Some(it.pid) == call.client.pid);
        match entry.job.session == call.session {
            true if is_end => entry.close(gateway.now()),
            true => entry.prompts += u32::from(call.event == HookEvent::Prompt),
            false if has_turned && same_client => entry.close(gateway.now()),
            false => continue,
        }
        handoffs.wake_watch.notify_one();
    }
    // A gateway that has just started has seen no request, and so no credential, of this session.
    if let Some(visit) = call.handoff.as_ref().filter(|_| is_end && own.is_some()) {
        access::lend(gateway, &mut handoffs.jobs.lock(), visit, own.as_ref());
    }
    match (&call.event, own) {
        (event, Some(own)) if event.is_fresh_start() => announce(gateway, &own, reply).await,
        (HookEvent::Prompt | HookEvent::ToolDone { in_subagent: false }, Some(own)) => {
            deliver(gateway, &own, reply).await;
        }
        _ => {}
    }
}

/// Notes the session's last request in its open job, before a close drops the request.
pub fn keep_request(gateway: &Gateway, conversation: &Conversation, state: &State) {
    let mut jobs = gateway.handoffs.jobs.lock();
    if let Some(entry) = jobs.iter_mut().find(|it| it.is_open_for(&conversation.id.session)) {
        state.latest.iter().for_each(|call| entry.follow(gateway, call));
        gateway.handoffs.wake_watch.notify_one();
    }
}

/// Brings the session's job up to date, or opens one.
pub(super) async fn observe(
    gateway: &Gateway,
    conversation: &Conversation,
    facts: &ClientFacts,
    visit: &HandoffContext,
    is_end: bool,
) -> Entry {
    let session = &conversation.id.session;
    let known = gateway.handoffs.select(|entry| entry.is_open_for(session)).pop();
    // The session's branch is the one that it worked on, whatever is checked out at its end.
    let place = match known.as_ref().filter(|_| is_end) {
        Some(Entry { job, .. }) => (job.repository.clone(), job.branch.clone()),
        None => {
            let branch = Git::new(&visit.repository, &visit.environment.plain).branch().await;
            (visit.repository.clone(), branch)
        }
    };
    let client = match (known.and_then(|it| it.client), facts.pid) {
        (Some(client), Some(pid)) if client.pid == pid => Some(client),
        (_, Some(pid)) => blocking(move || ClientProcess::find(pid)).await,
        (_, None) => None,
    };
    let latest = conversation.lock().latest.clone();

    let mut jobs = gateway.handoffs.jobs.lock();
    let entry = jobs::open(&mut jobs, session);
    ((entry.job.repository, entry.job.branch), entry.job.updated) = (place, gateway.now());
    (entry.transcript, entry.attended) = (facts.transcript.clone(), facts.attended);
    (entry.client, entry.variables) = (client, visit.environment.plain.clone());
    entry.take_headers(&visit.environment);
    latest.iter().for_each(|call| entry.follow(gateway, call));
    let own = entry.clone();
    access::lend(gateway, &mut jobs, visit, Some(&own));
    own
}

/// Tells a new session of the handoffs for its branch that are not written yet.
async fn announce(gateway: &Gateway, own: &Entry, reply: &mut Reply) {
    watch::sweep(gateway).await;
    let coming = gateway.handoffs.select(|Entry { job, .. }| {
        job.state.is_pending()
            && job.repository == own.job.repository
            && job.branch == own.job.branch
    });
    if coming.is_empty() {
        return;
    }
    for Entry { job, .. } in &coming {
        // Now is when it is needed, so one that has failed does not sit out its pause.
        gateway.handoffs.change(job.id, |entry| entry.live.not_before = None);
    }
    gateway.handoffs.wake_writer.notify_one();
    let awaits = coming.iter().map(|entry| entry.job.id).collect();
    gateway.handoffs.change(own.job.id, |entry| entry.awaits = awaits);
    reply.context = Some(COMING.into());
    reply
        .notices
        .push("the last session's handoff is still to come; Claude gets it when it lands".into());
}

/// Hands over those that have landed. It does not wait for their commits.
async fn deliver(gateway: &Gateway, own: &Entry, reply: &mut Reply) {
    if own.awaits.is_empty() {
        return;
    }
    let awaited = gateway.handoffs.select(|entry| own.awaits.contains(&entry.job.id));
    let (landed, left) = blocking(move || {
        let (mut landed, mut left) = (Vec::new(), Vec::new());
        for Entry { job, mark, .. } in awaited {
            match File::open(&job.repository).and_then(|file| file.section(&mark)) {
                Ok(Some(section)) => landed.push(section),
                _ if job.state.is_pending() => left.push(job.id),
                _ => {}
            }
        }
        (landed, left)
    })
    .await;
    let none_left = left.is_empty();
    // Tools run side by side, and only one of their hooks is to bring the news.
    let is_first = gateway.handoffs.change(own.job.id, |entry| {
        let is_first = entry.awaits == own.awaits;
        entry.awaits.retain(|id| !is_first || left.contains(id));
        is_first
    });
    if is_first == Some(true) && !landed.is_empty() {
        reply.context = Some(handoff::brief_late(&landed));
        reply.notices.push("Claude now has the last session's handoff".into());
    } else if is_first == Some(true) && none_left {
        reply.context = Some(NOT_COMING.into());
        reply.notices.push("no handoff was written: `pauseless handoff status` says why".into());
    }
}

const COMING: &str = "A newer handoff for this branch is being written, by a session that has ended, \
    so what follows may be out of date. Do not wait for it: you get it with a later prompt or tool result.";
const NOT_COMING: &str =
    "The newer handoff that was announced could not be written. Go by the code.";
