//! What a reply's headers say of the account's limits.

use conversation::ApiError;
use conversation::quota::{Allowance, Exhausted, Gauge};
use http::HeaderMap;

/// `None` if the reply has none of a subscription's headers.
pub fn allowance(headers: &HeaderMap) -> Option<Allowance> {
    let mut allowance: Option<Allowance> = None;
    for (name, value) in headers {
        let Some(name) = name.as_str().strip_prefix(UNIFIED) else { continue };
        let (allowance, value) =
            (allowance.get_or_insert_default(), value.to_str().unwrap_or_default());
        match name {
            "overage-in-use" => allowance.in_overage |= value == "true",
            "status" => allowance.in_overage |= value == "rejected",
            // These measure the budgets for paid use, and not the plan.
            _ if name.starts_with("overage-") => {}
            _ if name.ends_with("-utilization") => {
                allowance.utilisation = allowance.utilisation.max(value.parse().unwrap_or(0.0));
            }
            _ => {}
        }
    }
    allowance
}

pub fn gauges(headers: &HeaderMap) -> Vec<Gauge> {
    let gauge = |name: &http::HeaderName| {
        let name = name.as_str().strip_prefix(UNIFIED)?.strip_suffix("-utilization")?;
        let used: f64 = unified(headers, &format!("{name}-utilization"))?.parse().ok()?;
        let resets = unified(headers, &format!("{name}-reset")).and_then(|it| it.parse().ok());
        used.is_finite().then(|| Gauge { name: name.into(), used, resets })
    };
    headers.keys().filter_map(gauge).collect()
}

pub fn exhausted(headers: &HeaderMap, error: &ApiError) -> Option<Exhausted> {
    let own_cap =
        error.status == 400 && error.message.starts_with("You have reached your specified");
    if own_cap || error.code.as_deref() == Some("enforced_spend_limit_reached") {
        return Some(Exhausted::SpendCap);
    }
    let field = |name: &str| unified(headers, name);
    if error.status != 429 || field("status").is_some_and(|status| status != "rejected") {
        return None;
    }
    let periods = [("7d", "seven_day"), ("5h", "five_hour")]
        .map(|(name, claim)| (name, claim, field(&format!("{name}-status"))));
    let spent = periods.iter().find(|(.., status)| *status == Some("rejected"));
    let claim = match (field("representative-claim").filter(|it| *it != "overage"), spent) {
        (Some(claim), _) if field("status").is_some() || spent.is_some() => claim,
        (_, Some((_, claim, _))) => claim,
        // With room in every period, only paid extras such as long context were refused.
        _ if periods.iter().any(|(.., status)| status.is_some()) => return None,
        _ => field("status").map(|_| "plan")?,
    };
    let resets = field("reset").or_else(|| field(&format!("{}-reset", spent?.0)));
    let all_models = periods.iter().any(|(_, period, _)| *period == claim);
    Some(Exhausted::Plan {
        claim: claim.into(),
        all_models,
        resets: resets.and_then(|it| it.parse().ok()),
    })
}

fn unified<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(format!("{UNIFIED}{name}"))?.to_str().ok()
}

const UNIFIED: &str = "anthropic-ratelimit-unified-";

#[cfg(test)]
mod tests {
    use http::{HeaderName, StatusCode};

    use super::*;

    fn headers(fields: &str) -> HeaderMap {
        let fields = fields.split_whitespace().filter_map(|field| field.split_once('='));
        let headers = fields.map(|(name, value)| {
            (HeaderName::try_from(format!("{UNIFIED}{name}")).unwrap(), value.parse().unwrap())
        });
        headers.collect()
    }

    #[test]
    fn budgets_for_paid_use_are_no_part_of_the_plan() {
        let headers = headers(
            "5h-utilization=0.1 7d-utilization=0.3 overage-utilization=0.9 \
             overage-period-monthly-utilization=0.9 overage-period-channel-utilization=0.9",
        );
        assert_eq!(allowance(&headers), Some(Allowance { utilisation: 0.3, in_overage: false }));
    }

    #[test]
    fn only_a_used_up_allowance_counts() {
        let plan = |claim: &str, resets| {
            let all_models = ["five_hour", "seven_day"].contains(&claim);
            Some(Exhausted::Plan { claim: claim.into(), all_models, resets })
        };
        for (status, fields, expected) in [
            (429, "", None),
            (429, "status=allowed 7d-status=allowed representative-claim=five_hour", None),
            (429, "status=allowed 7d-status=rejected overage-in-use=true", None),
            (429, "overage-status=rejected representative-claim=five_hour", None),
            (429, "status=rejected representative-claim=overage 5h-status=allowed", None),
            (529, "status=rejected representative-claim=five_hour", None),
            (429, "5h-status=allowed 7d-status=rejected 7d-reset=9", plan("seven_day", Some(9))),
            (
                429,
                "status=rejected representative-claim=overage 5h-status=rejected",
                plan("five_hour", None),
            ),
            (
                429,
                "status=rejected representative-claim=seven_day_opus 7d-status=allowed reset=7",
                plan("seven_day_opus", Some(7)),
            ),
            (429, "status=rejected", plan("plan", None)),
        ] {
            let headers = headers(fields);
            let error = ApiError::new(StatusCode::from_u16(status).unwrap(), "Error");
            assert_eq!(exhausted(&headers, &error), expected, "{headers:?}");
        }
    }
}
