//! The part of `stats` for subscribers: shares of the plan's limits.

use std::io::{self, Write};

use config::units::Percent;
use engine::cost::plan::Level;
use jiff::Timestamp;
use store::ledger::{AccountReport, Amount, Group, PlanReport, PlanUse};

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
) -> io::Result<()> {
    let rows: Vec<_> = (sessions.iter())
        .filter_map(|group| Some((super::label(group), plans.by_session.get(&group.key)?)))
        .filter(|(_, used)| used.five_hour.is_some())
        .collect();
    let Some(width) = rows.iter().map(|(label, _)| label.chars().count()).max() else {
        return Ok(());
    };
    let width = width.max("session".len());
    writeln!(out)?;
    let mut row = |label: &str, cells: [[String; 2]; 2]| {
        let cells: String = cells.iter().flatten().map(|cell| format!("{cell:>11}")).collect();
        writeln!(out, "{label:<width$}{cells}")
    };
    row(
        "session",
        ["5h", "week"].map(|limit| [format!("{limit} used"), format!("{limit} saved")]),
    )?;
    rows.iter().try_for_each(|(label, used)| row(label, [used.five_hour, used.weekly].map(cells)))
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
