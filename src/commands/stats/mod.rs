//! `pauseless stats`: what the ledger says was spent and saved.

mod plan;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Context;
use config::checkout::Checkout;
use config::units::{Dollars, Tokens};
use config::{Paths, Settings};
use jiff::Timestamp;
use serde_json::json;
use store::ledger::{Filter, Group, Ledger, Report, Totals};

use super::agent::Agent;
use crate::terminal::saving;

#[derive(clap::Args)]
pub struct Args {
    /// Show every row of one table [default: the first rows of each]
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<Table>,
    /// Count only this many days, today included
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    days: Option<u16>,
    /// Count only sessions whose id starts with this
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Count only this repository
    #[arg(long, value_name = "PATH")]
    repository: Option<PathBuf>,
    #[command(flatten)]
    agent: Agent,
    /// Print the totals and every row as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Table {
    Day,
    Session,
    Repository,
    Model,
    Agent,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    let filter = Filter {
        since: args.days.map(|days| Filter::first_day(Timestamp::now(), days)),
        session: args.session,
        repository: (args.repository)
            .map(|path| Checkout::of(&config::files::real(&path)).repository.display().to_string()),
        client: args.agent.named.map(|client| client.id().to_owned()),
    };
    // Looking must not create the file.
    let path = paths.ledger();
    let settings = Settings::load(paths)?.plan;
    let read = || {
        let ledger = Ledger::open(paths)?;
        Ok::<_, store::Error>((ledger.report(&filter)?, ledger.plan_report(&filter, &settings)?))
    };
    let reports = if path.exists() { read() } else { Ok(Default::default()) };
    let (Report { total: totals, by_day, by_session, by_repository, by_model, by_client }, plans) =
        reports.with_context(|| format!("cannot read {}", path.display()))?;
    let tables = [
        (Table::Day, "day", by_day),
        (Table::Session, "session", by_session),
        (Table::Repository, "repository", by_repository),
        (Table::Model, "model", by_model),
        (Table::Agent, "agent", by_client),
    ];
    let tables = tables.into_iter().filter(|(table, ..)| args.by.is_none_or(|by| by == *table));

    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        let mut all = json!({ "total": totals.to_json(), "plans": plans.accounts });
        for (table, name, groups) in tables {
            let row = |group: &Group| {
                let mut row = group.to_json();
                if table == Table::Session {
                    row["plan"] = json!(plans.by_session.get(&group.key));
                }
                row
            };
            all[format!("by_{name}")] = groups.iter().map(row).collect();
        }
        writeln!(out, "{all:#}")?;
    } else if totals == Totals::default() {
        let hint = "`pauseless estimate` prices your past sessions";
        writeln!(out, "No recorded request matches. Use `pauseless run` first; {hint}.")?;
    } else {
        write_overview(&mut out, &totals)?;
        for account in &plans.accounts {
            plan::write_account(&mut out, account)?;
        }
        for (table, name, groups) in tables {
            let most = args.by.map_or(FIRST_ROWS, |_| usize::MAX);
            write_table(&mut out, name, &groups, most)?;
            if table == Table::Session {
                plan::write_sessions(&mut out, &groups[..most.min(groups.len())], &plans)?;
            }
        }
    }
    Ok(out.flush()?)
}

fn write_overview(out: &mut impl Write, totals: &Totals) -> io::Result<()> {
    let tokens = |count: i64| Tokens(count.unsigned_abs());
    if totals.is_priced() {
        let (with, without) = (totals.dollars, totals.twin_dollars);
        let (spent, alone) = (Dollars(with), Dollars(without));
        writeln!(
            out,
            "pauseless {}: {spent} with it, an estimated {alone} without.",
            saving(with, without)
        )?;
        let costs = [
            (format!("Summaries ({})", totals.summaries), totals.summary_dollars),
            (format!("Keep-warm reads ({})", totals.keep_warm_reads), totals.keep_warm_dollars),
            ("Extra cache writes".into(), totals.extra_write_dollars),
            ("Handoffs".into(), totals.handoff_dollars),
        ];
        let gross = totals.gross_dollars();
        writeln!(out, "  {:<36}{:>10}", "Context not resent or rewritten", Dollars(gross))?;
        for (name, cost) in costs.iter().filter(|(_, cost)| *cost > 0.0) {
            writeln!(out, "  {name:<36}{:>10}", Dollars(-cost))?;
        }
        writeln!(out, "Dollars are at API prices, which a plan does not pay.")?;
    }
    if totals.secondary_dollars > 0.0 {
        writeln!(out, "Spent with a secondary provider: {}.", Dollars(totals.secondary_dollars))?;
    }
    if totals.unpriced_requests > 0 {
        let remedy = "set their models' prices under [models.\"ID\"]";
        writeln!(out, "Requests left out of the dollars: {}; {remedy}.", totals.unpriced_requests)?;
    }
    writeln!(
        out,
        "Tokens sent: {}, against {} without. Pauses: {} ({:.0} s), against {} ({:.0} s).",
        tokens(totals.context_tokens),
        tokens(totals.twin_context_tokens),
        totals.pauses,
        totals.pause_seconds,
        totals.twin_pauses,
        totals.twin_pause_seconds,
    )
}

fn write_table(out: &mut impl Write, name: &str, groups: &[Group], most: usize) -> io::Result<()> {
    let shown = &groups[..most.min(groups.len())];
    let width = shown.iter().map(|group| label(group).chars().count()).fold(name.len(), usize::max);
    writeln!(out)?;
    let mut row = |label: &str, cells: [&str; 5]| {
        writeln!(out, "{label:<width$}{}", cells.map(|cell| format!("{cell:>11}")).concat())
    };
    row(name, ["requests", "summaries", "with", "without", "saved"])?;
    for group @ Group { totals, .. } in shown {
        let [with, without, saved] =
            [totals.dollars, totals.twin_dollars, totals.saved_dollars()].map(|dollars| {
                if totals.is_priced() { Dollars(dollars).to_string() } else { "unknown".into() }
            });
        let [requests, summaries] = [totals.requests, totals.summaries].map(|it| it.to_string());
        row(&label(group), [&requests, &summaries, &with, &without, &saved])?;
    }
    match groups.len() - shown.len() {
        0 => Ok(()),
        more => writeln!(out, "and {more} more: `pauseless stats --by {name}` lists them"),
    }
}

/// Ids and paths come from outside, and must not drive the terminal.
fn label(group: &Group) -> String {
    match &*group.key {
        "" => "(unknown)".to_owned(),
        key => key.replace(char::is_control, "?"),
    }
}

const FIRST_ROWS: usize = 7;
