//! How long recording and reporting take as the ledger grows.

#[path = "dashboard/year.rs"]
mod year;

use std::time::{Duration, Instant};

use config::Paths;
use store::ledger::{Filter, Ledger};
use year::{entry, session};

fn main() -> anyhow::Result<()> {
    let now = jiff::Timestamp::now();
    for rows in [1_000, year::ROWS] {
        let home = tempfile::tempdir()?;
        let paths = Paths::under(home.path());
        let ledger = Ledger::open(&paths)?;
        let (start, mut recording) = (Instant::now(), Duration::ZERO);
        for row in 0..rows {
            let entry = entry(row, now)?;
            recording += timed(|| ledger.record(entry)).1;
            if row % 5_000 == 0 {
                ledger.flush()?;
            }
        }
        drop(ledger);
        let (writing, size) = (start.elapsed(), paths.ledger().metadata()?.len());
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
