//! Promise 7: our own requests are bounded, over any stretch of a conversation.

use std::collections::HashMap;

use sim::{Kind, Record};

use crate::play::WINDOW;
use crate::promises::Conversation;

/// Summaries may have half the prompt tokens of the client's requests, plus this many windows and
/// this many copies of the client's history.
const WINDOWS: u64 = 6;
const HISTORIES: u64 = 2;
const MAX_READS_PER_REQUEST: u32 = 24;

#[derive(Default)]
pub struct Bounds {
    accounts: HashMap<Conversation, Account>,
    pub max_share: f64,
}

#[derive(Default)]
struct Account {
    /// The most by which summaries exceed their half, over the stretches that end now.
    excess: u64,
    /// The longest history in the stretch that gives that excess.
    history: u64,
    /// Keep-warm reads since the client's last request.
    reads: u32,
}

impl Bounds {
    /// `tokens` is the prompt as the client sent it.
    pub fn on_client_request(&mut self, conversation: &Conversation, tokens: u64) {
        let account = self.accounts.entry(conversation.clone()).or_default();
        account.excess = account.excess.saturating_sub(tokens / 2);
        account.history = if account.excess == 0 { tokens } else { account.history.max(tokens) };
        account.reads = 0;
    }

    pub fn on_upstream_request(&mut self, conversation: &Conversation, record: &Record) {
        let account = self.accounts.entry(conversation.clone()).or_default();
        if record.kind == Kind::KeepWarm && (record.status == 200 || record.fault.is_some()) {
            account.reads += 1;
            assert!(account.reads <= MAX_READS_PER_REQUEST, "{} keep-warm reads", account.reads);
        } else if record.kind.is_summary() {
            account.excess += record.usage.prompt();
            let bound = WINDOWS * WINDOW + HISTORIES * account.history;
            assert!(account.excess <= bound, "summaries took {} of {bound} tokens", account.excess);
            self.max_share = self.max_share.max(account.excess as f64 / bound as f64);
        }
    }
}
