//! Use of a subscription's limits: recording the readings, and reporting shares of each limit.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::AddAssign;

use config::plan::{Plan, Weights};
use config::units::Percent;
use engine::cost::BaselineUsage;
use engine::cost::plan::{Calibration, Fit, Level, Load, MAX_SAMPLE_AGE, Reading, Sample};
use jiff::Timestamp;
use jiff::civil::Date;
use rusqlite::{Connection, Row, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::report::time;
use super::{Entry, Filter, PlanEntry};
use crate::Error;

/// What requests took of their plans, and what they would have taken without the gateway.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PlanReport {
    /// The most recently used first.
    pub accounts: Vec<AccountReport>,
    #[serde(skip)]
    pub by_session: HashMap<String, PlanUse>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct AccountReport {
    pub account: String,
    /// Its latest reading, which includes use on other devices, and when that was taken.
    pub reading: Reading,
    #[schemars(with = "String")]
    pub seen: Timestamp,
    /// The weights in use, and whether they are those of `fit` and not the settings'.
    pub weights: Weights,
    pub fitted: bool,
    pub fit: Option<Fit>,
    pub about_weights: String,
    pub total: PlanUse,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct PlanUse {
    /// In dollars of input tokens, by the plan's weights.
    pub weighted: Amount,
    /// In shares of one period's allowance. `None` until the readings have risen enough to tell.
    pub five_hour: Option<Amount>,
    pub weekly: Option<Amount>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Amount {
    pub used: f64,
    /// Negative for a loss.
    pub saved: f64,
}

/// What is stored of an account.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Account {
    pub calibration: Calibration,
    reading: Reading,
    seen: Timestamp,
    /// A reading has moved by a whole percent since `calibration` was made.
    #[serde(skip)]
    is_stale: bool,
}

impl Account {
    /// The end of the five-hour period of the latest reading.
    pub fn reset(&self) -> Option<Timestamp> {
        self.reading.five_hour?.resets
    }
}

pub(super) type Accounts = HashMap<String, Account>;

/// Records one request, and notes its reading in `accounts`.
pub(super) fn insert(
    connection: &Connection,
    accounts: &mut Accounts,
    (entry, plan): (&Entry, &PlanEntry),
    baseline: &BaselineUsage,
    day: Date,
) -> Result<(), Error> {
    let account = accounts.entry(plan.account.clone()).or_default();
    account.calibration.assumes_api_rates = plan.assumes_api_rates;
    if entry.started >= account.seen && plan.reading != Reading::default() {
        let percent =
            |reading: Reading| reading.five_hour.map(|level| (level.used * 100.0).round());
        account.is_stale |= percent(plan.reading) != percent(account.reading);
        (account.reading, account.seen) = (plan.reading, entry.started);
    }
    let load = entry.prices.map(|prices| Load::of(entry.usage, &prices));
    let Reading { five_hour, weekly } = plan.reading;
    let resets = |level: Option<Level>| Some(level?.resets?.as_millisecond());
    connection.prepare_cached("INSERT INTO readings VALUES (?,?,?,?,?,?,?,?,?,?,?)")?.execute(
        params![
            plan.account,
            entry.started.as_millisecond(),
            entry.ended().as_millisecond(),
            load.map(|load| load.input),
            load.map(|load| load.cache_read),
            load.map(|load| load.cache_write),
            load.map(|load| load.output),
            five_hour.map(|level| level.used),
            resets(five_hour),
            weekly.map(|level| level.used),
            resets(weekly),
        ],
    )?;

    let Some((load, prices)) = load.zip(entry.prices) else { return Ok(()) };
    let alone = Load::of(baseline.usage, &prices)
        + Load::of(baseline.compaction.unwrap_or_default(), &prices);
    let sql = "INSERT INTO plan_totals VALUES (?1,?2,?3,?4,?5,?6,?7,?8,?9,?10,?11,?12)
        ON CONFLICT DO UPDATE SET input = input + ?5, cache_read = cache_read + ?6,
            cache_write = cache_write + ?7, output = output + ?8, twin_input = twin_input + ?9,
            twin_cache_read = twin_cache_read + ?10, twin_cache_write = twin_cache_write + ?11,
            twin_output = twin_output + ?12";
    connection.prepare_cached(sql)?.execute(params![
        entry.session,
        day.to_string(),
        entry.repository.as_deref().unwrap_or(""),
        plan.account,
        load.input,
        load.cache_read,
        load.cache_write,
        load.output,
        alone.input,
        alone.cache_read,
        alone.cache_write,
        alone.output,
    ])?;
    Ok(())
}

/// Stores an account after a batch, with a new calibration if its reading has moved.
pub(super) fn save(
    connection: &Connection,
    name: &str,
    account: &mut Account,
) -> Result<(), Error> {
    if std::mem::take(&mut account.is_stale) {
        let assumes_api_rates = account.calibration.assumes_api_rates;
        account.calibration =
            Calibration::of(&samples(connection, name, Timestamp::MIN)?, assumes_api_rates);
    }
    connection
        .prepare_cached("INSERT OR REPLACE INTO accounts VALUES (?, ?)")?
        .execute((name, serde_json::to_string(account)?))?;
    Ok(())
}

/// Deletes the readings that are too old to count at `now`.
pub(super) fn prune(connection: &Connection, now: Timestamp) -> Result<(), Error> {
    let oldest = now.checked_sub(MAX_SAMPLE_AGE).unwrap_or(Timestamp::MIN).as_millisecond();
    connection.prepare_cached("DELETE FROM readings WHERE started < ?")?.execute([oldest])?;
    Ok(())
}

pub(super) fn accounts(connection: &Connection) -> Result<Accounts, Error> {
    let mut statement = connection.prepare_cached("SELECT account, state FROM accounts")?;
    let rows = statement.query_map([], |row| {
        // A state that cannot be read is made anew from the readings.
        Ok((row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?).unwrap_or_default()))
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

pub(super) fn report(
    connection: &Connection,
    filter: &Filter,
    settings: &Plan,
) -> Result<PlanReport, Error> {
    let accounts = accounts(connection)?;
    let mut statement = connection
        .prepare_cached(&format!("SELECT * FROM plan_totals WHERE {}", Filter::CONDITION))?;
    let mut rows = statement.query(filter.parameters())?;
    let (mut by_account, mut by_session) = (HashMap::new(), HashMap::new());
    while let Some(row) = rows.next()? {
        let name: String = row.get(3)?;
        let (Some(account), Some(real), Some(alone)) =
            (accounts.get(&name), load(row, 4)?, load(row, 8)?)
        else {
            continue;
        };
        let used = PlanUse::of(real, alone, &account.calibration, settings);
        for (sums, key) in [(&mut by_account, name), (&mut by_session, row.get(0)?)] {
            sums.entry(key).and_modify(|sum| *sum += used).or_insert(used);
        }
    }
    let describe = |(name, account): (String, Account)| {
        Some(AccountReport {
            total: by_account.remove(&name)?,
            account: name,
            reading: account.reading,
            seen: account.seen,
            weights: account.calibration.weights(settings),
            fitted: account.calibration.fit_in_use(settings).is_some(),
            fit: account.calibration.fit,
            about_weights: describe_weights(&account.calibration, settings),
        })
    };
    let mut accounts: Vec<_> = accounts.into_iter().filter_map(describe).collect();
    accounts.sort_by_key(|account| Reverse(account.seen));
    Ok(PlanReport { accounts, by_session })
}

/// Sentences that say which weights are in use, and why.
fn describe_weights(calibration: &Calibration, settings: &Plan) -> String {
    let measured = calibration.fit.map(|Fit { cache_read: read, output, periods }| {
        format!(
            "over {periods} five-hour periods, a cache read counts {:.3} of an input token \
             ({:.3} to {:.3}), and output {:.1} ({:.1} to {:.1})",
            read.value, read.low, read.high, output.value, output.low, output.high
        )
    });
    let settings = &if calibration.assumes_api_rates { settings.at_api_rates() } else { *settings };
    let source = if calibration.assumes_api_rates {
        "This plan's weights are not published, so those of the API's rates"
    } else if settings.weights() == Plan::default().weights() {
        "The default weights, a third party's fit,"
    } else {
        "The weights of your settings"
    };
    let Plan { cache_read, output, .. } = settings;
    let assumed = match calibration.assumes_api_rates {
        true => format!("{source} are in use, which differ from model to model."),
        false => format!(
            "{source} are in use: a cache read counts {cache_read} of an input token, and output \
             {output}."
        ),
    };
    match measured {
        Some(measured) if calibration.fit_in_use(settings).is_some() => {
            format!("The weights are fitted to this account's readings: {measured}.")
        }
        Some(measured) if !settings.fit => format!("{assumed} The fit is turned off: {measured}."),
        Some(measured) => format!("{assumed} The account's own fit is too loose: {measured}."),
        None => format!("{assumed} The readings are too few to fit the account's own."),
    }
}

impl PlanUse {
    /// Such as `5h: used 3.1%, saved 0.80% · week: used 0.45%, saved 0.12%`, once that is known.
    pub fn shares(&self) -> Option<String> {
        let share = |name: &str, Amount { used, saved }| {
            let verb = if saved < 0.0 { "lost" } else { "saved" };
            format!("{name}: used {}, {verb} {}", Percent(used), Percent(saved.abs()))
        };
        let weekly = self.weekly.map(|amount| format!(" · {}", share("week", amount)));
        Some(share("5h", self.five_hour?) + &weekly.unwrap_or_default())
    }

    fn of(real: Load, alone: Load, calibration: &Calibration, settings: &Plan) -> Self {
        let weights = calibration.weights(settings);
        let [used, saved] = [real, alone - real].map(|load| calibration.shares(load, settings));
        let amount =
            |used: Option<f64>, saved: Option<f64>| Some(Amount { used: used?, saved: saved? });
        Self {
            weighted: Amount {
                used: real.weighted(weights),
                saved: (alone - real).weighted(weights),
            },
            five_hour: amount(used.five_hour, saved.five_hour),
            weekly: amount(used.weekly, saved.weekly),
        }
    }
}

impl AddAssign for PlanUse {
    fn add_assign(&mut self, other: Self) {
        let sum = |a: Amount, b: Amount| Amount { used: a.used + b.used, saved: a.saved + b.saved };
        self.weighted = sum(self.weighted, other.weighted);
        self.five_hour = self.five_hour.zip(other.five_hour).map(|(a, b)| sum(a, b));
        self.weekly = self.weekly.zip(other.weekly).map(|(a, b)| sum(a, b));
    }
}

pub(super) fn samples(
    connection: &Connection,
    account: &str,
    since: Timestamp,
) -> Result<Vec<Sample>, Error> {
    let mut statement = connection.prepare_cached(
        "SELECT * FROM readings WHERE account = ? AND started >= ? ORDER BY started",
    )?;
    let level = |row: &Row, column: usize| -> rusqlite::Result<_> {
        let (used, resets): (Option<f64>, Option<i64>) = (row.get(column)?, row.get(column + 1)?);
        Ok(used.map(|used| Level { used, resets: resets.map(time) }))
    };
    let rows = statement.query_map((account, since.as_millisecond()), |row| {
        Ok(Sample {
            started: time(row.get(1)?),
            ended: time(row.get(2)?),
            load: load(row, 3)?,
            reading: Reading { five_hour: level(row, 7)?, weekly: level(row, 9)? },
        })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// The four columns from `first` on.
fn load(row: &Row, first: usize) -> rusqlite::Result<Option<Load>> {
    let Some(input) = row.get(first)? else { return Ok(None) };
    Ok(Some(Load {
        input,
        cache_read: row.get(first + 1)?,
        cache_write: row.get(first + 2)?,
        output: row.get(first + 3)?,
    }))
}
