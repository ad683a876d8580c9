//! `pauseless stats`: what the ledger says was spent and saved.

mod plan;

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use client::ClientApp;
use config::checkout::Checkout;
use config::units::{Dollars, Elapsed, Tokens};
use config::{Paths, Settings};
use control::session::Label;
use control::session::label::Unmatched;
use jiff::Timestamp;
use serde_json::json;
use store::ledger::{Filter, Group, Ledger, Report, Totals};

use super::{agent, target};
use crate::terminal::{self, saving};

#[derive(clap::Args)]
pub struct Args {
    /// Show every row of one table [default: the first rows of each]
    #[arg(long, value_name = "TABLE", value_enum, ignore_case = true)]
    by: Option<Table>,
    /// Count only this many days, today included
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    days: Option<u16>,
    /// Count only this session, by its name, title or id
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Count only this repository and its worktrees, by its path or name
    #[arg(long, value_name = "PATH")]
    repository: Option<PathBuf>,
    /// Count only this agent's sessions
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = agent::parser())]
    agent: Option<&'static dyn ClientApp>,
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

type Labels = HashMap<String, Label>;

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    // A fault in the ledger is reported below.
    let labels = target::labels(paths).unwrap_or_default();
    let filter = Filter {
        since: args.days.map(|days| Filter::first_day(Timestamp::now(), days)),
        session: args.session.map(|name| sessions_named(name, &labels)).transpose()?,
        repository: args.repository.map(|path| repository_named(&path, &labels)).transpose()?,
        client: args.agent.map(|client| client.id().to_owned()),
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
                    row["label"] = json!(labels.get(&group.key));
                }
                row
            };
            all[format!("by_{name}")] = groups.iter().map(row).collect();
        }
        writeln!(out, "{all:#}")?;
    } else if totals == Totals::default() {
        let hint = match filter == Filter::default() {
            true => " Use `pauseless run` first; `pauseless estimate` prices your past sessions.",
            false => " `pauseless stats` shows all that there are.",
        };
        writeln!(out, "No recorded request matches.{hint}")?;
    } else {
        write_overview(&mut out, &totals)?;
        for account in &plans.accounts {
            plan::write_account(&mut out, account)?;
        }
        for (table, name, groups) in tables {
            // With one agent, that table would repeat the total.
            if table == Table::Agent && groups.len() < 2 && args.by.is_none() {
                continue;
            }
            let shown = &groups[..args.by.map_or(FIRST_ROWS, |_| usize::MAX).min(groups.len())];
            writeln!(out, "\n{}", group_table(table, name, shown, &labels))?;
            if let more @ 1.. = groups.len() - shown.len() {
                writeln!(out, "and {more} more: `pauseless stats --by {name}` lists them")?;
            }
            if table == Table::Session {
                plan::write_sessions(&mut out, shown, &plans, &labels)?;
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
        "Tokens sent: {}, against {} without. Pauses: {} ({}), against {} ({}).",
        tokens(totals.context_tokens),
        tokens(totals.twin_context_tokens),
        totals.pauses,
        Elapsed::seconds(totals.pause_seconds),
        totals.twin_pauses,
        Elapsed::seconds(totals.twin_pause_seconds),
    )
}

fn group_table(table: Table, name: &str, groups: &[Group], labels: &Labels) -> String {
    let names = if table == Table::Session { &SESSION_COLUMNS[..] } else { &[name] };
    let heading = [names, &["requests", "summaries", "with", "without", "saved"]].concat();
    let row = |Group { key, totals, .. }: &Group| {
        let mut row = match table {
            Table::Session => session_cells(key, totals, labels).to_vec(),
            _ if key.is_empty() => vec![UNKNOWN.into()],
            _ => vec![key.clone()],
        };
        row.extend([totals.requests, totals.summaries].map(|count| count.to_string()));
        row.extend([totals.dollars, totals.twin_dollars, totals.saved_dollars()].map(|dollars| {
            if totals.is_priced() { Dollars(dollars).to_string() } else { "unknown".into() }
        }));
        row
    };
    let heading = heading.into_iter().map(String::from).collect();
    terminal::table(&[vec![heading], groups.iter().map(row).collect()].concat(), names.len())
}

/// In the order of [`SESSION_COLUMNS`].
fn session_cells(session: &str, totals: &Totals, labels: &Labels) -> [String; 4] {
    match labels.get(session) {
        Some(label) => {
            let (id, client) = (Some(label.short_id.clone()), Some(label.client.clone()));
            [id, label.short_heading(), label.place(), client].map(Option::unwrap_or_default)
        }
        // Version 0.1 entered a handoff's writer as a session, and not whose it was.
        None if totals.requests == 0 && totals.handoff_dollars > 0.0 => {
            ["(handoff)", "", "", ""].map(String::from)
        }
        None => [session, "", "", ""].map(String::from),
    }
}

/// What the ids of the sessions that count start with.
fn sessions_named(name: String, labels: &Labels) -> anyhow::Result<String> {
    let prefix = name.to_lowercase();
    match target::find_label(&name, labels) {
        Ok(label) => {
            eprintln!("Session {label}");
            Ok(label.session)
        }
        Err(error)
            if error.is::<Unmatched>() && !labels.keys().any(|id| id.starts_with(&prefix)) =>
        {
            Err(error)
        }
        Err(_) => Ok(name),
    }
}

/// A path, or a repository's name as the tables show it.
pub(super) fn repository_named(name: &Path, labels: &Labels) -> anyhow::Result<String> {
    let known = labels.values().filter_map(|label| label.repository.as_deref());
    let named: BTreeSet<_> = known.filter(|path| path.ends_with(name)).collect();
    let paths: Vec<_> = named.iter().map(|path| path.to_string_lossy()).collect();
    match &paths[..] {
        _ if name.exists() => {
            Ok(Checkout::of(&config::files::real(name)).repository.to_string_lossy().into_owned())
        }
        [] => Ok(name.to_string_lossy().into_owned()),
        [only] => Ok(only.to_string()),
        several => bail!(
            "`{}` could mean several repositories; name one of these:\n  {}",
            name.display(),
            several.join("\n  ")
        ),
    }
}

const SESSION_COLUMNS: [&str; 4] = ["session", "name", "repository", "agent"];
const UNKNOWN: &str = "(unknown)";
const FIRST_ROWS: usize = 7;
