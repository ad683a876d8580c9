//! One join, step by step.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use config::Settings;
use config::hotspot::Name;
use control::Check;
use control::machine::Join;
use engine::hotspot::Finding;
use host::wifi::{self, Joined};
use tokio::sync::Mutex;

use super::{probe, switch};
use crate::{Gateway, blocking};

pub async fn join(gateway: &Gateway, settings: &Arc<Settings>, name: &Name) -> Join {
    let (time, mut steps) = (gateway.now(), Steps(Vec::new()));
    let ok = take_steps(gateway, settings, name, &mut steps).await.is_some();
    match steps.0.last().filter(|_| !ok) {
        Some(step) => tracing::warn!("hotspot: the join failed: {}", step.detail),
        None => tracing::info!("hotspot: joined"),
    }
    gateway.machine.hotspot.last_join.lock().insert(Join { time, ok, steps: steps.0 }).clone()
}

async fn take_steps(
    gateway: &Gateway,
    all: &Arc<Settings>,
    name: &Name,
    steps: &mut Steps,
) -> Option<()> {
    let (settings, limit) = (&all.hotspot, all.hotspot.join_time.get());
    let mut wifi = gateway.machine.hotspot.wifi.lock().await;
    steps.take("Wi-Fi", wifi::device().await, Clone::clone)?;
    let password = steps.take("Password", password(gateway, all).await, |found| match found {
        Some(_) => "found".into(),
        None => "none is stored, so the network must be open or saved".into(),
    })?;

    let joined = match wifi.is_on(name).await {
        Ok(true) => Ok(None),
        _ => wifi::join(name, password.as_deref(), limit).await.map(Some),
    };
    let joined = steps.take("Join", joined, |joined| match joined {
        None => format!("already on {name}"),
        Some(Joined::Surely) => format!("joined {name}"),
        Some(Joined::Perhaps(error)) => format!("it may have worked, despite: {error}"),
    })?;
    gateway.upstreams.drop_connections();

    let online = tokio::time::timeout(limit, async {
        loop {
            match probe::reach(gateway, settings).await {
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
    steps.take("Internet", online, |finding| match finding {
        Finding::Outage => "it answers, though the API does not".into(),
        _ => "it answers".into(),
    })?;

    // The answer may have come over the network that the machine was on before.
    let attached = async {
        match wifi.is_on(name).await? {
            true => Ok(()),
            false => bail!("online, but not seen to be on {name}: check the password"),
        }
    };
    steps.take("Network", attached.await, |()| format!("on {name}"))
}

struct Steps(Vec<Check>);

impl Steps {
    fn take<T>(
        &mut self,
        name: &str,
        outcome: Result<T>,
        tell: impl Fn(&T) -> String,
    ) -> Option<T> {
        let detail = outcome.as_ref().map_or_else(|error| format!("{error:#}"), tell);
        self.0.push(Check { name: name.into(), ok: outcome.is_ok(), detail });
        outcome.ok()
    }
}

/// The password, kept in memory because a keychain may lock when the lid is shut.
#[derive(Default)]
pub struct Password(Mutex<Option<Read>>);

struct Read {
    /// `hotspot set` always writes the settings, so other settings may mean another password.
    under: Arc<Settings>,
    outcome: Result<Option<String>, String>,
}

impl Password {
    pub fn trouble(&self) -> Option<String> {
        self.0.try_lock().ok()?.as_ref()?.outcome.clone().err()
    }
}

pub async fn password(gateway: &Gateway, settings: &Arc<Settings>) -> Result<Option<String>> {
    let mut kept = gateway.machine.hotspot.password.0.lock().await;
    let read = match kept.take() {
        Some(read) if read.outcome.is_ok() && Arc::ptr_eq(&read.under, settings) => read,
        _ => {
            let (paths, name) = (gateway.paths.clone(), settings.hotspot.name.clone());
            let stored = blocking(move || name.map_or(Ok(None), |it| switch::stored(&paths, &it)));
            Read { under: settings.clone(), outcome: stored.await.map_err(|it| format!("{it:#}")) }
        }
    };
    kept.insert(read).outcome.clone().map_err(anyhow::Error::msg)
}

const POLL: Duration = Duration::from_millis(500);
