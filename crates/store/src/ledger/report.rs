//! Reading the ledger: totals, groups and a session's series.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::AddAssign;

use config::compaction::Trigger;
use engine::cost::Miss;
use engine::label::Label;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use rusqlite::{Connection, Params, Row, ToSql};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Kind, Spending};
use crate::Error;

/// Declares the summed columns once, for the struct and for the SQL that fills and reads it.
macro_rules! totals {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)+) => {
        /// Sums over requests. Fields named `twin_` are what it would have been without the gateway.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
        #[schemars(transform = complete_schema)]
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
                Ok(Self { $($name: row.get::<usize, _>(next())?),+ })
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
    cache_read_tokens: i64,
    output_tokens: i64,
    pause_seconds: f64,
    twin_pause_seconds: f64,
    /// Everything, ours included. The fields after `twin_dollars` are parts of it.
    dollars: f64,
    twin_dollars: f64,
    summary_dollars: f64,
    keep_warm_dollars: f64,
    handoff_dollars: f64,
    /// Cache writes beyond the baseline's, after a swap or a miss that nothing else explains.
    extra_write_dollars: f64,
    secondary_dollars: f64,
}

impl Totals {
    /// Negative for a loss.
    pub fn saved_dollars(&self) -> f64 {
        self.twin_dollars - self.dollars
    }

    /// The saving before our own costs are taken off it.
    pub fn gross_dollars(&self) -> f64 {
        let own = self.summary_dollars + self.keep_warm_dollars + self.handoff_dollars;
        self.saved_dollars() + own + self.extra_write_dollars
    }

    /// The sums and the savings, with `null` for dollars that are not known.
    pub fn to_json(&self) -> Value {
        self.complete(json!(self))
    }

    fn complete(&self, mut row: Value) -> Value {
        row["saved_dollars"] = self.saved_dollars().into();
        row["gross_dollars"] = self.gross_dollars().into();
        if !self.is_priced() {
            let fields = row.as_object_mut().into_iter().flatten();
            fields
                .filter(|(name, _)| name.ends_with("dollars"))
                .for_each(|field| *field.1 = Value::Null);
        }
        row
    }

    /// Whether the dollar figures stand for any request at all.
    pub fn is_priced(&self) -> bool {
        self.unpriced_requests == 0 || self.dollars > 0.0 || self.twin_dollars > 0.0
    }
}

/// Does to the schema of [`Totals`] what [`Totals::to_json`] does to its JSON.
fn complete_schema(schema: &mut schemars::Schema) {
    let mut whole = schema.clone().to_value();
    for name in ["saved_dollars", "gross_dollars"] {
        whole["properties"][name] = Value::Null;
        whole["required"].as_array_mut().into_iter().for_each(|names| names.push(name.into()));
    }
    let fields = whole["properties"].as_object_mut().into_iter().flatten();
    for (_, field) in fields.filter(|(name, _)| name.ends_with("dollars")) {
        *field = json!({ "type": ["number", "null"] });
    }
    *schema = whole.try_into().expect("an object is a schema");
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
    /// A client's id.
    pub client: Option<String>,
}

impl Filter {
    /// For a table with the columns `day`, `session` and `repository`. It takes [`parameters`](Self::parameters).
    pub(super) const CONDITION: &str = "(?1 IS NULL OR day >= ?1)
        AND (?2 IS NULL OR instr(session, ?2) = 1) AND (?3 IS NULL OR repository = ?3)
        AND (?4 IS NULL OR session IN (SELECT session FROM sessions WHERE client = ?4))";

    pub(super) fn parameters(&self) -> impl Params {
        (self.since.map(|day| day.to_string()), &self.session, &self.repository, &self.client)
    }

    /// Where a period of so many days begins, if it ends with today.
    pub fn first_day(now: Timestamp, days: u16) -> Date {
        let today = TimeZone::system().to_datetime(now).date();
        today.saturating_sub(Span::new().days(days.saturating_sub(1)))
    }
}

