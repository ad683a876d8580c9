//! What is set, beside what the gateway sees.

use config::hotspot::Hotspot;
use control::lid::{HotspotStatus, Join};
use engine::hotspot::Verdict;
use host::power::Power;

use crate::NOT_RUNNING;

/// What the gateway's loop last found.
pub struct LoopState {
    pub verdict: Option<Verdict>,
    pub last_join: Option<Join>,
    pub password_error: Option<String>,
}

/// `running` is `None` if there is no gateway.
pub async fn status(settings: Hotspot, running: Option<LoopState>) -> HotspotStatus {
    let missing = missing(&settings).await;
    let mut causes = Vec::from_iter(missing.clone());
    let (mut state, mut last_join) = ("on, but not working".to_owned(), None);
    if let Some(running) = running {
        state = running.verdict.map_or("checking".into(), |verdict| verdict.to_string());
        last_join = running.last_join;
        causes.extend(running.password_error);
        if running.verdict == Some(Verdict::GaveUp) {
            let last_step = last_join.as_ref().and_then(|join| join.steps.last());
            causes.extend(last_step.map(|step| format!("it gave up: {}", step.detail)));
        }
    } else {
        causes.push(NOT_RUNNING.into());
    }
    if settings.name.is_none() {
        state = "off".into();
        causes.clear();
    }
    let problems = causes.iter().map(|cause| format!("a hotspot is set, but {cause}")).collect();
    HotspotStatus { settings, state, missing, problems, last_join }
}

pub async fn lid_shut() -> anyhow::Result<bool> {
    Power::connect().await?.lid_shut().await
}

/// What this computer lacks for the feature as it is set.
pub(super) async fn missing(settings: &Hotspot) -> Option<String> {
    if let Err(error) = host::wifi::device().await {
        return Some(format!("{error:#}"));
    }
    let error = if settings.needs_lid_shut { lid_shut().await.err()? } else { return None };
    Some(format!("{error:#} (`pauseless config set hotspot.needs_lid_shut false` does without)"))
}
