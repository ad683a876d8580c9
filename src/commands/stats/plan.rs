//! The part of `stats` for subscribers: shares of the plan's limits.

use std::io::{self, Write};

use config::units::Percent;
use engine::cost::plan::Level;
use jiff::Timestamp;
use store::ledger::{AccountReport, Amount, Group, PlanReport, PlanUse};

use super::{Labels, session_cells};
use crate::terminal::table;

pub fn write_account(out: &mut impl Write, account: &AccountReport) -> io::Result<()> {
    let PlanUse { weighted, five_hour, weekly } = account.total;
    let verb = if weighted.saved < 0.0 { "lost" } else { "saved" };
    let share = weighted.saved.abs() / (weighted.used + weighted.saved).max(f64::MIN_POSITIVE);
    writeln!(
        out,
        "\nOn the plan ({}), it {verb} an estimated {} of what these requests would have used.",
        account.account,
        Percent(share),
    )?;
    let mut row = |name: &str, [used, saved]: [String; 2], now: &str| {
        writeln!(out, "  {name:<20}{used:>10}{saved:>10}{now:>20}")
    };
    row("", ["used", "saved"].map(String::from), "account's reading")?;
    row("Five-hour limit", cells(five_hour), &level(account.reading.five_hour))?;
    row("Weekly limit", cells(weekly), &level(account.reading.weekly))?;
    if five_hour.is_none() || weekly.is_none() {
        writeln!(out, "A limit's shares appear once its reading has risen by about 4%.")?;
    } else if five_hour.is_some_and(|amount| amount.used > 1.0) {
        writeln!(out, "100% is one period's allowance, and these requests span several periods.")?;
    }
    writeln!(out, "{}", account.about_weights.replace(": ", ":\n  ").replace(". ", ".\n"))
}

/// Lists those of `sessions` whose shares are known.
pub fn write_sessions(
    out: &mut impl Write,
    sessions: &[Group],
    plans: &PlanReport,
    labels: &Labels,
) -> io::Result<()> {
    let heading = ["session", "name", "5h used", "5h saved", "week used", "week saved"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for Group { key, totals, .. } in sessions {
        if let Some(used) = plans.by_session.get(key).filter(|used| used.five_hour.is_some()) {
            let [id, name, ..] = session_cells(key, totals, labels);
            rows.push([[id, name], cells(used.five_hour), cells(used.weekly)].concat());
        }
    }
    if rows.len() > 1 { writeln!(out, "\n{}", table(&rows, 2)) } else { Ok(()) }
}

fn cells(amount: Option<Amount>) -> [String; 2] {
    match amount {
        Some(Amount { used, saved }) => [used, saved].map(|share| Percent(share).to_string()),
        None => ["unknown".into(), "unknown".into()],
    }
}

fn level(level: Option<Level>) -> String {
    match level {
        None => "none".into(),
        Some(level) if level.resets.is_some_and(|reset| reset <= Timestamp::now()) => {
            "reset since".into()
        }
        Some(level) => format!("{:.0}% used", level.used * 100.0),
    }
}
