//! The requests that an upstream may reject, and how often. Any other rejection fails the seed.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use sim::{Chain, Kind, OpenAiUnknowns, Record, Unknowns};

use crate::Tally;
use crate::promises::{Conversation, is_foreign, is_too_long, summary_in};

/// For each request of the client's: its own first try or a summary's, and one that was estimated
/// to fit.
const MAX_TOO_LONG: u32 = 2;
/// With the reasoning, and without it.
const MAX_FOREIGN: u32 = 2;
/// After so many in a row, the gateway's own requests stop.
const MAX_REFUSALS: u32 = 3;
/// How long the gateway remembers what an upstream has shown.
const QUIRK_MEMORY: Duration = Duration::from_hours(6);

/// The primary's. A secondary has no excuse.
pub struct Rejections {
    unknowns: Unknowns,
    pub openai: OpenAiUnknowns,
    accounts: HashMap<Conversation, Account>,
}

#[derive(Default)]
struct Account {
    too_long: u32,
    /// Tries of the client's last request that held another account's ciphertext.
    foreign: u32,
    /// The gateway cannot know which views a new fork's history went in.
    is_new_fork: bool,
    /// With a second terminal: the view that each history was last served in.
    views: Option<HashMap<Chain, View>>,
    /// Two terminals sent one request, and were served in different views. The gateway knows views
    /// by the request, so it takes the first terminal's next one for the second's.
    mixed_up: u32,
    /// By the part of the contract, the kind of request, the model, and whether it had `safeguards`.
    probes: HashMap<(&'static str, Kind, String, bool), Probe>,
}

/// The summary, whether it was signed, and how many thinking blocks reached the model.
type View = (Option<String>, bool, usize);

/// Finding out one unknown part of the contract costs one rejection, or a few. It may cost as many after
/// each occasion on which the finding is lost.
struct Probe {
    cost: u32,
    left: u32,
    last: SystemTime,
}

impl Rejections {
    pub fn new(unknowns: Unknowns, openai: OpenAiUnknowns) -> Self {
        Self { unknowns, openai, accounts: HashMap::new() }
    }

    pub fn on_fork(&mut self, conversation: &Conversation) {
        self.account(conversation).is_new_fork = true;
    }

    pub fn on_second_terminal(&mut self, conversation: &Conversation) {
        self.account(conversation).views.get_or_insert_default();
    }

    pub fn on_client_request(&mut self, conversation: &Conversation) {
        let account = self.account(conversation);
        (account.too_long, account.foreign) = (0, 0);
    }

    /// A restart, a jump of the clock, or something that cut short the try after a rejection.
    pub fn on_findings_lost(&mut self) {
        let probes = self.accounts.values_mut().flat_map(|account| account.probes.values_mut());
        // One more is for a request that was already on its way.
        probes.for_each(|probe| probe.left = probe.cost + probe.left.min(1));
    }

    pub fn check(&mut self, conversation: &Conversation, record: &Record, tally: &mut Tally) {
        if record.fault.is_some() {
            return self.on_findings_lost();
        }
        let (unknowns, openai) = (self.unknowns, self.openai);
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
        if is_too_long(error) {
            account.too_long += 1;
            assert!(account.too_long <= MAX_TOO_LONG, "too long again, {context}");
            return tally.add("rejected: too long");
        }
        if is_foreign(record) && !(openai.foreign_reasoning_dropped && openai.items_cross_accounts)
        {
            account.foreign += 1;
            assert!(account.foreign <= MAX_FOREIGN, "foreign again, {context}");
            return tally.add("rejected: another account's ciphertext");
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
        } else if error.status == 403 && !openai.own_requests {
            "rejected: a request of our own"
        } else {
            panic!("rejected with no excuse, {context}")
        };
        // An error that names compaction may be about that field beside it, so both are tried.
        let key = (part, record.kind, record.model.clone(), record.mentions("safeguards"));
        let cost = if error.status == 403 { MAX_REFUSALS } else { 1 };
        let probe =
            account.probes.entry(key).or_insert(Probe { cost, left: cost, last: record.at });
        if record.at < probe.last + QUIRK_MEMORY {
            probe.left = probe.left.checked_sub(1).unwrap_or_else(|| panic!("again {context}"));
        } else {
            probe.left = probe.left.max(cost - 1);
        }
        probe.last = record.at;
        tally.add(part);
    }

    fn account(&mut self, conversation: &Conversation) -> &mut Account {
        self.accounts.entry(conversation.clone()).or_default()
    }
}
