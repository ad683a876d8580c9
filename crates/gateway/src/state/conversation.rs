//! One conversation: a session's main one, or a subagent's.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use config::compaction::Trigger;
use control::hook::ClientFacts;
use conversation::quota::Allowance;
use conversation::{ConversationId, Dialect, Digest};
use engine::catalog::Trail;
use engine::policy::Policy;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use store::choices::Choices;
use tokio::sync::watch;

use tokio::task::AbortHandle;

use super::Call;
use super::{Revision, Stored};
use crate::messages::Rewrite;

pub struct Conversation {
    pub id: ConversationId,
    /// For a subagent, its session's main conversation, which knows the client.
    pub parent: Option<Arc<Conversation>>,
    /// Held while a request's view is chosen and stored, so that two do not each make one.
    pub choosing: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

impl Conversation {
    pub fn new(
        id: ConversationId,
        parent: Option<Arc<Self>>,
        (record, revision): (Record, Revision),
        now: Timestamp,
    ) -> Self {
        let state = Mutex::new(State { record, revision, seen: now, ..State::default() });
        Self { id, parent, choosing: Default::default(), state }
    }

    /// A subagent's lock is taken before its parent's.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Reads what holds for the whole session. `own` is this conversation's locked state.
    pub fn session<T>(&self, own: &State, read: impl FnOnce(&State) -> T) -> T {
        match &self.parent {
            Some(parent) => read(&parent.lock()),
            None => read(own),
        }
    }

    /// The context at which the client would compact by itself, with a model of this window.
    pub fn limit(&self, own: &State, dialect: &dyn Dialect, window: u64) -> u64 {
        let clients = self.session(own, |main| main.record.client.as_ref()?.window);
        dialect.spec().client_limit(window.min(clients.unwrap_or(u64::MAX)))
    }
}

#[derive(Default)]
pub struct State {
    pub record: Record,
    pub revision: Revision,
    /// The record has changed since it was stored.
    pub dirty: bool,
    /// Checkpoints and views that it has come to use since then.
    pub uses: Vec<Digest>,
    /// When a request, a hook or a command last came.
    pub seen: Timestamp,
    /// A hook has called, and the client's process is alive.
    pub open: bool,
    /// Between a prompt and the end of its turn. No hook says when the user interrupts one.
    pub working: bool,
    /// When the user last sent a prompt.
    pub prompted: Option<Timestamp>,
    /// For the next hook to show.
    pub notices: VecDeque<String>,
    /// The user's words, for the hook that follows a compaction of the client's.
    pub words: Option<String>,
    pub warned: Warned,

    /// The newest request, so that the next is read only where it differs.
    pub latest: Option<Arc<Call>>,
    pub requests_begun: u64,
    pub in_flight: u32,
    /// The newest request whose reply has begun. Our own requests are made from it.
    pub answered: Option<Answered>,
    /// The requests sent under the present view, oldest first, as far back as a tail may reach.
    pub marks: VecDeque<Mark>,
    /// The calls in the last reply, by which a call of our own tool is traced here.
    pub tool_ids: Vec<String>,
    pub allowance: Allowance,

    pub job: Option<Job>,
    /// What the user wants the next summary to dwell on.
    pub focus: Option<String>,
    /// The last try for a signed summary gave none.
    pub try_text: bool,
    pub rescues: Option<Rescues>,
}

impl State {
    pub fn abort_summary(&mut self) {
        if let Some(job) = self.job.take() {
            job.task.abort();
        }
    }

    /// Lets go of the request bodies, and of the credential in their headers.
    pub fn drop_requests(&mut self) {
        (self.latest, self.answered) = (None, None);
    }
}

/// What outlives the gateway's process.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Record {
    pub client: Option<ClientFacts>,
    pub repository: Option<PathBuf>,
    pub title: Option<String>,
    pub model: Option<String>,
    pub last_used: Timestamp,
    /// The user has turned compaction off for this session.
    pub off: bool,
    /// The user wants the history from before every checkpoint with a lower serial than this.
    pub restore: Option<u64>,
    pub policy: Policy,
    /// The checkpoint that was written for it and is not swapped in yet.
    pub waiting: Option<Digest>,
    pub shown: Shown,
    pub trail: Trail,
    /// The first key of its history, which changes when the client compacts.
    pub root: Option<Digest>,
    pub sent_tokens: u64,
    pub held_tokens: u64,
    pub outgrown: bool,
    pub trigger: Option<Trigger>,
    pub swaps: u32,
    pub pauses: u32,
}

impl Stored for Record {
    fn choices(&self) -> Choices {
        Choices { off: self.off }
    }

    fn set_choices(&mut self, choices: Choices) {
        self.off = choices.off;
    }

    /// Exclusions go by the folder, so that stays known.
    fn after_forgetting(self) -> Self {
        Self { client: self.client, repository: self.repository, off: self.off, ..Self::default() }
    }
}

/// The view of the last request that was answered.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
pub struct Shown {
    pub serial: u64,
    pub checkpoint: Option<Digest>,
    pub restored: bool,
}

/// The latest requests that did not fit, all sent with the same checkpoint or with none.
pub struct Rescues {
    pub from: Option<Digest>,
    pub last: Timestamp,
    pub count: u32,
}

/// What is said only once.
#[derive(Default)]
pub struct Warned {
    pub body_limit: bool,
    pub storage: bool,
    /// The held summary that the user was asked about.
    pub asked: Option<Digest>,
}

#[derive(Clone)]
pub struct Answered {
    /// Its place among the conversation's requests.
    pub number: u64,
    pub call: Arc<Call>,
    pub rewrite: Rewrite,
    pub tokens: u64,
    /// Identifies the reply once it is whole. It closes without a value if the reply breaks off.
    pub reply: watch::Receiver<Option<Digest>>,
}

/// Where a request ended, which is where the cache has an entry and a summary can cut.
#[derive(Clone, Copy)]
pub struct Mark {
    pub place: Digest,
    pub tokens: u64,
    pub started: Timestamp,
}

/// A summary that is being written.
pub struct Job {
    pub task: AbortHandle,
    pub trigger: Trigger,
    /// Closes when the job has ended, in whatever way.
    pub ended: watch::Receiver<()>,
}
