//! Telling the user of a cache miss that cost much, and of its cause.

use std::sync::Arc;

use control::EventKind;
use engine::usage::{self, Account, Pricing, Request};
use store::ledger::{Entry, Kind, Turn};

use super::{Conversation, Core, events};

/// A turn whose uncached tokens cost much. Only the ledger can tell whether they were a miss.
pub struct Suspect {
    turn: Turn,
    client: String,
    plan: Option<Account>,
}

impl Suspect {
    /// `None` unless the entry is of a turn whose uncached tokens cost much. This call does not wait.
    pub fn of(core: &Core, entry: &Entry) -> Option<Self> {
        let paid = entry.prices.filter(|_| entry.kind == Kind::Turn)?;
        let plan = entry.plan.as_ref().map(|plan| Account {
            calibration: core.storage.costs.calibration(&plan.account),
            settings: core.settings.get().plan,
            ..Account::default()
        });
        let pricing = Some(Pricing { paid, at_standard_speed: None });
        let request = Request { usage: entry.usage, pricing, ..Request::default() };
        usage::is_dear(&request, plan.as_ref()).then(|| {
            let Entry { session, agent, started, client, .. } = entry.clone();
            Self { turn: Turn { session, agent, started }, client, plan }
        })
    }

    /// Announces the miss, if there was one. The ledger knows the turn before, even after a restart.
    pub fn announce_miss(self, core: &Arc<Core>, conversation: &Arc<Conversation>) {
        let (shared, conversation) = (core.clone(), conversation.clone());
        core.background.spawn(async move {
            let core = shared.clone();
            if let Some(text) = host::blocking(move || self.notice(&core)).await {
                events::announce(&shared, &conversation, EventKind::note(text));
            }
        });
    }

    /// A ledger that cannot be read gives no notice. Its fault is reported among the problems.
    fn notice(&self, core: &Core) -> Option<String> {
        let client = core.clients.find(Some(&self.client)).usage_facts();
        let (ledger, settings) = (core.storage.costs.ledger().ok()?, core.settings.get());
        ledger.miss_notice(&self.turn, &settings.models, client, self.plan.as_ref()).ok()?
    }
}
