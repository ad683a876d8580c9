//! A year of heavy use, as rows of the ledger.

use config::models::Models;
use engine::cost::{Lifetime, RequestMetrics, Usage};
use jiff::Timestamp;
use store::ledger::Entry;

pub const ROWS: u32 = 1_000_000;

/// Sessions of 80 requests in 40 repositories, over the year before `end`. One in ten rows is of one long session.
pub fn entry(row: u32, end: Timestamp) -> anyhow::Result<Entry> {
    let number = if row.is_multiple_of(10) { 0 } else { 1 + row / 80 };
    let model = ["claude-haiku-5-5", "claude-opus-5-6"][usize::from(row % 40 != 1)];
    let context = 20_000 + u64::from(row % 80) * 2_000;
    let bytes = context * 4;
    Ok(Entry {
        started: Timestamp::from_second(end.as_second() - i64::from(ROWS - row) * 30)?,
        session: session(number),
        client: "claude".into(),
        repository: Some(format!("/home/someone/code/project-{}", number % 40)),
        model: model.into(),
        prices: Models::default().get(model, false).prices,
        usage: Usage::cached(context, context - 2_000, Lifetime::Hour),
        shape: Some(RequestMetrics {
            lifetime: Some(Lifetime::Hour),
            client_limit: 967_000,
            view: None,
            head: 0,
            client_bytes: bytes,
            sent_bytes: bytes,
        }),
        ..Entry::default()
    })
}

pub fn session(number: u32) -> String {
    format!("{:036x}", fastrand::Rng::with_seed(number.into()).u128(..))
}