/// Days and sessions come newest first, the other groups dearest first.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Report {
    pub total: Totals,
    pub by_day: Vec<Group>,
    pub by_session: Vec<Group>,
    pub by_repository: Vec<Group>,
    pub by_model: Vec<Group>,
    pub by_client: Vec<Group>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Group {
    /// The day, session id, repository, model or client's id. Empty if it was not known.
    pub key: String,
    /// A session's repository.
    pub repository: Option<String>,
    /// When its latest request began.
    #[schemars(with = "String")]
    pub last: Timestamp,
    #[serde(flatten)]
    pub totals: Totals,
}

impl Group {
    pub fn to_json(&self) -> Value {
        self.totals.complete(json!(self))
    }
}

/// One request of a session.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Point {
    #[schemars(with = "String")]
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

/// One pass over the rows, which is quicker than grouping them five times in SQL.
pub fn report(connection: &Connection, filter: &Filter) -> Result<Report, Error> {
    let mut statement = connection.prepare_cached(&format!(
        "SELECT {}, last, day, session, repository, model, coalesce(client, '')
         FROM totals LEFT JOIN (SELECT session, client FROM sessions) USING (session) WHERE {}",
        Totals::columns(str::to_owned),
        Filter::CONDITION,
    ))?;
    let last = statement.column_index("last")?;
    let mut rows = statement.query(filter.parameters())?;
    let mut total = Totals::default();
    let mut tables = <[HashMap<String, Group>; 5]>::default();
    while let Some(row) = rows.next()? {
        let (totals, latest) = (Totals::from_row(row)?, time(row.get(last)?));
        total += totals;
        let repository: String = row.get(last + 3)?;
        for (column, table) in (last + 1..).zip(&mut tables) {
            let group = table.entry(row.get(column)?).or_default();
            group.totals += totals;
            group.last = group.last.max(latest);
            if column == last + 2 && !repository.is_empty() {
                group.repository.get_or_insert_with(|| repository.clone());
            }
        }
    }
    let [mut by_day, mut by_session, mut by_repository, mut by_model, mut by_client] =
        tables.map(|table| {
            let mut groups = Vec::from_iter(table.into_iter().map(|(key, it)| Group { key, ..it }));
            groups.sort_unstable_by(|a, b| a.key.cmp(&b.key));
            groups
        });
    by_day.reverse();
    by_session.sort_by_key(|group| Reverse(group.last));
    for groups in [&mut by_repository, &mut by_model, &mut by_client] {
        groups.sort_by(|a, b| b.totals.dollars.total_cmp(&a.totals.dollars));
    }
    Ok(Report { total, by_day, by_session, by_repository, by_model, by_client })
}

pub fn labels(connection: &Connection) -> Result<Vec<Label>, Error> {
    let mut statement =
        connection.prepare_cached("SELECT session, repository, client, branch FROM sessions")?;
    let rows = statement.query_map([], |row| {
        let (session, repository): (String, Option<String>) = (row.get(0)?, row.get(1)?);
        let label = Label::new(&session, repository.map(Into::into));
        Ok(Label { client: row.get(2)?, branch: row.get(3)?, ..label })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// The latest `most` requests of a session that meet `condition`, oldest first. In that SQL, `?3`
/// is `agent`.
pub fn series(
    connection: &Connection,
    (session, agent): (&str, Option<&str>),
    condition: &str,
    most: u32,
) -> Result<Vec<Point>, Error> {
    let mut statement = connection.prepare_cached(&format!(
        "SELECT started, agent, model, kind, trigger, provider, context, twin_context, cache_read,
                dollars, twin_dollars, pause_seconds, twin_pause_seconds, miss
         FROM requests WHERE session = ?1 AND {condition}
         ORDER BY started DESC, rowid DESC LIMIT ?2",
    ))?;
    let rows = statement.query_and_then((session, most, agent), |row| {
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

fn from_text<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T, Error> {
    Ok(serde_json::from_value(row.get::<_, Option<String>>(column)?.into())?)
}

pub(super) fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}
