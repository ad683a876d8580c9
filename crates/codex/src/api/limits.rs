//! What a reply says of a ChatGPT plan's limits.

use conversation::ApiError;
use conversation::quota::{Allowance, Exhausted, FIVE_HOURS, Gauge, WEEK};
use http::HeaderMap;

use super::error::{PLAN_LIMIT, is_about_billing};

/// `None` if the reply has none of a plan's headers. A plan that is used up and still answers is
/// paid from credits.
pub fn allowance(headers: &HeaderMap) -> Option<Allowance> {
    let utilisation = gauges(headers).iter().map(|gauge| gauge.used).reduce(f64::max)?;
    Some(Allowance { utilisation, in_overage: utilisation >= 1.0 })
}

/// Reads the plan's limits. A gauge is named by the length of its period and not by its rank, since
/// a plan may have only the weekly limit, as its primary one. The gauges of a model's own limit
/// have that limit's name in front, so that none passes for the account's.
pub fn gauges(headers: &HeaderMap) -> Vec<Gauge> {
    let prefix = own_limit(headers).map(|name| format!("{name}_")).unwrap_or_default();
    let gauge = |(rank, usual_minutes)| {
        let field = |name| headers.get(format!("x-codex-{rank}-{name}"))?.to_str().ok();
        let percent = field("used-percent")?.parse().ok().filter(|it: &f64| it.is_finite())?;
        let length =
            match field("window-minutes").and_then(|it| it.parse().ok()).unwrap_or(usual_minutes) {
                0 => return None,
                minutes if minutes % 1_440 == 0 => format!("{}d", minutes / 1_440),
                minutes if minutes % 60 == 0 => format!("{}h", minutes / 60),
                minutes => format!("{minutes}m"),
            };
        Some(Gauge {
            name: format!("{prefix}{length}"),
            used: percent / 100.0,
            resets: field("reset-at").and_then(|it| it.parse().ok()),
        })
    };
    [("primary", 300_u32), ("secondary", 10_080)].into_iter().filter_map(gauge).collect()
}

pub fn exhausted(headers: &HeaderMap, error: &ApiError) -> Option<Exhausted> {
    let mut names = [&error.kind, &error.code].into_iter().flatten();
    if names.clone().any(|name| is_about_billing(name)) {
        return Some(Exhausted::SpendCap);
    }
    if !names.any(|name| name == PLAN_LIMIT) {
        return None;
    }
    let spent = gauges(headers).into_iter().filter(|gauge| gauge.used >= 1.0);
    let spent = spent.max_by_key(|gauge| gauge.resets);
    let claim = match spent.as_ref().and_then(|gauge| gauge.name.rsplit('_').next()) {
        Some(FIVE_HOURS) => "five_hour",
        Some(WEEK) => "seven_day",
        _ => "plan",
    };
    let all_models = own_limit(headers).is_none();
    let resets = error.resets.or(spent.and_then(|gauge| gauge.resets));
    Some(Exhausted::Plan { claim: claim.into(), all_models, resets })
}

/// The name of the limit that the headers describe, if that is some models' own and not the account's.
fn own_limit(headers: &HeaderMap) -> Option<&str> {
    let name = headers.get("x-codex-active-limit")?.to_str().ok()?.trim();
    let is_accounts = ["", "codex", "premium"].iter().any(|it| it.eq_ignore_ascii_case(name));
    (!is_accounts).then(|| name.strip_prefix("codex_").unwrap_or(name))
}

#[cfg(test)]
mod tests {
    use http::{HeaderName, StatusCode};
    use serde_json::json;

    use super::*;
    use crate::api::error;

    fn refusal(kind: &str, code: &str) -> ApiError {
        let body = json!({ "error": { "type": kind, "code": code, "message": "no" } });
        error::parse(StatusCode::TOO_MANY_REQUESTS, body.to_string().as_bytes())
    }

    #[test]
    fn the_accounts_limit_binds_all_models_under_either_name() {
        for (limit, all_models, gauge) in
            [("premium", true, "7d"), ("codex", true, "7d"), ("codex_otter", false, "otter_7d")]
        {
            let fields =
                [("x-codex-active-limit", limit), ("x-codex-secondary-used-percent", "100")];
            let headers = HeaderMap::from_iter(
                fields.map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap())),
            );
            let expected = Exhausted::Plan { claim: "seven_day".into(), all_models, resets: None };
            assert_eq!(exhausted(&headers, &refusal(PLAN_LIMIT, "")), Some(expected));
            assert_eq!(gauges(&headers)[0].name, gauge);
        }
    }

    #[test]
    fn a_billing_code_is_a_spend_cap_under_any_type() {
        for (code, expected) in [
            ("credit_balance_exhausted", Some(Exhausted::SpendCap)),
            ("organization_spend_limit_exceeded", Some(Exhausted::SpendCap)),
            ("project_spend_limit_exceeded", Some(Exhausted::SpendCap)),
            ("rate_limit_exceeded", None),
        ] {
            let error = refusal("rate_limit_error", code);
            assert_eq!(exhausted(&HeaderMap::new(), &error), expected, "{code}");
        }
    }
}
