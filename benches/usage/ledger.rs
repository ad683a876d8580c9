//! The whole command, on a year's ledger of a million requests.

use config::Paths;
use engine::cost::plan::{Level, Reading};
use jiff::Timestamp;
use store::ledger::{Entry, Ledger, PlanEntry};

use crate::{PAUSELESS, program, time, year};

pub fn run() -> anyhow::Result<()> {
    println!("{:<36}{:>10}{:>8}", format!("a ledger of {} requests", year::ROWS), "counted", "ms");
    let (latest, longest) = (year::session(year::ROWS / 80), year::session(0));
    for (billing, is_on_plan) in [("key", false), ("plan", true)] {
        let (home, now) = (tempfile::tempdir()?, Timestamp::now());
        let ledger = Ledger::open(&Paths::under(home.path()))?;
        for row in 0..year::ROWS {
            let entry = year::entry(row, now)?;
            let plan = is_on_plan.then(|| on_plan(entry.started)).transpose()?;
            ledger.record(Entry { plan, ..entry });
            if row % 10_000 == 0 {
                ledger.flush()?;
            }
        }
        drop(ledger);
        for (name, options) in [
            ("by default", &[][..]),
            ("--days 7", &["--days", "7"]),
            ("--days 30", &["--days", "30"]),
            ("--days 365", &["--days", "365"]),
            ("--repository, 30 days", &["--repository", "project-7", "--days", "30"]),
            ("--session, a usual one", &["--session", &latest]),
            ("--session, the longest", &["--session", &longest]),
        ] {
            let mut command = program(PAUSELESS, home.path());
            let [(report, took)] = time([command.args(["usage", "--json"]).args(options)])?;
            let (name, counted) =
                (format!("{billing}: {name}"), report["total"]["requests"].to_string());
            println!("{name:<36}{counted:>10}{:>8}", took.as_millis());
        }
    }
    Ok(())
}

/// Each limit fills steadily, to four fifths at its reset.
fn on_plan(time: Timestamp) -> anyhow::Result<PlanEntry> {
    let level = |hours: i64| {
        let (length, second) = (hours * 3_600, time.as_second());
        let used = (second % length * 80 / length) as f64 / 100.0;
        let resets = Timestamp::from_second(second - second % length + length)?;
        anyhow::Ok(Some(Level { used, resets: Some(resets) }))
    };
    let reading = Reading { five_hour: level(5)?, weekly: level(7 * 24)? };
    let (account, weights) = ("subscription".into(), config::plan::Plan::default().weights());
    Ok(PlanEntry { account, weights, assumes_api_rates: false, reading })
}
