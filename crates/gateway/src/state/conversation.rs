//! One conversation: a session's main one, or a subagent's.

use std::pin::pin;
use std::sync::Arc;

use conversation::{ConversationId, Digest};
use engine::machine::Persisted;
use engine::sharing::Sharing;
use http::HeaderValue;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use store::choices::Choices;
use tokio::sync::Notify;

use super::Core;
use super::{ClientRequest, Revision, Session, SessionRecord, Stored};

pub type Machine = engine::machine::Machine<Arc<ClientRequest>>;

pub struct Conversation {
    pub id: ConversationId,
    pub session: Arc<Session>,
    state: Mutex<State>,
    /// Notified when something has changed for a request or a job that waits.
    changed: Notify,
    /// Each save that is under way holds a clone of this.
    pub(super) save_token: Arc<()>,
}

pub struct State {
    /// Give the machine its inputs through `effects::drive`, which carries out their effects.
    pub machine: Machine,
    pub title: Option<String>,
    /// More of the first prompt than the title has, masked, to find the conversation by.
    pub opening: Option<String>,
    /// The serials of the summaries that were written for this conversation.
    pub summaries: Vec<u64>,
    pub model: Option<String>,
    /// The [recipient](ClientRequest::recipient) that answered the last step.
    pub recipient: Option<String>,
    pub sharing: Sharing,
    /// The text of the reply that is ending a turn, until the archive has taken it.
    pub last_reply: String,
    /// When a request, a hook or a command last came.
    pub seen: Timestamp,
    /// The ids of the tool calls in the last reply. They show which conversation a call of the
    /// gateway's own tool comes from.
    pub tool_ids: Vec<String>,
    /// The value of the dialect's turn header while a turn is under way, and the key of the account
    /// that was given that value.
    pub turn_token: Option<(u64, HeaderValue)>,
    /// The checkpoints and views that the conversation has come to use since it was last stored.
    pub uses: Vec<Digest>,
    pub(super) revision: Revision,
    pub is_unsaved: bool,
}

/// The part of a conversation that is stored.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Record {
    /// The session's record. In a subagent's conversation this has the default.
    pub session: SessionRecord,
    pub title: Option<String>,
    pub opening: Option<String>,
    pub summaries: Vec<u64>,
    pub model: Option<String>,
    pub recipient: Option<String>,
    pub sharing: Sharing,
    pub machine: Persisted,
}

impl Stored for Record {
    fn choices(&self) -> Choices {
        Choices { off: self.session.off }
    }

    fn set_choices(&mut self, choices: Choices) {
        self.session.off = choices.off;
    }

    fn without_clock(&self) -> Self {
        Self { machine: self.machine.without_clock(), ..self.clone() }
    }

    /// Exclusions go by the session's folder, so the folder stays known.
    fn after_forgetting(self) -> Self {
        let session = SessionRecord { name: None, pins: Default::default(), ..self.session };
        Self { session, ..Self::default() }
    }
}

impl Conversation {
    /// A subagent gets its main conversation's `session`.
    pub fn new(
        id: ConversationId,
        session: Option<Arc<Session>>,
        stored: (Record, Revision),
        now: Timestamp,
    ) -> Self {
        let state = State {
            machine: Machine::new(Persisted::default()),
            title: None,
            opening: None,
            summaries: Vec::new(),
            model: None,
            recipient: None,
            sharing: Sharing::default(),
            last_reply: String::new(),
            seen: now,
            tool_ids: Vec::new(),
            turn_token: None,
            uses: Vec::new(),
            revision: Revision::default(),
            is_unsaved: false,
        };
        let (session, state) = (session.unwrap_or_default(), Mutex::new(state));
        let conversation =
            Self { id, session, state, changed: Notify::new(), save_token: Arc::default() };
        conversation.take_record(stored);
        conversation
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// False while the conversation's stored record cannot be read.
    pub fn is_loaded(&self) -> bool {
        self.lock().revision.is_loaded()
    }

    /// The newest step of the conversation, while it is in memory.
    pub fn latest_request(&self) -> Option<Arc<ClientRequest>> {
        self.lock().machine.latest_request().cloned()
    }

    pub fn wake(&self) {
        self.changed.notify_waiters();
    }

    /// Calls `poll` now, and after each [`wake`](Self::wake), until it gives a value.
    pub async fn wait_for<T>(&self, poll: impl Fn() -> Option<T>) -> T {
        loop {
            let changed = pin!(self.changed.notified());
            if let Some(value) = poll() {
                return value;
            }
            changed.await;
        }
    }

    /// Takes the model, the recipient and, at first, the title from a step that is being answered.
    pub fn label(&self, core: &Core, request: &ClientRequest) {
        let is_off = self.inspect_machine(core, |_, cx| cx.is_off());
        let repository = self.session.lock().record.repository.clone();
        let (model, state) = (request.history.model(), &mut *self.lock());
        if state.title.is_none() && state.model.is_none() {
            let prompt = request.dialect().first_prompt(&request.history);
            state.title = prompt.as_deref().map(conversation::title);
            state.opening = prompt.as_deref().map(mask::mask_start);
            if self.id.agent.is_none() {
                self.session.lock().title = state.title.clone();
            }
        }
        state.recipient = request.recipient();
        state.sharing.handle_step(&request.history, repository.as_deref(), is_off);
        // Once an overflow has ended, the session is back on the model that it asks for.
        let is_kept = request.diverted && state.model.is_some();
        if !is_kept && state.model.as_deref() != Some(&model) {
            state.model = Some(model.into_owned());
        }
    }

    pub(super) fn take_record(&self, (record, revision): (Record, Revision)) {
        let state = &mut *self.lock();
        if self.id.agent.is_none() {
            let shared = &mut *self.session.lock();
            shared.record = record.session;
            shared.title = record.title.clone();
            shared.load_failed = !revision.is_loaded();
        }
        state.machine.replace_persisted(record.machine);
        state.title = record.title;
        state.opening = record.opening;
        state.summaries = record.summaries;
        state.model = record.model;
        state.recipient = record.recipient;
        state.sharing = record.sharing;
        state.revision = revision;
    }
}
