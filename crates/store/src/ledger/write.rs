//! Turning entries into rows, baselines and totals, one transaction a batch.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use engine::cost::{Baseline, BaselineUsage, Miss, SUMMARY_TIME, Usage};
use jiff::Timestamp;
use jiff::civil::Date;
use rusqlite::{Connection, OptionalExtension, ToSql, TransactionBehavior, params};

use super::{Entry, Kind, Spending, Totals, plan};
use crate::Error;

pub fn batch(
    connection: &mut Connection,
    entries: &[Entry],
    accounts: &mut plan::Accounts,
    day_of: impl Fn(Timestamp) -> Date,
) -> Result<(), Error> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut baselines = HashMap::new();
    let mut totals = HashMap::<_, (i64, Totals)>::new();
    let mut latest = HashMap::new();
    let mut spending = HashMap::<_, Spending>::new();
    for entry in entries {
        let day = day_of(entry.ended());
        *spending.entry(day).or_default() += entry.spending();
        // See `Entry::anonymise`.
        if entry.session.is_empty() {
            continue;
        }
        if !entry.client.is_empty() {
            latest.insert(&entry.session, entry);
        }
        let baseline =
            match baselines.entry((&*entry.session, entry.agent.as_deref().unwrap_or(""))) {
                Occupied(known) => known.into_mut(),
                Vacant(new) => {
                    let stored = load_baseline(&transaction, *new.key())?;
                    new.insert(stored)
                }
            };
        let alone = usage_alone(entry, baseline);
        let figures = figures(entry, &alone);
        insert_request(&transaction, entry, &alone, &figures)?;

        if let Some(on_plan) = &entry.plan {
            plan::insert(&transaction, accounts, (entry, on_plan), &alone, day)?;
        }
        let repository = entry.repository.as_deref().unwrap_or("");
        let (last, sum) =
            totals.entry((&entry.session, day, repository, &entry.model)).or_default();
        *last = entry.started.as_millisecond().max(*last);
        *sum += figures;
    }

    for ((session, agent), baseline) in
        baselines.iter().filter(|(_, baseline)| **baseline != Baseline::default())
    {
        transaction.prepare_cached("INSERT OR REPLACE INTO twins VALUES (?, ?, ?)")?.execute((
            session,
            agent,
            serde_json::to_string(baseline)?,
        ))?;
    }
    for Entry { session, client, repository, branch, .. } in latest.into_values() {
        // A session that has once had hooks may go on without.
        let sql = "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
            SET client = ?2, repository = coalesce(?3, repository), branch = iif(?3 IS NULL, branch, ?4)";
        transaction.prepare_cached(sql)?.execute((session, client, repository, branch))?;
    }
    let add_totals = format!(
        "INSERT INTO totals (session, day, repository, model, last, {}) VALUES (?, ?, ?, ?, ?, {})
         ON CONFLICT DO UPDATE SET last = max(last, excluded.last), {}",
        Totals::columns(str::to_owned),
        Totals::columns(|_| "?".into()),
        Totals::columns(|name| format!("{name} = {name} + excluded.{name}")),
    );
    for ((session, day, repository, model), (last, sum)) in totals {
        let key: [&dyn ToSql; _] = [session, &day.to_string(), &repository, model, &last];
        transaction.prepare_cached(&add_totals)?.execute(&*[&key[..], &sum.values()].concat())?;
    }
    for (day, spent) in spending {
        transaction.execute(
            "INSERT INTO spending VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
             SET idle = idle + ?2, handoff = handoff + ?3, secondary = secondary + ?4",
            (day.to_string(), spent.idle, spent.handoff, spent.secondary),
        )?;
    }
    if let Some(last) = entries.last() {
        plan::prune(&transaction, last.started)?;
    }
    let used: HashSet<_> =
        entries.iter().filter_map(|entry| Some(&entry.plan.as_ref()?.account)).collect();
    for (name, account) in accounts.iter_mut().filter(|(name, _)| used.contains(name)) {
        plan::save(&transaction, name, account)?;
    }
    Ok(transaction.commit()?)
}

