//! The requests that an upstream may reject, and how often. Any other rejection fails the seed.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use sim::{Chain, Kind, OpenAiUnknowns, Personality, Record, Unknowns};

use crate::Tally;
use crate::promises::{Conversation, is_foreign, summary_in};
use crate::trace::describe;

/// For each request of the client's: its own first try or a summary's, and one that was estimated
/// to fit.
const MAX_TOO_LONG: u32 = 2;
/// An error that names no cause is also drawn by three plainer views, and by the try after the probe.
const MAX_UNEXPLAINED: u32 = MAX_TOO_LONG + 4;
/// An error in a stream has no status. A summary that draws one is tried with alternating roles, and
/// without its images, before it counts as refused.
const MAX_RETRIES_WITHOUT_STATUS: u32 = 2;
/// With the reasoning, and without it.
const MAX_FOREIGN: u32 = 2;
/// After so many in a row, the gateway's own requests stop.
const MAX_REFUSALS: u32 = 3;
/// An error does not say which field it is about, so a request is tried without each of these.
const DROPPED_FIELDS: [&str; 2] = ["safeguards", "compaction"];
/// How long the gateway remembers what an upstream has shown.
const QUIRK_MEMORY: Duration = Duration::from_hours(6);

/// The primary's. A secondary has no excuse.
pub struct Rejections {
    personality: Personality,
    unknowns: Unknowns,
    pub openai: OpenAiUnknowns,
    accounts: HashMap<Conversation, Account>,
}

#[derive(Default)]
struct Account {
    too_long: u32,
    /// The retry after a rejection may have been on its way when the gateway lost its findings.
    has_lost_retry: bool,
    /// Tries of the client's last request that held another account's ciphertext.
    foreign: u32,
    /// How often a summary of each history was refused by an event, and not by a status.
    refused_in_stream: HashMap<Chain, u32>,
    /// The gateway cannot know which views a new fork's history went in.
    is_new_fork: bool,
    /// With a second terminal: the view that each history was last served in.
    views: Option<HashMap<Chain, View>>,
    /// Two terminals sent one request, and were served in different views. The gateway knows views
    /// by the request, so it takes the first terminal's next one for the second's.
    mixed_up: u32,
    /// Each may have a summary under way before another's has found anything out.
    other_terminals: u32,
    /// The client has rewound or rewritten its history, or has a second terminal. Each branch can have
    /// a summary of its own.
    has_branches: bool,
    /// By the part of the contract, the kind of request, the model, and which of [`DROPPED_FIELDS`] it had.
    probes: HashMap<(&'static str, Kind, String, [bool; 2]), Probe>,
}

/// The summary, whether it was signed, and how many thinking blocks reached the model.
type View = (Option<String>, bool, usize);

/// Finding out one unknown part of the contract costs one rejection, or a few. It may cost as many after
/// each occasion on which the finding is lost.
struct Probe {
    cost: u32,
    left: u32,
    last: SystemTime,
    /// The try that follows the last rejection has yet to be served, so nothing is found out yet.
    is_open: bool,
    /// That try has reached the upstream, which may still be holding its reply.
    is_accepted: bool,
    /// The history of the last request that was rejected.
    chain: Chain,
    /// The summaries of other terminals that were rejected too, since the finding was last lost.
    concurrent: u32,
}

impl Rejections {
    pub fn new(personality: Personality, unknowns: Unknowns, openai: OpenAiUnknowns) -> Self {
        Self { personality, unknowns, openai, accounts: HashMap::new() }
    }

    pub fn on_fork(&mut self, conversation: &Conversation) {
        self.account(conversation).is_new_fork = true;
    }

    pub fn on_second_terminal(&mut self, conversation: &Conversation) {
        let account = self.account(conversation);
        account.views.get_or_insert_default();
        account.other_terminals += 1;
        account.has_branches = true;
    }

    pub fn on_new_branch(&mut self, conversation: &Conversation) {
        self.account(conversation).has_branches = true;
    }

    /// `compact` has the gateway try again on that account, however often it was refused.
    pub fn on_compact(&mut self) {
        let probes = self.accounts.values_mut().flat_map(|account| account.probes.values_mut());
        probes.filter(|it| it.cost == MAX_REFUSALS).for_each(Probe::start_again);
    }

    pub fn on_client_request(&mut self, conversation: &Conversation) {
        let account = self.account(conversation);
        (account.too_long, account.foreign) = (0, 0);
    }

    /// A restart, or a jump of the clock.
    pub fn on_findings_lost(&mut self) {
        for account in self.accounts.values_mut() {
            account.has_lost_retry = account.probes.values().any(|probe| probe.is_open);
            account.probes.values_mut().for_each(Probe::start_again);
        }
    }

    /// No summary is held any more, so the gateway has seen each reply.
    pub fn on_release(&mut self) {
        let probes = self.accounts.values_mut().flat_map(|account| account.probes.values_mut());
        probes.for_each(|probe| probe.is_open &= !probe.is_accepted);
    }

    /// The client has gone before the try that followed a rejection.
    pub fn on_hang_up(&mut self, conversation: &Conversation) {
        self.account(conversation).repeat_open_probes(|_| true);
    }

    /// A command may cancel a summary that was finding something out, or order one that is refused.
    pub fn on_command(&mut self, conversation: &Conversation) {
        self.account(conversation).repeat_open_probes(Kind::is_summary);
    }

