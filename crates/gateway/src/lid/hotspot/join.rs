//! Joining the hotspot once, with a report of each step.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use config::Settings;
use config::hotspot::Name;
use control::Check;
use control::lid::Join;
use engine::hotspot::Finding;
use host::blocking;
use host::wifi::{self, Joined};
use lid::hotspot::stored_password;
use tokio::sync::Mutex;

use super::probe;
use crate::lid::LidMode;
use crate::state::Core;

impl LidMode {
    pub(in crate::lid) async fn join(&self, settings: &Arc<Settings>, name: &Name) -> Join {
        let (time, mut steps) = (self.core.now(), Steps(Vec::new()));
        let ok = take_steps(self, settings, name, &mut steps).await.is_ok();
        if ok {
            tracing::info!("hotspot: joined");
        } else if let Some(step) = steps.0.last() {
            tracing::warn!("hotspot: the join failed: {}", step.detail);
        }
        self.hotspot.last_join.lock().insert(Join { time, ok, steps: steps.0 }).clone()
    }
}

async fn take_steps(
    LidMode { core, hotspot, .. }: &LidMode,
    all: &Arc<Settings>,
    name: &Name,
    steps: &mut Steps,
) -> Result<()> {
    let (settings, limit) = (&all.hotspot, all.hotspot.join_time.get());
    let mut wifi = hotspot.wifi.lock().await;
    steps.record("Wi-Fi", wifi::device().await, Clone::clone)?;
    let password =
        steps.record("Password", hotspot.password.get(core, all).await, |found| match found {
            Some(_) => "found".into(),
            None => "none is stored, so the network must be open or saved".into(),
        })?;

    let joined = match wifi.is_on(name).await {
        Ok(true) => Ok(None),
        _ => wifi::join(name, password.as_deref(), limit).await.map(Some),
    };
    let joined = steps.record("Join", joined, |joined| match joined {
        None => format!("already on {name}"),
        Some(Joined::Surely) => format!("joined {name}"),
        Some(Joined::Perhaps(error)) => format!("it may have worked, despite: {error}"),
    })?;
    core.upstreams.drop_connections();

    let online = tokio::time::timeout(limit, async {
        loop {
            match probe::reach(core, settings).await {
                Finding::Offline => tokio::time::sleep(POLL).await,
                finding => return finding,
            }
        }
    });
    let online = online.await.ok().with_context(|| {
        format!(
            "nothing answered within {limit:?}: check the password, and the phone's mobile data"
        )
    });
    if let Some(Joined::Surely) = joined {
        wifi.remember(name).await;
    }
    steps.record("Internet", online, |finding| match finding {
        Finding::Outage => "it answers, though the API does not".into(),
        _ => "it answers".into(),
    })?;

    // The probe may have been answered over the computer's earlier network, so the network is
    // checked too.
    let attached = async {
        let is_on = wifi.is_on(name).await?;
        ensure!(is_on, "online, but not seen to be on {name}: check the password");
        Ok(())
    };
    steps.record("Network", attached.await, |()| format!("on {name}"))
}

/// The report of a join.
struct Steps(Vec<Check>);

impl Steps {
    /// Adds a step's outcome to the report, and passes it on.
    fn record<T>(
        &mut self,
        name: &str,
        outcome: Result<T>,
        describe: impl Fn(&T) -> String,
    ) -> Result<T> {
        let detail = outcome.as_ref().map_or_else(|error| format!("{error:#}"), describe);
        self.0.push(Check { name: name.into(), ok: outcome.is_ok(), detail });
        outcome
    }
}

/// The password, kept in memory because a keychain may lock when the lid is shut.
#[derive(Default)]
pub struct PasswordCache(Mutex<Option<Lookup>>);

struct Lookup {
    /// The settings under which the password was read. `hotspot set` always writes the settings, so
    /// new settings may mean a new password.
    settings: Arc<Settings>,
    outcome: Result<Option<String>, String>,
}

impl PasswordCache {
    pub async fn get(&self, core: &Core, settings: &Arc<Settings>) -> Result<Option<String>> {
        let mut cached = self.0.lock().await;
        let lookup = match cached.take() {
            Some(last) if last.outcome.is_ok() && Arc::ptr_eq(&last.settings, settings) => last,
            _ => {
                let (paths, name) = (core.paths.clone(), settings.hotspot.name.clone());
                let read = move || name.map_or(Ok(None), |name| stored_password(&paths, &name));
                let outcome = blocking(read).await.map_err(|error| format!("{error:#}"));
                Lookup { settings: settings.clone(), outcome }
            }
        };
        cached.insert(lookup).outcome.clone().map_err(anyhow::Error::msg)
    }

    pub fn error(&self) -> Option<String> {
        self.0.try_lock().ok()?.as_ref()?.outcome.clone().err()
    }
}

const POLL: Duration = Duration::from_millis(500);
