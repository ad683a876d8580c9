//! The gateway's one timer. It runs each second while there are conversations, and hourly at rest.
//!
//! Deadlines are compared with the wall clock on each tick, because timers stand still in sleep.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::state::{Conversation, Storage};
use crate::{Gateway, blocking, elapsed};

pub async fn run(gateway: Arc<Gateway>) {
    loop {
        let next = tick(&gateway).await;
        let wait = match gateway.conversations.all().is_empty() {
            true => elapsed(gateway.now(), *gateway.next_expiry.lock()).clamp(TICK, HOUR),
            false => next.map_or(TICK, |next| elapsed(gateway.now(), next).clamp(TICK / 20, TICK)),
        };
        _ = tokio::time::timeout(wait, gateway.wake_upkeep.notified()).await;
    }
}

/// Returns the next idle deadline.
pub async fn tick(gateway: &Arc<Gateway>) -> Option<Timestamp> {
    gateway.follow_settings().await;
    gateway.recover_storage();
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
    let mut expiry = gateway.next_expiry.lock();
    if *expiry <= gateway.now() {
        *expiry = gateway.now() + HOUR;
        gateway.background.spawn(gateway.clone().expire());
    }
    next
}

impl Gateway {
    /// Takes up a changed settings file.
    pub(crate) async fn follow_settings(&self) {
        self.settings.refresh();
        if self.settings.take_change() {
            self.changed.send_replace(());
        }
        let (paths, on_disk) = (self.paths.clone(), self.settings.get().storage.enabled);
        if on_disk != self.storage().on_disk {
            let storage = blocking(move || Storage::open(&paths, on_disk)).await;
            *self.storage.write() = Arc::new(storage);
        }
    }

    fn recover_storage(&self) {
        let (storage, now) = (self.storage(), self.now());
        let Ok(mut last) = storage.recovery.clone().try_lock_owned() else { return };
        let rested =
            last.is_none_or(|last| now.duration_since(last).unsigned_abs() >= RECOVERY_REST);
        if storage.needs_recovery() && rested {
            *last = Some(now);
            self.background.spawn(async move {
                let _alone = (last, storage.indexing.clone().lock_owned().await);
                blocking(move || host::resources::at_low_priority(|| storage.recover())).await;
            });
        }
    }

    /// Notices a client that has gone without a word.
    fn check_client(&self, conversation: &Conversation) {
        let mut state = conversation.lock();
        let pid = state.record.client.as_ref().and_then(|client| client.pid);
        if state.open && !pid.is_some_and(host::process::is_alive) {
            self.close(conversation, &mut state);
        }
    }

    async fn expire(self: Arc<Self>) {
        let (storage, limits, now) =
            (self.storage(), self.settings.get().storage.clone(), self.now());
        let live: Vec<_> = self.conversations.all().iter().map(|it| it.id.clone()).collect();
        blocking(move || {
            let since = now.checked_sub(limits.keep.0).unwrap_or(Timestamp::MIN);
            let unused = storage.checkpoints(|db| db.unused_since(since)).unwrap_or_default();
            for session in unused.iter().filter(|it| live.iter().all(|id| id.session != **it)) {
                _ = storage.forget_checkpoints(Some(session));
            }
            // The archive counts a use only when it is written to, so the records say what is kept.
            let stored = storage.checkpoints(|db| db.conversations::<serde::de::IgnoredAny>());
            let Ok(stored) = stored else { return };
            let live: Vec<_> = live.iter().map(ToString::to_string).collect();
            let recent: Vec<_> =
                stored.iter().map(|(id, _)| id.to_string()).chain(live.clone()).collect();
            _ = storage.write_archive(|archive| {
                archive.expire(now, limits.keep.0, u64::MAX, &recent)?;
                archive.expire(now, FOR_EVER, limits.max_size.0, &live)
            });
        })
        .await;
    }
}

const TICK: Duration = Duration::from_secs(1);
const RECOVERY_REST: Duration = Duration::from_secs(10);
/// How long a restarted gateway waits for open sessions to call in, and keeps what is not in use.
pub const GRACE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3_600);
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 86_400);
const KEEP_SUBAGENT: Duration = Duration::from_secs(300);
/// Past this, the least recently used conversations are parsed in full at their next request.
const MEMORY_FOR_BODIES: usize = 512 << 20;
