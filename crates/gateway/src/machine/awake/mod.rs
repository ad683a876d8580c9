//! Holding the machine awake for as long as [`Keeper`] says.

mod status;
mod switch;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use config::awake::{Awake, Mode};
use control::machine::{AwakeOn, AwakeStatus, Outcome};
use engine::awake::{Keeper, Reading, Terms, Verdict};
use host::power::{Changes, Power, daemon};
pub use status::status_without_gateway;
pub use switch::{daemon_script, install_daemon, remove_daemon, turn_off, turn_on};
use tokio::time::{Instant, sleep_until};

use super::sessions::sessions;
use crate::Gateway;
use crate::api::{Refusal, Shared};

#[derive(Default)]
pub(super) struct Hold {
    keeper: Keeper,
    power: Option<Power>,
    reading: Option<Reading>,
    verdict: Option<Verdict>,
    /// Set while the system is asked to hold.
    terms: Option<Terms>,
    dark: bool,
    trouble: Option<String>,
}

pub(super) async fn run(gateway: &Gateway) {
    let (mut changed, mut changes) = (gateway.changed.subscribe(), Changes::default());
    let mut due = Instant::now();
    loop {
        let settings = gateway.settings.get().awake;
        // Every hook signals a change, and must not cost a look at the machine.
        let look = Instant::now() >= due;
        gateway.machine.awake.lock().await.step(gateway, look).await;
        if look {
            due = Instant::now() + settings.check_every.get();
            changes.listen(settings.enabled).await;
        }
        tokio::select! {
            _ = changed.changed() => {}
            () = changes.next() => due = Instant::now(),
            () = sleep_until(due), if settings.enabled => gateway.follow_settings().await,
        }
        if gateway.settings.get().awake != settings {
            due = Instant::now();
        }
    }
}

impl Hold {
    /// Decides and acts: on a new reading if `look` is set, or else on the last.
    async fn step(&mut self, gateway: &Gateway, look: bool) {
        let settings = gateway.settings.get().awake;
        if !settings.enabled && self.verdict.is_none() {
            return;
        }
        let look = look || self.verdict.is_none();
        let mut read = Ok(());
        if look {
            let reading = self.read(&settings).await;
            (self.reading, read) = (reading.as_ref().ok().copied(), reading.map(drop));
        }
        let sessions = sessions(gateway).await;
        let verdict = self.keeper.decide(gateway.now(), &settings, self.reading.as_ref(), sessions);
        let changed = self.verdict.replace(verdict) != Some(verdict);
        if changed {
            tracing::info!("{verdict}");
        }
        if look || changed {
            let acted = self.act(verdict, &settings).await;
            if read.is_err() {
                // The bus may have been restarted.
                self.power = None;
            }
            let trouble = read.and(acted).err().map(|error| format!("{error:#}"));
            if let Some(trouble) = trouble.as_ref().filter(|_| trouble != self.trouble) {
                tracing::warn!("awake: {trouble}");
            }
            self.trouble = trouble;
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
            self.dark = false;
            // A predecessor's lease is left to run while a turn that it saw may yet show itself.
            let inherited = daemon::has_record() && verdict != Verdict::NoneWorking;
            return if held || inherited { power.let_go().await } else { Ok(()) };
        }
        let length = (settings.check_every.get() * 2).max(HANDOVER_TIME);
        let terms = Terms { length, mains_only: settings.mode == Mode::Ac };
        power.hold(*self.terms.insert(terms)).await?;
        let shut = self.reading.is_some_and(|reading| reading.lid_shut);
        if !std::mem::replace(&mut self.dark, shut) && shut {
            power.darken().await?;
        }
        Ok(())
    }

    /// The gateway is stopping. A Mac stays awake just long enough for a successor to take over.
    pub(super) async fn leave(&mut self) {
        if let (Some(mut power), Some(terms)) = (self.power.take(), self.terms.take()) {
            _ = power.hold(Terms { length: HANDOVER_TIME, ..terms }).await;
        }
    }
}

pub(super) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/machine/awake", get(status))
        .route("/machine/awake/on", post(on))
        .route("/machine/awake/off", post(off))
}

/// It acts first, so that a change of a moment ago is not reported as drift.
async fn status(State(gateway): Shared) -> Json<AwakeStatus> {
    let mut hold = gateway.machine.awake.lock().await;
    hold.step(&gateway, true).await;
    Json(status::report(gateway.settings.get().awake, Some(&hold)).await)
}

async fn on(State(gateway): Shared, Json(wish): Json<AwakeOn>) -> Result<Json<Outcome>, Refusal> {
    let outcome = turn_on(&gateway.paths, wish).await;
    super::answer(&gateway, outcome).await
}

async fn off(State(gateway): Shared) -> Result<Json<Outcome>, Refusal> {
    let outcome = turn_off(&gateway.paths).await;
    super::answer(&gateway, outcome).await
}

const HANDOVER_TIME: Duration = Duration::from_secs(10);
