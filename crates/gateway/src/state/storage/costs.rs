//! The ledger of requests, and the day's spending that counts against the caps.

use std::sync::Arc;

use config::Paths;
use config::plan::{Plan, Weights};
use engine::cost::plan::Calibration;
use jiff::Timestamp;
use parking_lot::Mutex;
use store::ledger::{Entry, Filter, Ledger, Spending};
use store::{Fault, Reopening};

use super::choices::UserChoices;

pub struct Costs {
    ledger: Reopening<Ledger>,
    choices: Arc<UserChoices>,
    /// The entries that wait for the ledger to open, or for the forgotten sessions to be known.
    /// Every entry reaches the ledger under this lock.
    unrecorded: Mutex<Vec<Entry>>,
}

impl Costs {
    pub(super) fn open(paths: &Paths, choices: Arc<UserChoices>) -> Self {
        let paths = paths.clone();
        let ledger = Reopening::new(paths.ledger(), move || Ledger::open(&paths));
        let costs = Self { ledger, choices, unrecorded: Mutex::default() };
        _ = costs.sync();
        costs
    }

    /// Enters a request in the ledger. The request of a forgotten session leaves only its share of
    /// the day's spending. This call does not wait.
    pub fn record(&self, entry: Entry) {
        let mut unrecorded = self.unrecorded.lock();
        // Once the list is full, only an entry that counts against a cap is kept.
        if unrecorded.len() < MAX_UNRECORDED_ENTRIES || entry.spending() != Spending::default() {
            unrecorded.push(entry);
        }
        self.hand_over(&mut unrecorded);
    }

    /// The spending that counts against the daily caps. It is `None` while it is unknown or a
    /// restart would lose some of it, and every cap then counts as reached. This call does not wait.
    pub fn spent_today(&self, now: Timestamp) -> Option<Spending> {
        let ledger = self.ledger.opened()?;
        let is_complete = self.unrecorded.lock().is_empty() && ledger.error().is_none();
        is_complete.then(|| ledger.spent_today(now))
    }

    /// The weights by which an account's plan counts tokens. This call does not wait.
    pub fn plan_weights(&self, account: &str, settings: &Plan) -> Weights {
        let ledger = self.ledger.opened();
        ledger.map_or(settings.weights(), |ledger| ledger.plan_weights(account, settings))
    }

    /// What an account's readings have shown. This call does not wait.
    pub fn calibration(&self, account: &str) -> Calibration {
        self.ledger.opened().map(|ledger| ledger.calibration(account)).unwrap_or_default()
    }

    /// The ledger, to read reports from.
    pub fn ledger(&self) -> Result<Arc<Ledger>, Fault> {
        self.ledger.get()
    }

    /// Opens the ledger if need be, and writes the entries that wait for it.
    pub(super) fn sync(&self) -> Result<(), Fault> {
        self.ledger.retry(|ledger| {
            self.hand_over(&mut self.unrecorded.lock());
            ledger.flush()
        })
    }

    pub(super) fn sessions(&self) -> Result<Vec<String>, Fault> {
        let report = self.ledger.run(|ledger| ledger.report(&Filter::default()))?;
        Ok(report.by_session.into_iter().map(|group| group.key).collect())
    }

    /// Deletes the entries of one session, or of all. Mark the session as forgotten first: each of
    /// its entries is then either in the ledger already, or will be anonymised on its way there.
    pub(super) fn forget(&self, session: Option<&str>) -> Result<(), Fault> {
        let is_meant = |entry: &&mut Entry| session.is_none_or(|session| entry.session == session);
        self.unrecorded.lock().iter_mut().filter(is_meant).for_each(Entry::anonymise);
        self.ledger.run(|ledger| ledger.forget(session))
    }

    /// The warning for the user while the ledger fails.
    pub(super) fn problem(&self) -> Option<String> {
        let error = match self.ledger.opened() {
            Some(ledger) => ledger.error()?,
            None => self.ledger.fault()?.to_string(),
        };
        Some(format!("costs are not being recorded, so nothing with a daily cap runs: {error}"))
    }

    fn hand_over(&self, entries: &mut Vec<Entry>) {
        let (Some(ledger), true) = (self.ledger.opened(), self.choices.is_loaded()) else { return };
        for mut entry in entries.drain(..) {
            if self.choices.is_forgotten(&entry.session) {
                entry.anonymise();
            }
            ledger.record(entry);
        }
    }
}

const MAX_UNRECORDED_ENTRIES: usize = 20_000;
