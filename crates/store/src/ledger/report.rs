//! Reading the ledger: totals, groups and a session's series.

use std::collections::HashMap;
use std::ops::AddAssign;

use config::compaction::Trigger;
use engine::cost::Miss;
use jiff::Timestamp;
use jiff::civil::Date;
use rusqlite::{Connection, Row, ToSql};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Kind, Spending};
use crate::Error;

/// Declares the summed columns once, for the struct and for the SQL that fills and reads it.
macro_rules! totals {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)+) => {
        /// Sums over requests. Fields named `twin_` are what it would have been without the gateway.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
        pub struct Totals {
            $($(#[$doc])* pub $name: $type,)+
        }

        impl Totals {
            pub(super) fn columns(each: impl Fn(&str) -> String) -> String {
                [$(each(stringify!($name))),+].join(", ")
            }

            pub(super) fn values(&self) -> Vec<&dyn ToSql> {
                vec![$(&self.$name),+]
            }

            fn from_row(row: &Row) -> rusqlite::Result<Self> {
                let mut column = 0..;
                let mut next = || column.next().unwrap_or_default();
                Ok(Self { $($name: row.get::<usize, Option<_>>(next())?.unwrap_or_default()),+ })
            }
        }

        impl AddAssign for Totals {
            fn add_assign(&mut self, other: Self) {
                $(self.$name += other.$name;)+
            }
        }
    };
}

totals! {
    /// The client's requests, without ours.
    requests: i64,
    /// Requests, ours too, that no dollar figure includes.
    unpriced_requests: i64,
    summaries: i64,
    keep_warm_reads: i64,
    cache_misses: i64,
    pauses: i64,
    twin_pauses: i64,
    context_tokens: i64,
    twin_context_tokens: i64,
    output_tokens: i64,
    pause_seconds: f64,
    twin_pause_seconds: f64,
    /// Everything, ours included. The fields after `twin_dollars` are parts of it.
    dollars: f64,
    twin_dollars: f64,
    summary_dollars: f64,
    keep_warm_dollars: f64,
    handoff_dollars: f64,
    /// Cache writes beyond the twin's, after a swap or a miss that nothing else explains.
    extra_write_dollars: f64,
    secondary_dollars: f64,
}

impl Totals {
    /// Negative for a loss.
    pub fn saved_dollars(&self) -> f64 {
        self.twin_dollars - self.dollars
    }

    /// Whether the dollar figures stand for any request at all.
    pub fn is_priced(&self) -> bool {
        self.unpriced_requests == 0 || self.dollars > 0.0 || self.twin_dollars > 0.0
    }
}

/// Which requests count. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Filter {
    /// The first day that counts.
    pub since: Option<Date>,
    /// A session's id, or the start of one.
    pub session: Option<String>,
    pub repository: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    Day,
    Session,
    Repository,
    Model,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Group {
    /// The day, session id, repository or model. Empty if it was not known.
    pub key: String,
    /// A session's repository.
    pub repository: Option<String>,
    /// When its latest request began.
    pub last: Timestamp,
    #[serde(flatten)]
    pub totals: Totals,
}

/// One request of a session.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Point {
    pub started: Timestamp,
    pub agent: Option<String>,
    pub model: String,
    pub kind: Kind,
    pub trigger: Option<Trigger>,
    pub provider: Option<String>,
    pub context: i64,
    pub twin_context: i64,
    pub cache_read: i64,
    pub dollars: Option<f64>,
    pub twin_dollars: Option<f64>,
    pub pause_seconds: f64,
    pub twin_pause_seconds: f64,
    pub miss: Option<Miss>,
}

pub fn totals(connection: &Connection, filter: &Filter) -> Result<Totals, Error> {
    let sql = format!("SELECT {} FROM totals WHERE {FILTER}", sums());
    Ok(connection.prepare_cached(&sql)?.query_row(filter.parameters(), Totals::from_row)?)
}

pub fn groups(connection: &Connection, by: Grouping, filter: &Filter) -> Result<Vec<Group>, Error> {
    let (key, repository, order) = match by {
        Grouping::Day => ("day", "NULL", "key DESC"),
        Grouping::Session => ("session", "nullif(max(repository), '')", "latest DESC"),
        Grouping::Repository => ("repository", "NULL", "sum(dollars) DESC, key"),
        Grouping::Model => ("model", "NULL", "sum(dollars) DESC, key"),
    };
    let sql = format!(
        "SELECT {}, {key} AS key, {repository}, max(last) AS latest
         FROM totals WHERE {FILTER} GROUP BY key ORDER BY {order}",
        sums()
    );
    let mut statement = connection.prepare_cached(&sql)?;
    let key = statement.column_index("key")?;
    let rows = statement.query_map(filter.parameters(), |row| {
        Ok(Group {
            key: row.get(key)?,
            repository: row.get(key + 1)?,
            last: time(row.get(key + 2)?),
            totals: Totals::from_row(row)?,
        })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

pub fn series(connection: &Connection, session: &str, most: u32) -> Result<Vec<Point>, Error> {
    let mut statement = connection.prepare_cached(
        "SELECT started, agent, model, kind, trigger, provider, context, twin_context, cache_read,
                dollars, twin_dollars, pause_seconds, twin_pause_seconds, miss
         FROM requests WHERE session = ? ORDER BY started DESC, rowid DESC LIMIT ?",
    )?;
    let rows = statement.query_and_then((session, most), |row| {
        Ok(Point {
            started: time(row.get(0)?),
            agent: row.get(1)?,
            model: row.get(2)?,
            kind: from_text(row, 3)?,
            trigger: from_text(row, 4)?,
            provider: row.get(5)?,
            context: row.get(6)?,
            twin_context: row.get(7)?,
            cache_read: row.get(8)?,
            dollars: row.get(9)?,
            twin_dollars: row.get(10)?,
            pause_seconds: row.get(11)?,
            twin_pause_seconds: row.get(12)?,
            miss: from_text(row, 13)?,
        })
    })?;
    let mut points = rows.collect::<Result<Vec<_>, Error>>()?;
    points.reverse();
    Ok(points)
}

pub fn spending(connection: &Connection) -> Result<HashMap<Date, Spending>, Error> {
    let mut statement = connection.prepare("SELECT day, idle, handoff, secondary FROM spending")?;
    let days = statement.query_and_then([], |row| {
        let spent = Spending { idle: row.get(1)?, handoff: row.get(2)?, secondary: row.get(3)? };
        Ok((from_text(row, 0)?, spent))
    })?;
    days.collect()
}

impl Filter {
    fn parameters(&self) -> (Option<String>, Option<&str>, Option<&str>) {
        (self.since.map(|day| day.to_string()), self.session.as_deref(), self.repository.as_deref())
    }
}

fn sums() -> String {
    Totals::columns(|name| format!("sum({name})"))
}

fn from_text<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T, Error> {
    Ok(serde_json::from_value(row.get::<_, Option<String>>(column)?.into())?)
}

fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}

const FILTER: &str = "(?1 IS NULL OR day >= ?1) AND (?2 IS NULL OR instr(session, ?2) = 1)
                      AND (?3 IS NULL OR repository = ?3)";
