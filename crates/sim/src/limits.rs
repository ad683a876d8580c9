//! Rate-limit headers.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;

/// What replies say about the account's limits. They are reported, never enforced: a
/// [`Fault`](crate::Fault) refuses requests.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// The share of the five-hour allowance that is used. For an API key, of each of its limits.
    pub five_hour: f64,
    /// The share of the weekly allowance that is used.
    pub seven_day: f64,
    /// The plan is used up, and requests are served as paid overage.
    pub in_overage: bool,
}

pub(crate) type Headers = Vec<(String, String)>;

/// How much of one of a plan's limits is used.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub used: f64,
    pub resets: SystemTime,
}

const HOUR: Duration = Duration::from_secs(3600);

impl Limits {
    pub(crate) fn of_subscription(&self, now: SystemTime) -> Headers {
        if self.in_overage {
            return self.unified("five_hour", Some(HOUR), now);
        }
        let claim = if self.seven_day > self.five_hour { "seven_day" } else { "five_hour" };
        self.unified(claim, None, now)
    }

    /// `spent_for` is how long the allowance named by `claim` stays used up, if it is.
    pub(crate) fn unified(
        &self,
        claim: &str,
        spent_for: Option<Duration>,
        now: SystemTime,
    ) -> Headers {
        let mut fields = vec![("representative-claim".to_owned(), claim.to_owned())];
        for (name, used, period, claimed) in [
            ("5h", self.five_hour, 5 * HOUR, claim == "five_hour"),
            ("7d", self.seven_day, 168 * HOUR, claim != "five_hour"),
        ] {
            let spent_for = spent_for.filter(|_| claimed);
            let status = match spent_for {
                Some(_) => "rejected",
                None if used >= 0.8 => "allowed_warning",
                None => "allowed",
            };
            let used = if spent_for.is_some() { 1.0 } else { used };
            let reset = unix_seconds(now + spent_for.unwrap_or(period)).to_string();
            if claimed {
                fields.extend([("status".into(), status.into()), ("reset".into(), reset.clone())]);
            }
            fields.push((format!("{name}-status"), status.into()));
            fields.push((format!("{name}-utilization"), used.to_string()));
            fields.push((format!("{name}-reset"), reset));
        }
        let overage = if self.in_overage {
            [("overage-status", "allowed"), ("overage-in-use", "true")]
        } else {
            [("overage-status", "rejected"), ("overage-disabled-reason", "org_level_disabled")]
        };
        fields.extend(overage.map(|(name, value)| (name.into(), value.into())));
        fields.into_iter().map(|(k, v)| (format!("anthropic-ratelimit-unified-{k}"), v)).collect()
    }

    pub(crate) fn of_api_key(&self, now: SystemTime) -> Headers {
        let reset = format!("{:.0}", timestamp(now + Duration::from_secs(60)));
        [("requests", 4e3), ("tokens", 24e5), ("input-tokens", 2e6), ("output-tokens", 4e5)]
            .into_iter()
            .flat_map(|(name, limit): (_, f64)| {
                let remaining = (limit * (1.0 - self.five_hour)).max(0.0).round();
                [
                    ("limit", limit.to_string()),
                    ("remaining", remaining.to_string()),
                    ("reset", reset.clone()),
                ]
                .map(|(field, value)| (format!("anthropic-ratelimit-{name}-{field}"), value))
            })
            .collect()
    }
}

pub(crate) fn unix_seconds(time: SystemTime) -> i64 {
    timestamp(time).as_second()
}

fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::try_from(time).unwrap_or(Timestamp::MAX)
}
