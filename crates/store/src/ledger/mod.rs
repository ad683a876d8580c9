//! The usage and cost of every request, beside what it would have been without the gateway.

mod conversation;
mod entry;
mod plan;
mod report;
#[cfg(test)]
mod tests;
mod usage;
mod write;

use std::collections::HashMap;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use config::Paths;
use config::models::Models;
use config::plan::{Plan, Weights};
use engine::cost::plan::Calibration;
use engine::label::Label;
use engine::usage::{Account, ClientFacts};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use rusqlite::Connection;

use crate::{Error, database};
pub use conversation::{ConversationReport, Costs};
pub use engine::cost::Kind;
pub use entry::{Entry, PlanEntry, Spending};
pub use plan::{AccountReport, Amount, PlanReport, PlanUse};
pub use report::{Filter, Group, Point, Report, Totals};
pub use usage::{Turn, UsageQuery};

/// `record`, `spent_today`, `plan_weights`, `calibration` and `error` never wait for the disk. Every
/// other method does, and sees all that was recorded before it.
pub struct Ledger {
    shared: Arc<Shared>,
    wake_writer: SyncSender<()>,
}

struct Shared {
    connection: Mutex<Connection>,
    queue: Mutex<Vec<Entry>>,
    spending: Mutex<HashMap<Date, Spending>>,
    /// A copy of the table.
    accounts: Mutex<plan::Accounts>,
    error: Mutex<Option<String>>,
    zone: TimeZone,
}

impl Ledger {
    /// Days are those of the computer's time zone.
    pub fn open(paths: &Paths) -> Result<Self, Error> {
        let connection = database::open(Some(&paths.ledger()), &MIGRATIONS)?;
        // A power cut may lose the last few rows, which is not worth a sync for each batch.
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        let shared = Arc::new(Shared {
            spending: Mutex::new(report::spending(&connection)?),
            accounts: Mutex::new(plan::accounts(&connection)?),
            connection: Mutex::new(connection),
            queue: Mutex::default(),
            error: Mutex::default(),
            zone: TimeZone::system(),
        });
        let (wake_writer, woken) = sync_channel(1);
        let weak = Arc::downgrade(&shared);
        std::thread::Builder::new().name("ledger".into()).spawn(move || {
            for () in woken {
                std::thread::sleep(BATCH_TIME);
                // A failure is kept for `error`, and its rows are tried again with the next batch.
                let _ = Weak::upgrade(&weak).map(|shared| shared.flush());
            }
        })?;
        Ok(Self { shared, wake_writer })
    }

    /// The requests of one conversation must be recorded in their order.
    pub fn record(&self, entry: Entry) {
        let day = self.shared.day(entry.ended());
        *self.shared.spending.lock().entry(day).or_default() += entry.spending();

        let mut queue = self.shared.queue.lock();
        if queue.len() < MAX_QUEUED_ENTRIES {
            queue.push(entry);
        }
        // A full channel means that the writer is already due to run.
        let _ = self.wake_writer.try_send(());
    }

    /// What counts against the daily caps.
    pub fn spent_today(&self, now: Timestamp) -> Spending {
        self.shared.spending.lock().get(&self.shared.day(now)).copied().unwrap_or_default()
    }

    /// The weights by which an account's plan counts tokens: its own fit, or else the settings'.
    pub fn plan_weights(&self, account: &str, settings: &Plan) -> Weights {
        let accounts = self.shared.accounts.lock();
        accounts
            .get(account)
            .map_or(settings.weights(), |known| known.calibration.weights(settings))
    }

    /// What an account's readings have shown.
    pub fn calibration(&self, account: &str) -> Calibration {
        self.shared
            .accounts
            .lock()
            .get(account)
            .map(|it| it.calibration.clone())
            .unwrap_or_default()
    }

    /// Why the last batch could not be written, if it could not.
    pub fn error(&self) -> Option<String> {
        self.shared.error.lock().clone()
    }