    pub fn check(&mut self, conversation: &Conversation, record: &Record, tally: &mut Tally) {
        let Self { personality, unknowns, openai, .. } = *self;
        let account = self.account(conversation);
        let is_alike =
            |kind: Kind| kind == record.kind || (kind.is_summary() && record.kind.is_summary());
        // The gateway has taken a view once the reply has begun, even if it then breaks off.
        if let Some(views) = &mut account.views
            && record.kind == Kind::Ordinary
            && record.error.is_none()
        {
            let summary = summary_in(record).map(String::from);
            let view = (summary, record.holds_signed_block, record.thinking_kept);
            let earlier = views.insert(record.chain, view.clone());
            account.mixed_up += u32::from(earlier.is_some_and(|earlier| earlier != view));
        }
        if record.fault.is_some() {
            // The try that would have shown what the account takes has met the fault instead.
            account.foreign = account.foreign.saturating_sub(1);
            return account.repeat_open_probes(is_alike);
        }
        if record.is_ignored {
            return account.charge("ignored", record, tally);
        }
        // Without hints, a side question looks like a turn.
        let is_turn =
            || record.kind == Kind::Ordinary && !record.mentions("This is a side question");
        let Some(error) = &record.error else {
            let served = account.probes.iter_mut().filter(|((_, kind, ..), _)| is_alike(*kind));
            for (_, probe) in served {
                probe.is_accepted = true;
                probe.is_open &= record.kind.is_summary();
            }
            account.is_new_fork = account.is_new_fork && !is_turn();
            return;
        };
        let says = |text| error.message.contains(text);
        let context = format!("{} {:?}: {error:?}", record.id, record.kind);
        if record.is_too_long {
            account.too_long += 1;
            let most = personality.unlisted_too_long.map_or(MAX_TOO_LONG, |_| MAX_UNEXPLAINED);
            assert!(account.too_long <= most, "too long again, {context}");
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
        if error.status == 403 && personality.errors_in_stream && record.kind.is_summary() {
            let tries = account.refused_in_stream.entry(record.chain).or_default();
            *tries += 1;
            if (1..=MAX_RETRIES_WITHOUT_STATUS).contains(&(*tries - 1)) {
                return tally.add("rejected: another form of a refused summary");
            }
        }
        let part = if says("`thinking` block") && !unknowns.late_swap {
            "rejected: a late swap"
        } else if says("safeguards") && !unknowns.safeguards_without_turn {
            "rejected: safeguards"
        } else if says("compaction") && !unknowns.oauth_compaction {
            "rejected: compaction on a login"
        } else if error.status == 403 && !openai.own_requests {
            "rejected: a request of our own"
        } else if says("must alternate") && record.kind != Kind::Ordinary {
            "rejected: roles that do not alternate"
        } else {
            panic!("rejected with no excuse, {context}")
        };
        account.charge(part, record, tally);
    }

    fn account(&mut self, conversation: &Conversation) -> &mut Account {
        self.accounts.entry(conversation.clone()).or_default()
    }
}

impl Probe {
    fn start_again(&mut self) {
        // One more is for a request that was already on its way.
        (self.left, self.concurrent) = (self.cost + self.left.min(1), 0);
    }
}

impl Account {
    /// Counts a request that was spent on finding out `part` of the contract.
    fn charge(&mut self, part: &'static str, record: &Record, tally: &mut Tally) {
        let body = record.json();
        let fields = DROPPED_FIELDS.map(|name| body.get(name).is_some());
        let key = (part, record.kind, record.model.clone(), fields);
        let cost = if record.status == 403 { MAX_REFUSALS } else { 1 };
        let (last, chain) = (record.at, record.chain);
        let new = Probe {
            cost,
            left: cost + u32::from(std::mem::take(&mut self.has_lost_retry)),
            last,
            is_open: true,
            is_accepted: false,
            chain,
            concurrent: 0,
        };
        let probe = self.probes.entry(key).or_insert(new);
        if record.at >= probe.last + QUIRK_MEMORY {
            (probe.left, probe.concurrent) = (probe.left.max(cost - 1), 0);
        } else if self.has_branches && cost == 1 && probe.is_open && probe.chain != chain {
            // Another branch's summary cannot know what the first has yet to find out.
        } else if probe.left == 0
            && record.kind.is_summary()
            && probe.concurrent < self.other_terminals.max(self.has_branches.into())
        {
            probe.concurrent += 1;
        } else {
            let left = probe.left.checked_sub(1);
            probe.left = left.unwrap_or_else(|| panic!("{part} again: {}", describe(record)));
        }
        // A summary that was ignored is followed by one in text, and a keep-warm read by nothing.
        (probe.last, probe.is_open) = (record.at, !record.is_ignored || record.kind.is_summary());
        (probe.chain, probe.is_accepted) = (chain, false);
        tally.add(part);
    }

    /// Allows one more rejection where the try after the last one was cut short.
    fn repeat_open_probes(&mut self, applies: impl Fn(Kind) -> bool) {
        for ((_, kind, ..), probe) in &mut self.probes {
            if probe.is_open && applies(*kind) {
                probe.left = (probe.left + 1).min(probe.cost + 1);
            }
        }
    }
}
