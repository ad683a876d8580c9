//! Requests that have sizes and digests but no bytes, for the replay and for tests.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use config::models::Model;
use conversation::view::InsertedMessages;
use conversation::{BYTES_PER_TOKEN, Class, Digest, Turn};

use crate::cost::{Billing, Lifetime};
use crate::history::HistoryIndex;
use crate::request::{Account, Limits, ProviderKind, Request, RequestFacts};
use crate::server::ServedModel;

#[derive(Clone, Debug)]
pub(crate) struct SyntheticRequest {
    pub history: SyntheticHistory,
    pub facts: RequestFacts,
}

impl SyntheticRequest {
    /// The facts of a step that goes to the primary, and meets no limit but the window.
    pub fn facts_of(
        limits: Limits,
        model: Model,
        cache_lifetime: Option<Lifetime>,
        after_tool: bool,
    ) -> RequestFacts {
        RequestFacts {
            class: Class::Step { after_tool },
            account: Account::default(),
            conversation: 0,
            served: ServedModel { server: 0, model: 0, is_vendor: true },
            model,
            // The model has the prices of whichever billing is meant.
            billing: Billing::Key,
            uses_credits: false,
            is_auto_compaction: false,
            resumes_reply: false,
            cache_lifetime,
            provider: ProviderKind::Primary,
            limits: Limits { max_bytes: u64::MAX, ..limits },
            body_fill: 0.0,
            has_optional_fields: false,
        }
    }

    /// Inserted messages of this many tokens.
    pub fn inserted(tokens: u64, signed: bool) -> Arc<InsertedMessages> {
        let prefix = vec![" ".repeat((tokens * BYTES_PER_TOKEN) as usize)];
        Arc::new(InsertedMessages { prefix, signed, ..InsertedMessages::default() })
    }
}

impl Request for SyntheticRequest {
    type History = SyntheticHistory;

    fn history(&self) -> &SyntheticHistory {
        &self.history
    }

    fn facts(&self) -> RequestFacts {
        self.facts
    }
}

/// The user's messages stand at the even indexes and have all the weight, with a reply between each
/// two. A clone shares its steps, so each request of a conversation costs one step of memory.
#[derive(Clone, Debug)]
pub(crate) struct SyntheticHistory {
    steps: Rc<RefCell<Vec<Step>>>,
    /// How many of the steps are this history's.
    len: usize,
    head_tokens: u64,
    /// The hash of the system prompt and tools, which stays when `head_tokens` is corrected.
    prefix_hash: u64,
    pub continues_a_summary: bool,
}

/// A reply, and the user's message after it.
#[derive(Clone, Copy, Debug, Default)]
struct Step {
    /// The key of the turn that the reply opens.
    key: Digest,
    /// The digest and the tokens of the history so far.
    digest: Digest,
    tokens: u64,
}

impl SyntheticHistory {
    /// A history that has only a system prompt and tools, of this many tokens.
    pub fn new(head_tokens: u64) -> Self {
        Self {
            steps: Rc::default(),
            len: 0,
            head_tokens,
            prefix_hash: head_tokens,
            continues_a_summary: false,
        }
    }

    /// Adds a reply with this fingerprint, and a message whose content is told by its size. The
    /// first message of a history has no reply before it, and `reply` is then part of its content.
    pub fn push(&mut self, reply: Digest, tokens: u64) {
        let last = self.step_before(self.message_count());
        if self.len < self.steps.borrow().len() {
            let own = self.steps.borrow()[..self.len].to_vec();
            self.steps = Rc::new(own.into());
        }
        let key = last.digest.then(reply);
        let digest = key.then(Digest(u128::from(tokens).to_le_bytes()));
        self.steps.borrow_mut().push(Step { key, digest, tokens: last.tokens + tokens });
        self.len += 1;
    }

    /// Takes tokens from the newest messages, and then from the head, until the history has at most
    /// `tokens`. No digest changes, so every checkpoint still matches.
    pub fn shrink_to(&mut self, tokens: u64) {
        self.head_tokens = self.head_tokens.min(tokens);
        let most = tokens - self.head_tokens;
        let shrunk = |step: &Step| Step { tokens: step.tokens.min(most), ..*step };
        let own: Vec<_> = self.steps.borrow()[..self.len].iter().map(shrunk).collect();
        self.steps = Rc::new(own.into());
    }

    /// The last step whose message is among the first `count`.
    fn step_before(&self, count: usize) -> Step {
        count.checked_sub(1).map(|last| self.steps.borrow()[last / 2]).unwrap_or_default()
    }
}

impl HistoryIndex for SyntheticHistory {
    fn message_count(&self) -> usize {
        (self.len * 2).saturating_sub(1)
    }

    fn turn_count(&self) -> usize {
        self.len.saturating_sub(1)
    }

    fn content_turn(&self, index: usize) -> Turn {
        let steps = self.steps.borrow();
        Turn { start: index * 2 + 1, before: steps[index].digest, key: steps[index + 1].key }
    }

    fn content_end(&self) -> Digest {
        self.digest(self.message_count())
    }

    fn digest(&self, count: usize) -> Digest {
        self.step_before(count).digest
    }

    fn root(&self) -> Digest {
        self.digest(1)
    }

    fn prefix_hash(&self) -> u64 {
        self.prefix_hash
    }

    fn binding(&self, _count: usize) -> u64 {
        0
    }

    fn head_weight(&self) -> u64 {
        self.head_tokens * BYTES_PER_TOKEN
    }

    fn weight(&self, messages: Range<usize>) -> u64 {
        let tokens =
            self.step_before(messages.end).tokens - self.step_before(messages.start).tokens;
        tokens * BYTES_PER_TOKEN
    }

    fn bytes(&self, messages: Range<usize>) -> u64 {
        self.weight(messages)
    }

    fn media_count(&self, _messages: Range<usize>) -> u32 {
        0
    }

    fn media(&self, _count: usize) -> impl Iterator<Item = u64> {
        std::iter::empty()
    }

    fn has_dropped_media(&self, _count: usize) -> bool {
        false
    }

    /// Every synthetic reply has thinking.
    fn has_thinking(&self, messages: Range<usize>) -> bool {
        messages.len() > 1
    }

    fn continues_a_summary(&self) -> bool {
        self.continues_a_summary
    }

    fn departure_from(&self, earlier: &Self) -> usize {
        let shared = self.message_count().min(earlier.message_count());
        (1..=shared).take_while(|count| self.digest(*count) == earlier.digest(*count)).count()
    }

    fn accepts(&self, _inserted: &InsertedMessages) -> bool {
        true
    }
}
