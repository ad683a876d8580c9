//! Looking after the storage: moving it, recovering it from trouble, and deleting what is old.

use std::sync::Arc;
use std::time::Duration;

use crate::state::Storage;
use crate::{Gateway, blocking};

impl Gateway {
    /// Moves to the disk or off it. The sessions under way keep their summaries and views.
    pub(super) async fn move_storage(&self) {
        let (old, paths) = (self.storage(), self.paths.clone());
        let turn = old.recovery.clone();
        let _one_at_a_time = turn.lock().await;
        if !Arc::ptr_eq(&old, &self.storage()) {
            return;
        }
        let live = self.conversations.all();
        for conversation in &live {
            self.save(conversation).await;
        }
        let sessions: Vec<_> = live.iter().map(|it| it.id.session.clone()).collect();
        let new = blocking(move || {
            let new = Storage::open(&paths, !old.on_disk);
            _ = new.take_over(&old, &sessions);
            new
        });
        let new = Arc::new(new.await);
        *self.storage.write() = new;
        for conversation in &live {
            let mut state = conversation.lock();
            state.dirty = true;
            if let Some(last) = &state.answered
                && let Some(base) = last.rewrite.base()
            {
                self.archive(conversation, &last.call, base.cut);
            }
        }
    }

    pub(super) fn recover_storage(&self) {
        let (storage, now) = (self.storage(), self.now());
        let Ok(mut last) = storage.recovery.clone().try_lock_owned() else { return };
        let rested =
            last.is_none_or(|last| now.duration_since(last).unsigned_abs() >= RECOVERY_REST);
        if storage.needs_recovery() && rested {
            *last = Some(now);
            self.background.spawn(async move {
                let _recovering = last;
                storage.gently(Storage::recover).await;
            });
        }
    }

    pub(super) async fn expire(self: Arc<Self>) {
        let (storage, limits, now) =
            (self.storage(), self.settings.get().storage.clone(), self.now());
        let live: Vec<_> = self.conversations.all().iter().map(|it| it.id.clone()).collect();
        blocking(move || {
            for storage in storage.left_on_disk(&self.paths).iter().chain([&*storage]) {
                _ = storage.expire(now, limits.keep.0, limits.max_size.0, &live);
            }
        })
        .await;
    }
}

const RECOVERY_REST: Duration = Duration::from_secs(10);
