//! Turning entries into rows, twins and totals, one transaction a batch.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::time::Duration;

use engine::cost::{Baseline, BaselineUsage, Miss, SUMMARY_TIME, Usage};
use jiff::Timestamp;
use jiff::civil::Date;
use rusqlite::{Connection, OptionalExtension, ToSql, TransactionBehavior, params};

use super::{Entry, Kind, Spending, Totals};
use crate::Error;

pub fn batch(
    connection: &mut Connection,
    entries: &[Entry],
    day_of: impl Fn(Timestamp) -> Date,
) -> Result<(), Error> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut twins = HashMap::new();
    let mut totals = HashMap::<_, (i64, Totals)>::new();
    let mut spending = HashMap::<_, Spending>::new();
    for entry in entries {
        let day = day_of(entry.ended());
        *spending.entry(day).or_default() += entry.spending();
        // See `Entry::anonymise`.
        if entry.session.is_empty() {
            continue;
        }
        let twin = match twins.entry((&*entry.session, entry.agent.as_deref().unwrap_or(""))) {
            Occupied(known) => known.into_mut(),
            Vacant(new) => {
                let stored = load_twin(&transaction, *new.key())?;
                new.insert(stored)
            }
        };
        let counterpart = counterpart(entry, twin);
        let figures = figures(entry, &counterpart);
        insert_request(&transaction, entry, &counterpart, &figures)?;

        let repository = entry.repository.as_deref().unwrap_or("");
        let (last, sum) =
            totals.entry((&entry.session, day, repository, &entry.model)).or_default();
        *last = entry.started.as_millisecond().max(*last);
        *sum += figures;
    }

    for ((session, agent), twin) in twins.iter().filter(|(_, twin)| **twin != Baseline::default()) {
        transaction.prepare_cached("INSERT OR REPLACE INTO twins VALUES (?, ?, ?)")?.execute((
            session,
            agent,
            serde_json::to_string(twin)?,
        ))?;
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
    Ok(transaction.commit()?)
}

pub fn forget(connection: &mut Connection, session: Option<&str>) -> Result<(), Error> {
    let transaction = connection.transaction()?;
    for table in ["requests", "totals", "twins"] {
        match session {
            Some(id) => {
                transaction.execute(&format!("DELETE FROM {table} WHERE session = ?"), [id])
            }
            None => transaction.execute(&format!("DELETE FROM {table}"), []),
        }?;
    }
    transaction.commit()?;
    // Each step of this statement frees one page.
    connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
    Ok(connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
}

fn load_twin(connection: &Connection, key: (&str, &str)) -> Result<Baseline, Error> {
    let state: Option<String> = connection
        .prepare_cached("SELECT state FROM twins WHERE session = ? AND agent = ?")?
        .query_row(key, |row| row.get(0))
        .optional()?;
    // A twin that cannot be read starts anew, which is better than a batch that can never be written.
    Ok(state.and_then(|state| serde_json::from_str(&state).ok()).unwrap_or_default())
}

fn counterpart(entry: &Entry, twin: &mut Baseline) -> BaselineUsage {
    let plain = |usage| BaselineUsage { usage, compaction: None, miss: None };
    match (entry.kind, entry.shape) {
        // A secondary has its own tokenizer and cache, so no saving is claimed there.
        _ if entry.provider.is_some() && !entry.kind.is_ours() => plain(entry.usage),
        (Kind::Turn, Some(shape)) if entry.usage.context() > 0 => {
            twin.follow(entry.started, entry.usage, shape)
        }
        (Kind::Turn | Kind::Auxiliary, _) => plain(entry.usage),
        (Kind::Compaction, _) => plain(twin.compaction(entry.started, entry.usage)),
        (Kind::Summary | Kind::KeepWarm | Kind::Handoff, _) => {
            twin.handle_cache_renewed();
            plain(Usage::default())
        }
    }
}

/// What one request adds to the totals.
fn figures(entry: &Entry, twin: &BaselineUsage) -> Totals {
    let price = |usage: Usage| entry.prices.map_or(0.0, |prices| usage.dollars(&prices));
    let writes = |usage: Usage| price(Usage { input: 0, output: 0, cache_read: 0, ..usage });
    let dollars = price(entry.usage);
    let dollars_if = |counts: bool| if counts { dollars } else { 0.0 };
    let theirs = !entry.kind.is_ours();
    let twin_pause = match entry.kind {
        Kind::Compaction if entry.usage.context() > 0 => entry.pause,
        Kind::Compaction => SUMMARY_TIME,
        _ => twin.compaction.map_or(Duration::ZERO, |_| SUMMARY_TIME),
    };
    let swapped = twin.miss == Some(Miss::Swap);
    Totals {
        requests: theirs.into(),
        unpriced_requests: entry.prices.is_none().into(),
        summaries: (entry.kind == Kind::Summary).into(),
        keep_warm_reads: (entry.kind == Kind::KeepWarm).into(),
        cache_misses: twin.miss.is_some_and(|miss| miss != Miss::First).into(),
        pauses: (!entry.pause.is_zero()).into(),
        twin_pauses: (!twin_pause.is_zero()).into(),
        context_tokens: stored(entry.usage.context()),
        twin_context_tokens: stored(twin.usage.context())
            + stored(twin.compaction.map_or(0, |usage| usage.context())),
        cache_read_tokens: stored(entry.usage.cache_read),
        output_tokens: stored(entry.usage.output),
        pause_seconds: entry.pause.as_secs_f64(),
        twin_pause_seconds: twin_pause.as_secs_f64(),
        dollars,
        twin_dollars: price(twin.usage) + twin.compaction.map_or(0.0, price),
        summary_dollars: dollars_if(entry.kind == Kind::Summary),
        keep_warm_dollars: dollars_if(entry.kind == Kind::KeepWarm),
        handoff_dollars: dollars_if(entry.kind == Kind::Handoff),
        extra_write_dollars: match swapped || twin.miss == Some(Miss::Unexplained) {
            true => (writes(entry.usage) - writes(twin.usage)).max(0.0),
            false => 0.0,
        },
        secondary_dollars: dollars_if(entry.provider.is_some()),
    }
}

fn insert_request(
    connection: &Connection,
    entry: &Entry,
    twin: &BaselineUsage,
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
        stored(twin.usage.context()),
        entry.prices.map(|_| figures.dollars),
        entry.prices.map(|_| figures.twin_dollars),
        figures.pause_seconds,
        figures.twin_pause_seconds,
        twin.miss.map(|miss| miss.to_string()),
    ])?;
    Ok(())
}

/// An absurd count from upstream must not overflow a sum, and so block every later batch.
fn stored(tokens: u64) -> i64 {
    tokens.min(u32::MAX.into()) as i64
}
