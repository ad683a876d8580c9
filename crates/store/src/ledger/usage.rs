//! Reading the ledger's requests for `pauseless usage`, and for the notice of a dear cache miss.

use std::collections::{HashMap, HashSet};

use config::Settings;
use config::models::{Model, Models};
use engine::cost::Usage;
use engine::usage::{
    self, Account, ClientFacts, Period, Pricing, Report, Request, Setup, Source, Span, Tally,
};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::de::DeserializeOwned;
use serde::de::value::{Error as NameError, StrDeserializer};
use xxhash_rust::xxh3::xxh3_64;

use super::{Filter, plan};
use crate::Error;

pub struct UsageQuery<'a> {
    pub span: Span,
    /// Its `since` is ignored.
    pub filter: &'a Filter,
    pub settings: &'a Settings,
    pub now: Timestamp,
    /// Gives the facts of the client with this id.
    pub client_facts: &'a dyn Fn(&str) -> &'static ClientFacts,
}

/// One turn of a conversation.
#[derive(Clone, Debug)]
pub struct Turn {
    pub session: String,
    pub agent: Option<String>,
    pub started: Timestamp,
}

/// A session that had requests in the period.
struct Session {
    id: String,
    client: String,
    /// The plan that last paid for it, if any did in the period.
    account: Option<String>,
}

pub fn report(
    connection: &Connection,
    query: &UsageQuery,
    zone: &TimeZone,
) -> Result<Report, Error> {
    let UsageQuery { span, filter, settings, now, client_facts } = *query;
    // One transaction sees one state of the ledger, and takes its lock once.
    let connection = &*connection.unchecked_transaction()?;
    let accounts = plan::accounts(connection)?;
    let payer = payer(connection, query)?;
    let payer = payer.and_then(|(name, last)| Some((accounts.get(&name)?, name, last)));
    let reset = payer.as_ref().and_then(|(known, _, last)| known.reset().filter(|it| it > last));
    let mut period = Period::new(span, reset, now, zone.clone());

    let plan = payer.map(|(known, name, _)| {
        let samples = plan::samples(connection, &name, Account::samples_since(&period))?;
        let calibration = known.calibration.clone();
        Ok::<_, Error>(Account { name, calibration, settings: settings.plan, samples })
    });
    let plan = plan.transpose()?;
    if let Some(plan) = &plan {
        plan.widen(&mut period);
    }
    let (since, first_day) = (period.since, zone.to_datetime(period.since).date());
    let payments = Payments::read(connection, plan.as_ref())?;
    let mut tally = Tally::new(Setup { source: Source::Ledger, settings }, period, plan);

    let mut reader = RowReader::new(&settings.models);
    let mut statement = connection.prepare_cached(&format!(
        "SELECT {COLUMNS}, provider IS NOT NULL, ?3 IS NOT NULL AND repository IS NOT ?3
         FROM requests WHERE session = ?1 AND started >= coalesce((
             SELECT started FROM requests
             WHERE session = ?1 AND started < ?2 AND agent IS NULL AND kind = 'turn'
             ORDER BY started DESC LIMIT 1
         ), ?2) ORDER BY started, rowid"
    ))?;
    for session in sessions(connection, filter, since, &first_day.to_string())? {
        let values = (&session.id, since.as_millisecond(), &filter.repository);
        let rows = statement.query_and_then(values, |row| {
            let request = reader.request(row)?;
            let is_diverted: bool = row.get(COLUMN_COUNT)?;
            let is_paid_otherwise =
                payments.is_paid_otherwise(&session, request.started, is_diverted);
            Ok(Request {
                is_paid_otherwise,
                is_filtered_out: row.get(COLUMN_COUNT + 1)?,
                ..request
            })
        })?;
        let mut failure: Option<Error> = None;
        let requests = rows.map_while(|row| row.map_err(|error| failure = Some(error)).ok());
        tally.add_session(&session.id, client_facts(&session.client), requests);
        failure.map_or(Ok(()), Err)?;
    }
    Ok(tally.finish(now, filter.session.is_some() || filter.repository.is_some()))
}

/// The notice for `turn`, if it had a dear cache miss.
pub fn miss_notice(
    connection: &Connection,
    turn: &Turn,
    models: &Models,
    (client, plan): (&ClientFacts, Option<&Account>),
) -> Result<Option<String>, Error> {
    let mut reader = RowReader::new(models);
    let mut statement = connection.prepare_cached(&format!(
        "SELECT {COLUMNS} FROM requests
         WHERE session = ? AND agent IS ? AND kind IN ('turn', 'keep-warm', 'summary')
             AND started <= ? AND (kind = 'turn' OR started < ?3)
         ORDER BY started DESC, rowid DESC LIMIT {MAX_ROWS_FOR_NOTICE}"
    ))?;
    let started = turn.started.as_millisecond();
    let rows =
        statement.query_and_then((&turn.session, &turn.agent, started), |it| reader.request(it))?;
    let mut requests = rows.collect::<Result<Vec<_>, _>>()?;
    requests.reverse();
    // The turn of a forgotten session has no row.
    let is_recorded = requests.last().is_some_and(|last| last.started.as_millisecond() == started);
    Ok(usage::miss_notice(&requests, client, plan).filter(|_| is_recorded))
}

