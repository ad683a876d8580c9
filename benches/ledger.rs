//! How long recording and reporting take as the ledger grows.

use std::time::{Duration, Instant};

use config::Paths;
use config::models::Models;
use engine::cost::{Lifetime, Shape, Usage};
use store::ledger::{Entry, Filter, Ledger};

fn main() -> anyhow::Result<()> {
    for rows in [1_000, 1_000_000] {
        let home = tempfile::tempdir()?;
        let paths = Paths::under(home.path());
        let ledger = Ledger::open(&paths)?;
        let (start, mut recording) = (Instant::now(), Duration::ZERO);
        for row in 0..rows {
            let entry = entry(row)?;
            recording += timed(|| ledger.record(entry)).1;
            if row % 5_000 == 0 {
                ledger.flush()?;
            }
        }
        drop(ledger);
        let (writing, size) = (start.elapsed(), Ledger::path(&paths).metadata()?.len());
        println!("{rows} rows, {} bytes each", size / u64::from(rows));
        println!("  {:<28}{:>10.1?}", "record, a row", recording / rows);
        println!("  {:<28}{:>10.1?}", "write, a row", writing / rows);

        let (ledger, opening) = timed(|| Ledger::open(&paths));
        let ledger = ledger?;
        let (report, reporting) = timed(|| ledger.report(&Filter::default()));
        let (series, listing) = timed(|| ledger.series(&session(0), 5_000));
        println!("  {:<28}{opening:>10.1?}", "open");
        println!(
            "  {:<28}{reporting:>10.1?}",
            format!("report of {} sessions", report?.by_session.len())
        );
        println!("  {:<28}{listing:>10.1?}", format!("series of {} requests", series?.len()));
    }
    Ok(())
}

fn timed<T>(job: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (job(), start.elapsed())
}

/// Sessions of 80 requests in 40 repositories, over a year. One in ten rows is of one long session.
fn entry(row: u32) -> anyhow::Result<Entry> {
    let number = if row.is_multiple_of(10) { 0 } else { 1 + row / 80 };
    let model = ["claude-haiku-5-5", "claude-opus-5-6"][usize::from(row % 40 != 1)];
    let context = 20_000 + u64::from(row % 80) * 2_000;
    let bytes = context * 4;
    Ok(Entry {
        started: jiff::Timestamp::from_second(1_800_000_000 + i64::from(row) * 30)?,
        session: session(number),
        repository: Some(format!("/home/someone/code/project-{}", number % 40)),
        model: model.into(),
        prices: Models::default().get(model, false).prices,
        usage: Usage::cached(context, context - 2_000, Lifetime::Hour),
        shape: Some(Shape {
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

fn session(number: u32) -> String {
    format!("{:036x}", fastrand::Rng::with_seed(number.into()).u128(..))
}
