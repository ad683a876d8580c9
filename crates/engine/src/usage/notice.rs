//! Telling the user of one cache miss that cost much.

use config::units::{Dollars, Percent};

use super::cache::{Cache, Missed};
use super::cause::Cause;
use super::limits::{Account, Limit};
use super::rates::{Cost, Rates};
use super::request::{ClientFacts, Request};

/// Whether the uncached part of a request cost enough for a miss in it to deserve a notice. Few
/// requests pass this, so only their conversations need to be looked up.
pub fn is_dear(request: &Request, plan: Option<&Account>) -> bool {
    let uncached = request.usage.context() - request.usage.cache_read;
    describe_if_dear(request, uncached, plan).is_some()
}

/// The notice for the last of a conversation's `requests`, if that one had a dear miss.
pub fn miss_notice(
    requests: &[Request],
    client: &ClientFacts,
    plan: Option<&Account>,
) -> Option<String> {
    let mut cache = Cache::default();
    let lookups = requests.iter().filter_map(|request| cache.handle_request(request, client));
    let mut misses: Vec<Option<Missed>> = lookups.map(|lookup| lookup.missed).collect();
    let missed = misses.pop()??;
    let is_known = match missed.cause {
        // A swap has a notice of its own.
        Cause::MissSwap => true,
        // Each of these follows something that the user did.
        Cause::MissExpired | Cause::MissModelChanged | Cause::MissHistoryChanged => false,
        // The rest can recur with every request, as at a server that has no cache.
        cause => misses.pop().flatten().is_some_and(|before| before.cause == cause),
    };
    let cost = describe_if_dear(requests.last()?, missed.lost, plan).filter(|_| !is_known)?;
    Some(format!("a cache miss cost about {cost}: {missed}; `pauseless usage` shows the rest"))
}

/// The cost of so many of a request's uncached tokens, in words, if it is high.
fn describe_if_dear(request: &Request, tokens: u64, plan: Option<&Account>) -> Option<String> {
    let rates = Rates::new(&request.pricing?.paid, plan.map(Account::weights), request.usage);
    let Cost { dollars, weighted } = rates.uncached(request.usage) * tokens as f64;
    match plan.map(|plan| plan.shares_per_dollar().five_hour.map(|scale| scale * weighted)) {
        Some(Some(share)) => {
            (share > DEAR_SHARE).then(|| format!("{} of the {}", Percent(share), Limit::FiveHour))
        }
        Some(None) => {
            (dollars > DEAR_DOLLARS).then(|| format!("{} at API rates", Dollars(dollars)))
        }
        None => (dollars > DEAR_DOLLARS).then(|| Dollars(dollars).to_string()),
    }
}

const DEAR_SHARE: f64 = 0.02;
const DEAR_DOLLARS: f64 = 1.0;