/// The plan that a report is about, and the time of its last request. For the current period that is
/// the plan of the latest session, even if its last request went to a secondary, which is when users
/// ask where their limit went. For a longer period it is the plan that paid most, if no key did.
fn payer(
    connection: &Connection,
    query: &UsageQuery,
) -> Result<Option<(String, Timestamp)>, Error> {
    let condition = Filter::CONDITION;
    let sql = match query.span {
        Span::Current => format!(
            "SELECT account, last FROM (
                 SELECT session, day, last FROM totals WHERE {condition} ORDER BY last DESC LIMIT 1
             ) JOIN plan_totals USING (session, day)"
        ),
        Span::Days(_) | Span::All => format!(
            "SELECT account, max(last)
             FROM totals LEFT JOIN plan_totals USING (session, day, repository) WHERE {condition}
             GROUP BY account ORDER BY total(dollars) DESC LIMIT 1"
        ),
    };
    let since = match query.span {
        Span::Days(days) => Some(Filter::first_day(query.now, days)),
        Span::Current | Span::All => None,
    };
    let filter = Filter { since, ..query.filter.clone() };
    let read = |row: &Row| <(Option<String>, i64)>::try_from(row);
    let found = connection.query_row(&sql, filter.parameters(), read).optional()?;
    Ok(found.and_then(|(account, last)| Some((account?, super::report::time(last)))))
}

/// `requests` has no index by time, so the sessions of a period are found in the daily sums.
fn sessions(
    connection: &Connection,
    filter: &Filter,
    since: Timestamp,
    first_day: &str,
) -> Result<Vec<Session>, Error> {
    let mut statement = connection.prepare_cached(&format!(
        "SELECT session, coalesce(client, ''), (
             SELECT account FROM plan_totals
             WHERE plan_totals.session = active.session AND day >= ?6 ORDER BY day DESC LIMIT 1
         )
         FROM (SELECT DISTINCT session FROM totals WHERE last >= ?5 AND {}) AS active
         LEFT JOIN sessions USING (session)",
        Filter::CONDITION
    ))?;
    let Filter { session, repository, client, .. } = filter;
    let values =
        params![None::<&str>, session, repository, client, since.as_millisecond(), first_day];
    let rows = statement.query_map(values, |row| {
        Ok(Session { id: row.get(0)?, client: row.get(1)?, account: row.get(2)? })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// Tells who paid for a request, which its own row does not say.
struct Payments {
    /// The report's plan, and the starts of the requests that it paid for.
    plan: Option<(String, HashSet<Timestamp>)>,
    /// Older readings have been deleted. A request from before counts as its session's plan's.
    oldest_reading: Timestamp,
}

impl Payments {
    fn read(connection: &Connection, plan: Option<&Account>) -> Result<Self, Error> {
        let oldest: Option<i64> =
            connection.query_row("SELECT min(started) FROM readings", [], |row| row.get(0))?;
        let starts = |plan: &Account| plan.samples.iter().map(|sample| sample.started).collect();
        Ok(Self {
            plan: plan.map(|plan| (plan.name.clone(), starts(plan))),
            oldest_reading: oldest.map_or(Timestamp::MAX, super::report::time),
        })
    }

    fn is_paid_otherwise(&self, session: &Session, started: Timestamp, is_diverted: bool) -> bool {
        let Some((name, starts)) = &self.plan else {
            return session.account.is_some() && !is_diverted;
        };
        let is_listed = started < self.oldest_reading || starts.contains(&started);
        is_diverted || !is_listed || session.account.as_ref() != Some(name)
    }
}

/// Turns rows that start with [`COLUMNS`] into requests.
struct RowReader<'a> {
    models: &'a Models,
    /// Looking a model up takes far longer than reading a row.
    known: HashMap<u64, Model>,
}

impl<'a> RowReader<'a> {
    fn new(models: &'a Models) -> Self {
        Self { models, known: HashMap::new() }
    }

    fn request(&mut self, row: &Row) -> Result<Request, Error> {
        let text = |column| row.get_ref(column).map(|value| value.as_str().ok());
        let tokens = |column| row.get::<_, u32>(column).map(u64::from);
        let usage = Usage {
            input: tokens(5)?,
            output: tokens(6)?,
            cache_read: tokens(7)?,
            cache_write_5m: tokens(8)?,
            cache_write_1h: tokens(9)?,
        };
        let id = text(2)?.unwrap_or("");
        let hash = xxh3_64(id.as_bytes());
        let model = *self.known.entry(hash).or_insert_with(|| self.models.get(id, false));
        let dollars: Option<f64> = row.get(10)?;
        Ok(Request {
            started: super::report::time(row.get(0)?),
            subagent: text(1)?.map(|agent| xxh3_64(agent.as_bytes())),
            model: hash,
            kind: text(3)?.and_then(variant).unwrap_or_default(),
            miss: text(4)?.and_then(variant),
            usage,
            pricing: dollars.map(|dollars| Pricing::recover(model, usage, dollars)),
            ..Request::default()
        })
    }
}

fn variant<T: DeserializeOwned>(name: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<NameError>::new(name)).ok()
}

const COLUMNS: &str = "started, agent, model, kind, miss, \
    input, output, cache_read, cache_write_5m, cache_write_1h, dollars";
const COLUMN_COUNT: usize = 11;
/// A notice needs three turns, and the keep-warm reads between them.
const MAX_ROWS_FOR_NOTICE: u32 = 100;
