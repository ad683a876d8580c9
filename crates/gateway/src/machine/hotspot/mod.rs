//! Watching the network, and joining the hotspot when [`Watcher`] says so.

mod join;
mod probe;
mod switch;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use config::Settings;
use config::hotspot::{Hotspot, Name};
use control::Answer;
use control::machine::{HotspotSet, HotspotStatus, Join};
use engine::hotspot::{Finding, Verdict, Watcher};
use host::power::Power;
use host::wifi::Wifi;
use parking_lot::Mutex;
pub use switch::{check_machine, choose, turn_off};
use tokio::time::Instant;

use super::sessions::sessions;
use super::{NOT_RUNNING, answer};
use crate::Gateway;
use crate::api::{Refusal, Shared};

#[derive(Default)]
pub(super) struct Watch {
    /// Held throughout a join, so that a test and the loop do not each make one.
    wifi: tokio::sync::Mutex<Wifi>,
    password: join::Password,
    verdict: Mutex<Option<Verdict>>,
    last_join: Mutex<Option<Join>>,
}

pub(super) async fn run(gateway: &Arc<Gateway>) {
    let mut changed = gateway.changed.subscribe();
    loop {
        let settings = gateway.settings.get();
        if let Some(name) = &settings.hotspot.name {
            // Now, while someone may be there to unlock the keychain.
            let (early, wanted) = (gateway.clone(), settings.clone());
            tokio::spawn(async move { join::password(&early, &wanted).await });
            watch(gateway, &settings, name).await;
        } else {
            *gateway.machine.hotspot.verdict.lock() = None;
            _ = changed.changed().await;
        }
    }
}

/// Returns when the settings have changed.
async fn watch(gateway: &Gateway, all: &Arc<Settings>, name: &Name) {
    let (state, settings) = (&gateway.machine.hotspot, &all.hotspot);
    let (mut watcher, mut lid) = (Watcher::default(), Lid::default());
    let unchanged = || Arc::ptr_eq(&gateway.settings.get(), all);
    while unchanged() {
        let finding = check(gateway, settings, name, &mut lid).await;
        // A check takes a while, and no join may follow `hotspot off`.
        gateway.follow_settings().await;
        if !unchanged() {
            return;
        }
        let verdict = watcher.decide(gateway.now(), settings, finding);
        if state.verdict.lock().replace(verdict) != Some(verdict) {
            tracing::info!("hotspot: {verdict}");
        }
        if verdict == Verdict::Join {
            join::join(gateway, all, name).await;
            watcher.handle_join_end(gateway.now());
        }
        tokio::time::sleep(settings.check_every.get()).await;
    }
}

async fn check(gateway: &Gateway, settings: &Hotspot, name: &Name, lid: &mut Lid) -> Finding {
    if settings.needs_session && !sessions(gateway).await.open {
        return Finding::NoSession;
    }
    let lid_open = async |lid: &mut Lid, age| settings.needs_lid_shut && !lid.is_shut(age).await;
    if lid_open(lid, settings.check_every.get() * CHECKS_PER_LOOK).await {
        return Finding::LidOpen;
    }
    match probe::reach(gateway, settings).await {
        Finding::Offline if lid_open(lid, Duration::ZERO).await => Finding::LidOpen,
        Finding::Offline => {
            let attached = gateway.machine.hotspot.wifi.lock().await.is_on(name).await;
            if attached.unwrap_or(false) { Finding::Attached } else { Finding::Offline }
        }
        finding => finding,
    }
}

/// The lid as it was last seen. On a Mac each look starts a process.
#[derive(Default)]
struct Lid(Option<(Instant, bool)>);

impl Lid {
    /// One that cannot be read counts as open.
    async fn is_shut(&mut self, max_age: Duration) -> bool {
        match self.0 {
            Some((seen, shut)) if seen.elapsed() < max_age => shut,
            _ => self.0.insert((Instant::now(), lid_shut().await.unwrap_or(false))).1,
        }
    }
}

async fn lid_shut() -> anyhow::Result<bool> {
    Power::connect().await?.lid_shut().await
}

/// What this machine lacks for the feature as it is set.
async fn missing(settings: &Hotspot) -> Option<String> {
    if let Err(error) = host::wifi::device().await {
        return Some(format!("{error:#}"));
    }
    let error = if settings.needs_lid_shut { lid_shut().await.err()? } else { return None };
    Some(format!("{error:#} (`pauseless config set hotspot.needs_lid_shut false` does without)"))
}

pub async fn status_without_gateway(settings: Hotspot) -> HotspotStatus {
    report(settings, None).await
}

async fn report(settings: Hotspot, watch: Option<&Watch>) -> HotspotStatus {
    let missing = missing(&settings).await;
    let (verdict, last_join) =
        watch.map_or((None, None), |it| (*it.verdict.lock(), it.last_join.lock().clone()));
    let mut causes = Vec::from_iter(missing.clone());
    causes.extend(watch.map_or(Some(NOT_RUNNING.into()), |it| it.password.trouble()));
    if let Some(join) = last_join.as_ref().filter(|_| verdict == Some(Verdict::GaveUp)) {
        causes.extend(join.steps.last().map(|step| format!("it gave up: {}", step.detail)));
    }
    let state = match verdict {
        _ if settings.name.is_none() => "off".to_owned(),
        _ if watch.is_none() => "on, but not working".to_owned(),
        Some(verdict) => verdict.to_string(),
        None => "checking".to_owned(),
    };
    let causes = causes.iter().filter(|_| settings.name.is_some());
    let problems = causes.map(|cause| format!("a hotspot is set, but {cause}")).collect();
    HotspotStatus { settings, state, missing, problems, last_join }
}

pub(super) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/machine/hotspot", get(status))
        .route("/machine/hotspot/set", post(set))
        .route("/machine/hotspot/test", post(test))
        .route("/machine/hotspot/off", post(off))
}

async fn status(State(gateway): Shared) -> Json<HotspotStatus> {
    Json(report(gateway.settings.get().hotspot.clone(), Some(&gateway.machine.hotspot)).await)
}

async fn set(State(gateway): Shared, Json(to): Json<HotspotSet>) -> Result<Json<Answer>, Refusal> {
    let outcome = choose(&gateway.paths, to).await;
    answer(&gateway, outcome).await
}

async fn off(State(gateway): Shared) -> Result<Json<Answer>, Refusal> {
    let outcome = turn_off(&gateway.paths).await;
    answer(&gateway, outcome).await
}

async fn test(State(gateway): Shared) -> Result<Json<Join>, Refusal> {
    let settings = gateway.settings.get();
    let name = settings.hotspot.name.clone().ok_or(NONE_SET)?;
    // A caller that hangs up must not leave a join half done.
    Ok(Json(tokio::spawn(async move { join::join(&gateway, &settings, &name).await }).await?))
}

pub const NONE_SET: &str = "no hotspot is set: `pauseless hotspot set NAME` sets one";
const CHECKS_PER_LOOK: u32 = 6;
