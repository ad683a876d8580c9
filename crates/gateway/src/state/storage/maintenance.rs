//! Scheduling the storage's periodic work: expiry, and recovery from faults.

use std::sync::Arc;
use std::time::Duration;

use conversation::ConversationId;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::eraser::{Eraser, Parts};
use super::worker::Worker;

pub struct Maintenance {
    parts: Parts,
    eraser: Arc<Eraser>,
    worker: Worker,
    schedule: Mutex<Schedule>,
}

struct Schedule {
    next_expiry: Timestamp,
    /// The limits at the last tick.
    limits: Option<config::Storage>,
    last_recovery: Option<Timestamp>,
    is_recovery_queued: bool,
}

impl Maintenance {
    pub(super) fn new(parts: Parts, eraser: Arc<Eraser>, worker: Worker, now: Timestamp) -> Self {
        let schedule = Schedule {
            next_expiry: now + FIRST_EXPIRY_DELAY,
            limits: None,
            last_recovery: None,
            is_recovery_queued: false,
        };
        Self { parts, eraser, worker, schedule: Mutex::new(schedule) }
    }

    /// Queues the recovery and the expiry that are due, and returns the latest time for the next
    /// tick. Nothing of the `live` conversations expires. This call does not wait.
    pub fn tick(
        self: &Arc<Self>,
        now: Timestamp,
        limits: &config::Storage,
        live: impl FnOnce() -> Vec<ConversationId>,
    ) -> Timestamp {
        let needs_recovery = self.needs_recovery();
        if needs_recovery && self.schedule.lock().start_recovery(now) {
            self.worker.queue(self, |maintenance| {
                maintenance.schedule.lock().is_recovery_queued = false;
                maintenance.recover();
            });
        }
        if self.schedule.lock().start_expiry(now, limits) {
            let (limits, live) =
                (limits.clone(), live().into_iter().map(|id| id.session).collect());
            self.worker.queue(&self.eraser, move |eraser| eraser.expire(now, &limits, &live));
        }
        let next_expiry = self.schedule.lock().next_expiry;
        if needs_recovery { next_expiry.min(now + RECOVERY_INTERVAL) } else { next_expiry }
    }

    fn needs_recovery(&self) -> bool {
        let Parts { database, archives, costs, choices, .. } = &self.parts;
        choices.needs_sync()
            || database.tiers().failing().next().is_some()
            || archives.needs_recovery()
            || costs.problem().is_some()
    }

    /// The choices go first, because no text or cost is written while they are unknown.
    pub(super) fn recover(&self) {
        _ = self.parts.choices.sync();
        self.parts.checkpoints.recover();
        self.parts.archives.recover();
        _ = self.parts.costs.sync();
    }
}

impl Schedule {
    /// Returns whether a recovery may start now, and if so notes that it has been queued.
    fn start_recovery(&mut self, now: Timestamp) -> bool {
        // The distance is unsigned because the clock may have been set back.
        let is_long_ago = |last| now.duration_since(last).unsigned_abs() >= RECOVERY_INTERVAL;
        let is_due = !self.is_recovery_queued && self.last_recovery.is_none_or(is_long_ago);
        if is_due {
            (self.last_recovery, self.is_recovery_queued) = (Some(now), true);
        }
        is_due
    }

    /// Returns whether an expiry is due now, and if so schedules the next one.
    fn start_expiry(&mut self, now: Timestamp, limits: &config::Storage) -> bool {
        // A user who lowers a limit expects the text to be gone at once.
        let before = self.limits.replace(limits.clone());
        let is_lower = before
            .is_some_and(|before| limits.keep < before.keep || limits.max_size < before.max_size);
        // A short `keep` is checked more often, so that text does not outlast it by much.
        let latest = now + (limits.keep.0 / 10).clamp(FIRST_EXPIRY_DELAY, MAX_EXPIRY_INTERVAL);
        let is_due = is_lower || self.next_expiry <= now || self.next_expiry > latest;
        if is_due {
            self.next_expiry = latest;
        }
        is_due
    }
}

const RECOVERY_INTERVAL: Duration = Duration::from_secs(10);
const MAX_EXPIRY_INTERVAL: Duration = Duration::from_secs(3_600);
/// A restarted gateway waits this long for open sessions to call in before anything expires.
const FIRST_EXPIRY_DELAY: Duration = Duration::from_secs(60);