    pub fn flush(&self) -> Result<(), Error> {
        self.shared.flush()
    }

    pub fn report(&self, filter: &Filter) -> Result<Report, Error> {
        self.with_connection(|connection| report::report(connection, filter))
    }

    pub fn plan_report(&self, filter: &Filter, settings: &Plan) -> Result<PlanReport, Error> {
        self.with_connection(|connection| plan::report(connection, filter, settings))
    }

    /// Where the money or a plan's limit went. The report's labels have only the sessions' ids.
    pub fn usage(&self, query: &UsageQuery) -> Result<engine::usage::Report, Error> {
        self.with_connection(|connection| usage::report(connection, query, &self.shared.zone))
    }

    /// The notice for a recorded turn, if it had a dear cache miss.
    pub fn miss_notice(
        &self,
        turn: &Turn,
        models: &Models,
        client: &ClientFacts,
        plan: Option<&Account>,
    ) -> Result<Option<String>, Error> {
        self.with_connection(|connection| {
            usage::miss_notice(connection, turn, models, (client, plan))
        })
    }

    pub fn is_empty(&self) -> Result<bool, Error> {
        let sql = "SELECT NOT EXISTS (SELECT 1 FROM totals)";
        self.with_connection(|connection| Ok(connection.query_row(sql, [], |row| row.get(0))?))
    }

    /// The labels of its sessions, without names and titles.
    pub fn labels(&self) -> Result<Vec<Label>, Error> {
        self.with_connection(|connection| report::labels(connection))
    }

    /// A session's latest `most` requests, its subagents' and ours among them, oldest first.
    pub fn series(&self, session: &str, most: u32) -> Result<Vec<Point>, Error> {
        self.with_connection(|connection| {
            report::series(connection, (session, None), "?3 IS NULL", most)
        })
    }

    /// One of a session's conversations, with its latest `most` requests.
    pub fn conversation(
        &self,
        session: &str,
        agent: Option<&str>,
        most: u32,
    ) -> Result<ConversationReport, Error> {
        self.with_connection(|connection| conversation::report(connection, session, agent, most))
    }

    /// Deletes one session's rows, or all rows. What was spent today still counts against the caps.
    /// The readings of a plan's limits name no session, and go only with all rows.
    pub fn forget(&self, session: Option<&str>) -> Result<(), Error> {
        self.with_connection(|connection| {
            write::forget(connection, session)?;
            *self.shared.accounts.lock() = plan::accounts(connection)?;
            Ok(())
        })
    }

    fn with_connection<T>(
        &self,
        job: impl FnOnce(&mut Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        // On a full disk, what is stored can still be read and deleted.
        let _ = self.flush();
        job(&mut self.shared.connection.lock())
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        let _ = self.flush();
    }
}

impl Shared {
    fn flush(&self) -> Result<(), Error> {
        // Taking the queue under this lock keeps batches in order.
        let mut connection = self.connection.lock();
        let mut batch = std::mem::take(&mut *self.queue.lock());
        if batch.is_empty() {
            return Ok(());
        }
        let mut accounts = self.accounts.lock().clone();
        let written = write::batch(&mut connection, &batch, &mut accounts, |time| self.day(time));
        *self.error.lock() = written.as_ref().err().map(Error::to_string);
        if written.is_err() {
            let mut queue = self.queue.lock();
            batch.append(&mut queue);
            *queue = batch;
        } else {
            *self.accounts.lock() = accounts;
        }
        written
    }

    fn day(&self, time: Timestamp) -> Date {
        self.zone.to_datetime(time).date()
    }
}

const MIGRATIONS: [&str; 2] = [include_str!("001.sql"), include_str!("002.sql")];
const BATCH_TIME: Duration = Duration::from_millis(200);
/// While the disk is full, rows past this many are lost, and traffic goes on.
const MAX_QUEUED_ENTRIES: usize = 20_000;
