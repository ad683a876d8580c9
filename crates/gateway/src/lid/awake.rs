//! Keeping the computer awake for as long as [`AwakePolicy`] says.

use std::time::Duration;

use config::awake::{Awake, Mode};
use control::lid::AwakeStatus;
use engine::awake::{AwakePolicy, Reading, Terms, Verdict};
use host::blocking;
use host::power::{Changes, Power, daemon};
use lid::awake::LoopState;
use tokio::time::{Instant, sleep_until};

use super::LidMode;

#[derive(Default)]
pub struct AwakeState {
    policy: AwakePolicy,
    power: Option<Power>,
    reading: Option<Reading>,
    verdict: Option<Verdict>,
    /// Set while the system is asked to stay awake.
    terms: Option<Terms>,
    /// The display has been turned off since the lid was shut.
    display_off: bool,
    error: Option<String>,
}

impl LidMode {
    pub(super) async fn run_awake(&self) {
        let core = &self.core;
        let (mut changed, mut power_changes) = (core.changed.subscribe(), Changes::default());
        let mut due = Instant::now();
        loop {
            let settings = core.settings.get().awake;
            // The power state is read only when it is due, since every hook signals a change.
            let is_due = Instant::now() >= due;
            self.awake.lock().await.step(self, is_due).await;
            if is_due {
                due = Instant::now() + settings.check_every.get();
                power_changes.listen(settings.enabled).await;
            }
            tokio::select! {
                _ = changed.changed() => {}
                () = power_changes.next() => due = Instant::now(),
                () = sleep_until(due), if settings.enabled => core.reload_settings().await,
            }
            if core.settings.get().awake != settings {
                due = Instant::now();
            }
        }
    }

    /// Takes a step before it reports, so that a change of a moment ago is not shown as drift.
    pub(super) async fn awake_status(&self) -> AwakeStatus {
        let mut state = self.awake.lock().await;
        state.step(self, true).await;
        let running = LoopState { verdict: state.verdict, error: state.error.clone() };
        lid::awake::status(self.core.settings.get().awake, Some(running)).await
    }
}

impl AwakeState {
    /// Decides whether to stay awake, and acts on that. The last power reading is reused unless
    /// `read_anew` is set.
    async fn step(&mut self, mode: &LidMode, read_anew: bool) {
        let settings = mode.core.settings.get().awake;
        if !settings.enabled && self.verdict.is_none() {
            return;
        }
        let read_anew = read_anew || self.verdict.is_none();
        let mut read = Ok(());
        if read_anew {
            let reading = self.read(&settings).await;
            self.reading = reading.as_ref().ok().copied();
            read = reading.map(drop);
        }
        let (sessions, reading) = (mode.sessions().await, self.reading);
        let verdict = self.policy.decide(mode.core.now(), &settings, reading.as_ref(), sessions);
        let changed = self.verdict.replace(verdict) != Some(verdict);
        if changed {
            tracing::info!("{verdict}");
            tracing::debug!(?verdict, ?reading, ?sessions, "awake: decided");
        }
        if read_anew || changed {
            let acted = self.act(verdict, &settings).await;
            if read.is_err() {
                // The connection is opened anew next time, since the system bus may have been
                // restarted.
                self.power = None;
            }
            let error = read.and(acted).err().map(|error| format!("{error:#}"));
            if error != self.error
                && let Some(error) = &error
            {
                tracing::warn!("awake: {error}");
            }
            self.error = error;
        }
        if !settings.enabled {
            *self = Self::default();
        }
    }

    async fn read(&mut self, settings: &Awake) -> anyhow::Result<Reading> {
        let power = match &self.power {
            Some(power) => power,
            None => self.power.insert(Power::connect().await?),
        };
        power.read(settings.limit.0.is_some()).await
    }

    async fn act(&mut self, verdict: Verdict, settings: &Awake) -> anyhow::Result<()> {
        let held = self.terms.take().is_some();
        let Some(power) = &mut self.power else { return Ok(()) };
        if verdict != Verdict::Hold {
            self.display_off = false;
            // An earlier gateway may have seen a turn begin. So its lease is left to run out if the
            // only reason to end it is that no session is known to be working.
            let inherited = verdict != Verdict::NoneWorking && blocking(daemon::has_record).await;
            return if held || inherited { power.let_go().await } else { Ok(()) };
        }
        let length = (settings.check_every.get() * 2).max(HANDOVER_TIME);
        let terms = Terms { length, mains_only: settings.mode == Mode::Ac };
        power.hold(*self.terms.insert(terms)).await?;
        let shut = self.reading.is_some_and(|reading| reading.lid_shut);
        if !std::mem::replace(&mut self.display_off, shut) && shut {
            power.darken().await?;
        }
        Ok(())
    }

    /// The gateway is stopping. A Mac stays awake just long enough for a successor to take over.
    pub async fn hand_over(&mut self) {
        if let (Some(mut power), Some(terms)) = (self.power.take(), self.terms.take()) {
            _ = power.hold(Terms { length: HANDOVER_TIME, ..terms }).await;
        }
    }
}

const HANDOVER_TIME: Duration = Duration::from_secs(10);
