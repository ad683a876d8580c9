//! What is set, beside what the computer does.

use config::awake::Awake;
use control::lid::{AwakeStatus, PowerState};
use engine::awake::Verdict;
use host::power::{Holder, Power, app_nap, daemon};
use host::stand_in::is_macos;

use crate::NOT_RUNNING;

/// What the gateway's loop last decided, and what went wrong there.
#[derive(Default)]
pub struct LoopState {
    pub verdict: Option<Verdict>,
    pub error: Option<String>,
}

/// `running` is `None` if there is no gateway.
pub async fn status(settings: Awake, running: Option<LoopState>) -> AwakeStatus {
    let seen = async {
        let power = Power::connect().await?;
        anyhow::Ok((power.read(false).await?, power.holder().await?))
    };
    let (reading, holder, missing) = match seen.await {
        Ok((reading, holder)) => (Some(reading), holder, None),
        Err(error) => (None, Holder::Nobody, Some(format!("{error:#}"))),
    };
    let not_running = (settings.enabled && running.is_none()).then(|| NOT_RUNNING.into());
    let LoopState { verdict, error } = running.unwrap_or_default();
    let (wanted, holding) = (verdict == Some(Verdict::Hold), holder == Holder::Pauseless);

    let mut problems = Vec::new();
    if let Some(cause) = error.or(not_running) {
        problems.push(format!("`awake` is on, but {cause}"));
    } else if wanted && !holding {
        problems
            .push("the computer should be held awake, but is not: run `pauseless awake on`".into());
    }
    if holding && !wanted {
        let remedy = "if that lasts, run `pauseless awake off`";
        problems.push(format!("the computer should be free to sleep, but is held awake: {remedy}"));
    }
    if settings.enabled && is_macos() {
        if holder == Holder::Another {
            let remedy = "`sudo pmset -a disablesleep 0` allows it";
            problems.push(format!("something else has disabled sleep altogether: {remedy}"));
        }
        // While it holds, each renewal has asked already.
        if !wanted && let Err(error) = daemon::ask(None).await {
            problems.push(format!("`awake` is on, but {error:#}"));
        }
        for terminal in app_nap::napping_terminals().await {
            problems.push(format!("App Nap may stall {}: run `pauseless awake on`", terminal.id));
        }
    }

    problems.dedup();

    let state = match verdict {
        _ if !settings.enabled => "off".to_owned(),
        Some(verdict) if holding || !wanted => verdict.to_string(),
        _ => "on, but not working".to_owned(),
    };
    let power = reading.map(|reading| PowerState {
        on_mains: reading.on_mains,
        battery: reading.battery,
        lid_shut: reading.lid_shut,
        hot: reading.hot,
    });
    AwakeStatus { settings, state, holding, power, missing, problems }
}
