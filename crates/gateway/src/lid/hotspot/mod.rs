//! Watching the network, and joining the hotspot when [`Watcher`] says so.

mod join;
mod probe;

use std::sync::Arc;
use std::time::Duration;

use config::Settings;
use config::hotspot::{Hotspot, Name};
use control::lid::Join;
use engine::hotspot::{Finding, Verdict, Watcher};
use host::wifi::Wifi;
use lid::hotspot::{LoopState, lid_shut};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::LidMode;

#[derive(Default)]
pub struct HotspotState {
    /// This lock is held throughout a join, so that a test and the loop do not join at once.
    wifi: tokio::sync::Mutex<Wifi>,
    password: join::PasswordCache,
    verdict: Mutex<Option<Verdict>>,
    last_join: Mutex<Option<Join>>,
}

impl HotspotState {
    pub fn snapshot(&self) -> LoopState {
        LoopState {
            verdict: *self.verdict.lock(),
            last_join: self.last_join.lock().clone(),
            password_error: self.password.error(),
        }
    }
}

impl LidMode {
    pub(super) async fn run_hotspot(self: &Arc<Self>) {
        let mut changed = self.core.changed.subscribe();
        loop {
            let settings = self.core.settings.get();
            if let Some(name) = &settings.hotspot.name {
                // The password is read now, while someone may be there to unlock the keychain.
                let (mode, current) = (self.clone(), settings.clone());
                tokio::spawn(async move { mode.hotspot.password.get(&mode.core, &current).await });
                self.watch_network(&settings, name).await;
            } else {
                *self.hotspot.verdict.lock() = None;
                _ = changed.changed().await;
            }
        }
    }

    /// Watches the network until the settings change.
    async fn watch_network(&self, all: &Arc<Settings>, name: &Name) {
        let (core, settings) = (&self.core, &all.hotspot);
        let (mut watcher, mut lid) = (Watcher::default(), LidCache::default());
        let unchanged = || Arc::ptr_eq(&core.settings.get(), all);
        while unchanged() {
            let finding = self.check_network(settings, name, &mut lid).await;
            // The settings are read again, since the user may have run `hotspot off` during the
            // check.
            core.reload_settings().await;
            if !unchanged() {
                return;
            }
            let verdict = watcher.decide(core.now(), settings, finding);
            if self.hotspot.verdict.lock().replace(verdict) != Some(verdict) {
                tracing::info!("hotspot: {verdict}");
                tracing::debug!(?finding, ?verdict, "hotspot: decided");
            }
            if verdict == Verdict::Join {
                self.join(all, name).await;
                watcher.handle_join_end(core.now());
            }
            tokio::time::sleep(settings.check_every.get()).await;
        }
    }

    async fn check_network(&self, settings: &Hotspot, name: &Name, lid: &mut LidCache) -> Finding {
        if settings.needs_session && !self.sessions().await.open {
            return Finding::NoSession;
        }
        let lid_open =
            async |lid: &mut LidCache, age| settings.needs_lid_shut && !lid.is_shut(age).await;
        if lid_open(lid, settings.check_every.get() * CHECKS_PER_LID_READING).await {
            return Finding::LidOpen;
        }
        match probe::reach(&self.core, settings).await {
            Finding::Offline if lid_open(lid, Duration::ZERO).await => Finding::LidOpen,
            Finding::Offline => {
                let attached = self.hotspot.wifi.lock().await.is_on(name).await;
                if attached.unwrap_or(false) { Finding::Attached } else { Finding::Offline }
            }
            finding => finding,
        }
    }
}

/// When the lid was last read, and whether it was shut. On a Mac each reading starts a process.
#[derive(Default)]
struct LidCache(Option<(Instant, bool)>);

impl LidCache {
    /// A lid that cannot be read counts as open.
    async fn is_shut(&mut self, max_age: Duration) -> bool {
        match self.0 {
            Some((read, shut)) if read.elapsed() < max_age => shut,
            _ => self.0.insert((Instant::now(), lid_shut().await.unwrap_or(false))).1,
        }
    }
}

const CHECKS_PER_LID_READING: u32 = 6;
