//! The simulator's time.

use std::time::{Duration, SystemTime};

use tokio::sync::watch;

/// Real time plus an offset that tests advance. Clones share the same time.
#[derive(Clone, Debug, Default)]
pub struct Clock(watch::Sender<Setting>);

#[derive(Clone, Copy, Debug, Default)]
struct Setting {
    offset: Duration,
    frozen_at: Option<SystemTime>,
}

impl Clock {
    pub fn now(&self) -> SystemTime {
        let setting = *self.0.borrow();
        setting.frozen_at.unwrap_or_else(SystemTime::now) + setting.offset
    }

    pub fn advance(&self, by: Duration) {
        self.0.send_modify(|setting| setting.offset += by);
    }

    /// From now on, only [`advance`](Self::advance) moves the time.
    pub fn freeze(&self) {
        self.0.send_modify(|setting| {
            setting.frozen_at.get_or_insert_with(SystemTime::now);
        });
    }

    /// Sets the time, and freezes it there.
    pub fn freeze_at(&self, time: SystemTime) {
        self.0.send_replace(Setting { offset: Duration::ZERO, frozen_at: Some(time) });
    }

    /// Ends when real time or a test has brought the clock to `deadline`.
    pub async fn sleep_until(&self, deadline: SystemTime) {
        let mut changes = self.0.subscribe();
        while let Ok(left) = deadline.duration_since(self.now())
            && !left.is_zero()
        {
            let running = changes.borrow().frozen_at.is_none();
            tokio::select! {
                () = tokio::time::sleep(left), if running => {}
                _ = changes.changed() => {}
            }
        }
    }
}
