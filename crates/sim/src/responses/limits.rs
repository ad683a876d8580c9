//! The headers about limits and routing.

use std::time::SystemTime;

use crate::limits::{Headers, Reading, unix_seconds};
use crate::meter::PERIODS;
use crate::request::Login;
use crate::{Config, Fault, Record, Request};

pub(super) const TURN_STATE: &str = "x-codex-turn-state";

pub(super) fn turn_state(login: Login) -> String {
    format!("sim-turn-{:x}", login.account.0)
}

/// For a request that was served.
pub(super) fn served(request: &Request, record: &Record, config: &Config) -> Headers {
    if !request.login.subscription {
        let left = |limit: f64| (limit * (1.0 - config.limits.five_hour)).max(0.0).round();
        let fields = [("requests", 1e4), ("tokens", 4e6)].into_iter().flat_map(|(name, limit)| {
            [("limit", limit), ("remaining", left(limit))]
                .map(|(field, value)| (format!("x-ratelimit-{field}-{name}"), value.to_string()))
        });
        return fields.collect();
    }
    let mut headers = of_plan(match &config.meter {
        Some(meter) => meter.read(record.at, &request.model, record.usage),
        None => stated(config, record.at),
    });
    if request.header(TURN_STATE).is_none() {
        headers.push((TURN_STATE.into(), turn_state(request.login)));
    }
    headers
}

/// For one that a fault refused.
pub(crate) fn refused(fault: &Fault, config: &Config, now: SystemTime) -> Headers {
    match fault {
        Fault::PlanLimit { claim, resets_in } => {
            let mut readings = stated(config, now);
            let spent = Reading { used: 1.0, resets: now + *resets_in };
            readings[usize::from(*claim != "five_hour")] = spent;
            of_plan(readings)
        }
        Fault::Throttled { .. } => fault.headers(now),
        _ => Vec::new(),
    }
}

fn stated(config: &Config, now: SystemTime) -> [Reading; 2] {
    let used = [config.limits.five_hour, config.limits.seven_day];
    [0, 1].map(|i| Reading { used: used[i], resets: now + PERIODS[i].1 })
}

fn of_plan(readings: [Reading; 2]) -> Headers {
    let limits = ["primary", "secondary"].into_iter().zip(readings).zip(PERIODS);
    let fields = limits.flat_map(|((name, reading), (_, length))| {
        [
            ("used-percent", (reading.used * 100.0).round().to_string()),
            ("window-minutes", (length.as_secs() / 60).to_string()),
            ("reset-at", unix_seconds(reading.resets).to_string()),
        ]
        .map(|(field, value)| (format!("x-codex-{name}-{field}"), value))
    });
    fields.collect()
}