pub fn forget(connection: &mut Connection, session: Option<&str>) -> Result<(), Error> {
    let transaction = connection.transaction()?;
    for table in ["requests", "totals", "plan_totals", "twins", "sessions"] {
        match session {
            Some(id) => {
                transaction.execute(&format!("DELETE FROM {table} WHERE session = ?"), [id])
            }
            None => transaction.execute(&format!("DELETE FROM {table}"), []),
        }?;
    }
    if session.is_none() {
        transaction.execute_batch("DELETE FROM readings; DELETE FROM accounts")?;
    }
    transaction.commit()?;
    // Each step of this statement frees one page.
    connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
    Ok(connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
}

fn load_baseline(connection: &Connection, key: (&str, &str)) -> Result<Baseline, Error> {
    let state: Option<String> = connection
        .prepare_cached("SELECT state FROM twins WHERE session = ? AND agent = ?")?
        .query_row(key, |row| row.get(0))
        .optional()?;
    // A baseline that cannot be read starts anew, which is better than a batch that can never be written.
    Ok(state.and_then(|state| serde_json::from_str(&state).ok()).unwrap_or_default())
}

/// What the request would have used without the gateway.
fn usage_alone(entry: &Entry, baseline: &mut Baseline) -> BaselineUsage {
    let plain = |usage| BaselineUsage { usage, compaction: None, miss: None };
    match (entry.kind, entry.shape) {
        (Kind::Turn, Some(shape)) if entry.usage.context() > 0 => match entry.provider {
            Some(_) => baseline.handle_diverted(entry.started, entry.usage, shape),
            None => baseline.handle_request(entry.started, entry.usage, shape),
        },
        _ if entry.provider.is_some() && !entry.kind.is_ours() => plain(entry.usage),
        (Kind::Turn | Kind::Auxiliary, _) => plain(entry.usage),
        (Kind::Compaction, _) => plain(baseline.compaction(entry.started, entry.usage)),
        (Kind::Summary | Kind::KeepWarm | Kind::Handoff, _) => {
            baseline.handle_cache_renewed();
            plain(Usage::default())
        }
    }
}

/// What one request adds to the totals.
fn figures(entry: &Entry, baseline: &BaselineUsage) -> Totals {
    let price = |usage: Usage| entry.prices.map_or(0.0, |prices| usage.dollars(&prices));
    let writes = |usage: Usage| price(Usage { input: 0, output: 0, cache_read: 0, ..usage });
    let dollars = price(entry.usage);
    let dollars_if = |counts: bool| if counts { dollars } else { 0.0 };
    let theirs = !entry.kind.is_ours();
    let baseline_pause = match entry.kind {
        Kind::Compaction if entry.usage.context() > 0 => entry.pause,
        Kind::Compaction => SUMMARY_TIME,
        _ => baseline.compaction.map_or(Duration::ZERO, |_| SUMMARY_TIME),
    };
    let missed_by_us =
        matches!(baseline.miss, Some(Miss::Swap | Miss::Overflow | Miss::Unexplained));
    Totals {
        requests: theirs.into(),
        unpriced_requests: entry.prices.is_none().into(),
        summaries: (entry.kind == Kind::Summary && !entry.is_failed).into(),
        keep_warm_reads: (entry.kind == Kind::KeepWarm).into(),
        cache_misses: baseline.miss.is_some_and(|miss| miss != Miss::First).into(),
        pauses: (!entry.pause.is_zero()).into(),
        twin_pauses: (!baseline_pause.is_zero()).into(),
        context_tokens: stored(entry.usage.context()),
        twin_context_tokens: stored(baseline.usage.context())
            + stored(baseline.compaction.map_or(0, |usage| usage.context())),
        cache_read_tokens: stored(entry.usage.cache_read),
        output_tokens: stored(entry.usage.output),
        pause_seconds: entry.pause.as_secs_f64(),
        twin_pause_seconds: baseline_pause.as_secs_f64(),
        dollars,
        twin_dollars: price(baseline.usage) + baseline.compaction.map_or(0.0, price),
        summary_dollars: dollars_if(entry.kind == Kind::Summary),
        keep_warm_dollars: dollars_if(entry.kind == Kind::KeepWarm),
        handoff_dollars: dollars_if(entry.kind == Kind::Handoff),
        extra_write_dollars: if missed_by_us {
            (writes(entry.usage) - writes(baseline.usage)).max(0.0)
        } else {
            0.0
        },
        secondary_dollars: dollars_if(entry.provider.is_some()),
    }
}

fn insert_request(
    connection: &Connection,
    entry: &Entry,
    baseline: &BaselineUsage,
    figures: &Totals,
) -> Result<(), Error> {
    let sql = "INSERT INTO requests VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)";
    connection.prepare_cached(sql)?.execute(params![
        entry.started.as_millisecond(),
        entry.session,
        entry.agent,
        entry.repository,
        entry.model,
        entry.kind.to_string(),
        entry.trigger.map(|trigger| trigger.to_string()),
        entry.provider,
        stored(entry.usage.input),
        stored(entry.usage.output),
        stored(entry.usage.cache_read),
        stored(entry.usage.cache_write_5m),
        stored(entry.usage.cache_write_1h),
        stored(entry.usage.context()),
        stored(baseline.usage.context()),
        entry.prices.map(|_| figures.dollars),
        entry.prices.map(|_| figures.twin_dollars),
        figures.pause_seconds,
        figures.twin_pause_seconds,
        baseline.miss.map(|miss| miss.to_string()),
    ])?;
    Ok(())
}

/// An absurd count from upstream must not overflow a sum, and so block every later batch.
fn stored(tokens: u64) -> i64 {
    tokens.min(u32::MAX.into()) as i64
}
