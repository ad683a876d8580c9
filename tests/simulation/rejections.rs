//! The requests that an upstream may reject, and how often. Any other rejection fails the seed.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use sim::{Chain, Kind, Record, Unknowns};

use crate::Tally;
use crate::promises::{Conversation, summary_in};

/// For each request of the client's: its own first try or a summary's, and one that was estimated
/// to fit.
const MAX_TOO_LONG: u32 = 2;
/// How long the gateway remembers what an upstream has shown.
const QUIRK_MEMORY: Duration = Duration::from_hours(6);

/// The primary's. A secondary has no excuse.
pub struct Rejections {
    unknowns: Unknowns,
    accounts: HashMap<Conversation, Account>,
}

#[derive(Default)]
struct Account {
    too_long: u32,
    /// The gateway cannot know which views a new fork's history went in.
    is_new_fork: bool,
    /// With a second terminal: the view that each history was last served in.
    views: Option<HashMap<Chain, View>>,
    /// Two terminals sent one request, and were served in different views. The gateway knows views
    /// by the request, so it takes the first terminal's next one for the second's.
    mixed_up: u32,
    /// By the part of the contract, the kind of request and the model.
    probes: HashMap<(&'static str, Kind, String), Probe>,
}

/// The summary, whether it was signed, and how many thinking blocks reached the model.
type View = (Option<String>, bool, usize);

/// Finding out one unknown part of the contract costs one rejection. It may cost another after
/// each occasion on which the finding is lost.
struct Probe {
    left: u32,
    last: SystemTime,
}

impl Rejections {
    pub fn new(unknowns: Unknowns) -> Self {
        Self { unknowns, accounts: HashMap::new() }
    }

    pub fn on_fork(&mut self, conversation: &Conversation) {
        self.account(conversation).is_new_fork = true;
    }

    pub fn on_second_terminal(&mut self, conversation: &Conversation) {
        self.account(conversation).views.get_or_insert_default();
    }

    pub fn on_client_request(&mut self, conversation: &Conversation) {
        self.account(conversation).too_long = 0;
    }

    /// A restart, a jump of the clock, or something that cut short the try after a rejection.
    pub fn on_findings_lost(&mut self) {
        let probes = self.accounts.values_mut().flat_map(|account| account.probes.values_mut());
        // One of the two is for a request that was already on its way.
        probes.for_each(|probe| probe.left = (probe.left + 1).min(2));
    }

    pub fn check(&mut self, conversation: &Conversation, record: &Record, tally: &mut Tally) {
        if record.fault.is_some() {
            return self.on_findings_lost();
        }
        let unknowns = self.unknowns;
        let account = self.account(conversation);
        // Without hints, a side question looks like a turn.
        let is_turn =
            || record.kind == Kind::Ordinary && !record.mentions("This is a side question");
        let Some(error) = &record.error else {
            account.is_new_fork = account.is_new_fork && !is_turn();
            if let Some(views) = &mut account.views
                && record.kind == Kind::Ordinary
            {
                let summary = summary_in(record).map(String::from);
                let view = (summary, record.holds_signed_block, record.thinking_kept);
                let earlier = views.insert(record.chain, view.clone());
                account.mixed_up += u32::from(earlier.is_some_and(|earlier| earlier != view));
            }
            return;
        };
        let says = |text| error.message.contains(text);
        let context = format!("{} {:?}: {error:?}", record.id, record.kind);
        if says("prompt is too long") {
            account.too_long += 1;
            assert!(account.too_long <= MAX_TOO_LONG, "too long again, {context}");
            return tally.add("rejected: too long");
        }
        if says("`thinking` block") && account.is_new_fork {
            // A side question leaves the fork as new as it was.
            account.is_new_fork = !is_turn();
            return tally.add("rejected: a new fork's thinking");
        }
        if says("`thinking` block") && account.mixed_up > 0 {
            account.mixed_up -= u32::from(is_turn());
            return tally.add("rejected: the other terminal's view");
        }
        let part = if says("`thinking` block") && !unknowns.late_swap {
            "rejected: a late swap"
        } else if says("safeguards") && !unknowns.safeguards_without_turn {
            "rejected: safeguards"
        } else if says("compaction") && !unknowns.oauth_compaction {
            "rejected: compaction on a login"
        } else {
            panic!("rejected with no excuse, {context}")
        };
        let key = (part, record.kind, record.model.clone());
        let probe = account.probes.entry(key).or_insert(Probe { left: 1, last: record.at });
        if record.at < probe.last + QUIRK_MEMORY {
            probe.left = probe.left.checked_sub(1).unwrap_or_else(|| panic!("again {context}"));
        }
        probe.last = record.at;
        tally.add(part);
    }

    fn account(&mut self, conversation: &Conversation) -> &mut Account {
        self.accounts.entry(conversation.clone()).or_default()
    }
}
