//! Reading the ledger for one conversation: a session's main one, or a subagent's.

use rusqlite::{Connection, Params};
use schemars::JsonSchema;
use serde::Serialize;

use super::report::{Point, series};
use crate::Error;

#[derive(Clone, Debug, PartialEq)]
pub struct ConversationReport {
    /// The latest requests, ours too, oldest first.
    pub requests: Vec<Point>,
    /// How many of the client's came before those.
    pub earlier_requests: i64,
    pub costs: Costs,
}

/// Sums over all of a conversation's requests, as in [`Totals`](super::Totals).
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Costs {
    pub requests: i64,
    pub unpriced_requests: i64,
    pub cache_misses: i64,
    pub pauses: i64,
    pub twin_pauses: i64,
    /// `None` if no price is known.
    pub dollars: Option<f64>,
    pub twin_dollars: Option<f64>,
    pub saved_dollars: Option<f64>,
    /// Oldest first.
    pub latest_misses: Vec<Point>,
}

pub fn report(
    connection: &Connection,
    session: &str,
    agent: Option<&str>,
    most: u32,
) -> Result<ConversationReport, Error> {
    let sums = match agent {
        Some(agent) => sums(connection, &format!("{OF_REQUESTS} agent = ?2"), (session, agent))?,
        // A long session has too many requests to add up each time.
        None => {
            let all = sums(connection, OF_SESSION, [session])?;
            let others = sums(connection, &format!("{OF_REQUESTS} agent NOT NULL"), [session])?;
            std::array::from_fn(|at| all[at] - others[at])
        }
    };
    let [requests, unpriced, misses, pauses, twin_pauses, dollars, twin_dollars] = sums;
    let is_priced = unpriced == 0.0 || dollars.max(twin_dollars) > ROUNDING;

    let own = if agent.is_some() { "agent = ?3" } else { "agent IS ?3" };
    let latest = series(connection, (session, agent), own, most)?;
    let missed = format!("{own} AND miss NOT NULL AND miss != 'first'");
    let listed = latest.iter().filter(|point| !point.kind.is_ours()).count();
    Ok(ConversationReport {
        earlier_requests: requests as i64 - listed as i64,
        requests: latest,
        costs: Costs {
            requests: requests as i64,
            unpriced_requests: unpriced as i64,
            cache_misses: misses as i64,
            pauses: pauses as i64,
            twin_pauses: twin_pauses as i64,
            dollars: is_priced.then_some(dollars),
            twin_dollars: is_priced.then_some(twin_dollars),
            saved_dollars: is_priced.then_some(twin_dollars - dollars),
            latest_misses: series(connection, (session, agent), &missed, MAX_MISSES)?,
        },
    })
}

fn sums(connection: &Connection, sql: &str, values: impl Params) -> Result<[f64; 7], Error> {
    let mut statement = connection.prepare_cached(sql)?;
    Ok(statement.query_row(values, |row| <(_, _, _, _, _, _, _)>::try_from(row))?.into())
}

const OF_SESSION: &str = "
    SELECT total(requests), total(unpriced_requests), total(cache_misses), total(pauses),
           total(twin_pauses), total(dollars), total(twin_dollars)
    FROM totals WHERE session = ?1";
const OF_REQUESTS: &str = "
    SELECT total(kind IN ('turn', 'auxiliary', 'compaction')), total(dollars IS NULL),
           total(miss != 'first'), total(pause_seconds > 0), total(twin_pause_seconds > 0),
           total(dollars), total(twin_dollars)
    FROM requests WHERE session = ?1 AND";
const MAX_MISSES: u32 = 200;
/// What a difference of equal sums of dollars can come to.
const ROUNDING: f64 = 1e-9;
