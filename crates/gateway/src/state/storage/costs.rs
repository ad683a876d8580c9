//! The ledger, and what counts against the daily caps.

use std::sync::Arc;

use config::Paths;
use config::plan::{Plan, Weights};
use jiff::Timestamp;
use parking_lot::Mutex;
use store::ledger::{Entry, Ledger, Spending};
use store::{Fault, Reopening};

use super::Storage;

pub struct Costs {
    pub(super) ledger: Reopening<Ledger>,
    /// Entries that wait for the ledger to open, or for it to be known what was forgotten.
    unrecorded: Mutex<Vec<Entry>>,
}

impl Storage {
    /// Enters a request in the ledger. A forgotten session's leaves only its share of the day's
    /// spending. It does not wait.
    pub fn record_cost(&self, entry: Entry) {
        let mut unrecorded = self.costs.unrecorded.lock();
        // Once the list is full, only what counts against a cap is kept, and the caps are closed.
        if unrecorded.len() < MAX_UNRECORDED_ENTRIES || entry.spending() != Spending::default() {
            unrecorded.push(entry);
        }
        self.hand_over(&mut unrecorded);
    }

    /// What counts against the daily caps. `None` while that is unknown, or a restart would lose
    /// some of it: every cap then counts as reached. It does not wait.
    pub fn spent_today(&self, now: Timestamp) -> Option<Spending> {
        let ledger = self.costs.ledger.opened()?;
        let is_complete = self.costs.unrecorded.lock().is_empty() && ledger.error().is_none();
        is_complete.then(|| ledger.spent_today(now))
    }

    /// The weights by which an account's plan counts tokens. It does not wait.
    pub fn plan_weights(&self, account: &str, settings: &Plan) -> Weights {
        let ledger = self.costs.ledger.opened();
        ledger.map_or(settings.weights(), |ledger| ledger.plan_weights(account, settings))
    }

    /// For reports.
    pub fn ledger(&self) -> Result<Arc<Ledger>, Fault> {
        self.costs.ledger.get()
    }

    /// Opens the ledger if need be, and writes all that waits for it.
    pub(super) fn sync_ledger(&self) -> Result<(), Fault> {
        self.costs.ledger.retry(|ledger| {
            self.hand_over(&mut self.costs.unrecorded.lock());
            ledger.flush()
        })
    }

    pub(super) fn drop_unrecorded(&self, is_meant: impl Fn(&str) -> bool) {
        let mut unrecorded = self.costs.unrecorded.lock();
        unrecorded.iter_mut().filter(|entry| is_meant(&entry.session)).for_each(Entry::anonymise);
    }

    fn hand_over(&self, entries: &mut Vec<Entry>) {
        // Held to the end, so that `forget` finds in the ledger every entry that saw no mark.
        let known = self.choices.known.read();
        let (Some(ledger), true) = (self.costs.ledger.opened(), known.complete) else { return };
        for mut entry in entries.drain(..) {
            if known.is_forgotten(&entry.session) {
                entry.anonymise();
            } else if let Some(parent) = known.writers.get(&entry.session) {
                entry.agent = Some(std::mem::replace(&mut entry.session, parent.clone()));
            }
            ledger.record(entry);
        }
    }
}

impl Costs {
    pub fn new(paths: &Paths) -> Self {
        let paths = paths.clone();
        let ledger = Reopening::new(paths.ledger(), move || Ledger::open(&paths));
        Self { ledger, unrecorded: Mutex::default() }
    }

    pub fn error(&self) -> Option<String> {
        match self.ledger.opened() {
            Some(ledger) => ledger.error(),
            None => self.ledger.fault().map(|fault| fault.to_string()),
        }
    }
}

const MAX_UNRECORDED_ENTRIES: usize = 20_000;
