//! What a reply says of a ChatGPT plan's limits.

use conversation::ApiError;
use conversation::quota::{Allowance, Exhausted, Gauge};
use http::HeaderMap;

use super::error::{NO_CREDIT, PLAN_LIMIT};

/// `None` if the reply has none of a plan's headers. A plan that is used up and still answers is
/// paid from credits.
pub fn allowance(headers: &HeaderMap) -> Option<Allowance> {
    let utilisation = gauges(headers).iter().map(|gauge| gauge.used).reduce(f64::max)?;
    Some(Allowance { utilisation, in_overage: utilisation >= 1.0 })
}

/// They are named by their length, since a plan may have only the weekly one, as its primary.
pub fn gauges(headers: &HeaderMap) -> Vec<Gauge> {
    let gauge = |(rank, usual_minutes)| {
        let field = |name| headers.get(format!("x-codex-{rank}-{name}"))?.to_str().ok();
        let percent = field("used-percent")?.parse().ok().filter(|it: &f64| it.is_finite())?;
        let name =
            match field("window-minutes").and_then(|it| it.parse().ok()).unwrap_or(usual_minutes) {
                0 => return None,
                minutes if minutes % 1_440 == 0 => format!("{}d", minutes / 1_440),
                minutes if minutes % 60 == 0 => format!("{}h", minutes / 60),
                minutes => format!("{minutes}m"),
            };
        Some(Gauge {
            name,
            used: percent / 100.0,
            resets: field("reset-at").and_then(|it| it.parse().ok()),
        })
    };
    [("primary", 300_u32), ("secondary", 10_080)].into_iter().filter_map(gauge).collect()
}

pub fn exhausted(headers: &HeaderMap, error: &ApiError) -> Option<Exhausted> {
    let is = |name| [&error.kind, &error.code].iter().any(|it| it.as_deref() == Some(name));
    if is(NO_CREDIT) {
        return Some(Exhausted::SpendCap);
    }
    if !is(PLAN_LIMIT) {
        return None;
    }
    let spent = gauges(headers).into_iter().filter(|gauge| gauge.used >= 1.0);
    let spent = spent.max_by_key(|gauge| gauge.resets);
    let claim = match spent.as_ref().map(|gauge| &*gauge.name) {
        Some(FIVE_HOURS) => "five_hour",
        Some(WEEK) => "seven_day",
        _ => "plan",
    };
    // Some models have a limit of their own.
    let all_models = headers.get("x-codex-active-limit").is_none_or(|limit| limit == "codex");
    let resets = error.resets.or(spent.and_then(|gauge| gauge.resets));
    Some(Exhausted::Plan { claim: claim.into(), all_models, resets })
}

pub const FIVE_HOURS: &str = "5h";
pub const WEEK: &str = "7d";
