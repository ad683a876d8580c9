//! What a reply's headers say of the account's limits.

use std::time::Duration;

use http::HeaderMap;

/// How much of a subscription's allowance is used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    /// The fullest of its limits, from 0 to 1.
    pub utilisation: f64,
    /// The plan is used up, and requests are paid for one by one.
    pub in_overage: bool,
}

impl Allowance {
    /// `None` if the reply has none of a subscription's headers.
    pub fn read(headers: &HeaderMap) -> Option<Self> {
        let mut allowance: Option<Self> = None;
        for (name, value) in headers {
            let Some(name) = name.as_str().strip_prefix(UNIFIED) else { continue };
            let (allowance, value) =
                (allowance.get_or_insert_default(), value.to_str().unwrap_or_default());
            match name {
                "overage-in-use" => allowance.in_overage |= value == "true",
                "status" => allowance.in_overage |= value == "rejected",
                "overage-utilization" => {}
                _ if name.ends_with("-utilization") => {
                    allowance.utilisation = allowance.utilisation.max(value.parse().unwrap_or(0.0));
                }
                _ => {}
            }
        }
        allowance
    }
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    headers.get(http::header::RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

const UNIFIED: &str = "anthropic-ratelimit-unified-";
