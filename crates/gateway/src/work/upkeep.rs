//! The gateway's one timer. It runs each second while there are conversations, and hourly at rest.
//!
//! Deadlines are compared with the wall clock on each tick, because timers stand still in sleep.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::state::Conversation;
use crate::{Gateway, elapsed};

pub async fn run(gateway: Arc<Gateway>) {
    loop {
        let next = tick(&gateway).await;
        let wait = match gateway.conversations.all().is_empty() {
            true => next.map_or(HOUR, |next| elapsed(gateway.now(), next).clamp(TICK, HOUR)),
            false => next.map_or(TICK, |next| elapsed(gateway.now(), next).clamp(TICK / 20, TICK)),
        };
        _ = tokio::time::timeout(wait, gateway.wake_upkeep.notified()).await;
    }
}

/// Returns the next deadline.
pub async fn tick(gateway: &Arc<Gateway>) -> Option<Timestamp> {
    gateway.follow_settings().await;
    let mut conversations = gateway.conversations.all();
    conversations.sort_by_cached_key(|it| std::cmp::Reverse(it.lock().seen));
    let (mut next, mut room, mut freed) = (None, MEMORY_FOR_BODIES, false);
    for conversation in &conversations {
        gateway.check_client(conversation);
        let deadline = gateway.tend_idle(conversation);
        next = next.into_iter().chain(deadline).min();
        gateway.save(conversation).await;

        let mut state = conversation.lock();
        let unused = elapsed(state.seen, gateway.now());
        let working = state.in_flight > 0 || state.job.is_some();
        let kept_for = if conversation.parent.is_some() { KEEP_SUBAGENT } else { HOUR };
        let size = state.latest.as_ref().map_or(0, |call| call.history.request().body().size());
        let stale = unused > kept_for && !(state.open && deadline.is_some());
        if !working && (stale || size > room) {
            freed |= size > 0;
            state.drop_requests();
        }
        room = room.saturating_sub(size);
        // The map and this list hold it, and no request or subagent does.
        let unheld = Arc::strong_count(conversation) == 2;
        if unheld && !working && !state.open && state.latest.is_none() && unused > GRACE {
            gateway.conversations.remove(&conversation.id);
        }
    }
    if freed {
        host::resources::return_freed_memory();
    }
    let limits = &gateway.settings.get().storage;
    let tended = gateway.storage.tend(gateway.now(), limits, || gateway.conversations.ids());
    next.into_iter().chain([tended]).min()
}

impl Gateway {
    /// Notices a client that has gone without a word.
    fn check_client(&self, conversation: &Conversation) {
        let mut state = conversation.lock();
        let pid = state.record.client.as_ref().and_then(|client| client.pid);
        if state.open && !pid.is_some_and(host::process::is_alive) {
            self.close(conversation, &mut state);
        }
    }
}

const TICK: Duration = Duration::from_secs(1);
/// How long a conversation that is not in use stays in memory.
const GRACE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3_600);
const KEEP_SUBAGENT: Duration = Duration::from_secs(300);
/// Past this, the least recently used conversations are parsed in full at their next request.
const MEMORY_FOR_BODIES: usize = 512 << 20;
