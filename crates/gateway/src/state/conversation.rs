//! One conversation: a session's main one, or a subagent's.

use std::pin::pin;
use std::sync::Arc;

use conversation::{ConversationId, Digest};
use engine::learned::stable_hash;
use engine::machine::{Context, Persisted, SessionFacts, Status};
use engine::policy::Rules;
use host::blocking;
use http::HeaderValue;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use store::choices::Choices;
use tokio::sync::Notify;

use super::{ClientRequest, Core, Revision, Session, SessionRecord, Stored};

pub type Machine = engine::machine::Machine<Arc<ClientRequest>>;

pub struct Conversation {
    pub id: ConversationId,
    pub session: Arc<Session>,
    state: Mutex<State>,
    /// Notified when something has changed for a request or a job that waits.
    changed: Notify,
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
    revision: Revision,
    is_unsaved: bool,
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
        Self { session: SessionRecord { name: None, ..self.session }, ..Self::default() }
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
            seen: now,
            tool_ids: Vec::new(),
            turn_token: None,
            uses: Vec::new(),
            revision: Revision::default(),
            is_unsaved: false,
        };
        let (session, state) = (session.unwrap_or_default(), Mutex::new(state));
        let conversation = Self { id, session, state, changed: Notify::new() };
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

    pub fn status(&self, core: &Core) -> Status {
        self.inspect_machine(core, Machine::status)
    }

    pub fn inspect_machine<T>(&self, core: &Core, read: impl FnOnce(&Machine, &Context) -> T) -> T {
        self.in_context(core, |state, cx| read(&state.machine, cx))
    }

    /// Gives the machine an input. Only `effects::drive` may call this, or the effects would wait.
    pub fn with_machine<T>(
        &self,
        core: &Core,
        input: impl FnOnce(&mut Machine, &mut Context) -> T,
    ) -> T {
        self.in_context(core, |state, cx| {
            state.is_unsaved = true;
            input(&mut state.machine, cx)
        })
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

    /// Takes the model and, at first, the title from a step that is being answered.
    pub fn label(&self, request: &ClientRequest) {
        let (model, state) = (request.history.model(), &mut *self.lock());
        if state.title.is_none() && state.model.is_none() {
            let prompt = request.dialect().first_prompt(&request.history);
            state.title = prompt.as_deref().map(conversation::title);
            state.opening = prompt.as_deref().map(mask::mask_start);
            if self.id.agent.is_none() {
                self.session.lock().title = state.title.clone();
            }
        }
        // Once an overflow has ended, the session is back on the model that it asks for.
        let is_kept = request.diverted && state.model.is_some();
        if !is_kept && state.model.as_deref() != Some(&model) {
            state.model = Some(model.into_owned());
        }
    }

    /// Stores the conversation's record if that has changed. A fault shows among the gateway's problems.
    pub async fn save(&self, core: &Core) {
        let snapshot = {
            let state = &mut *self.lock();
            let mut session = SessionRecord::default();
            if self.id.agent.is_none() {
                let shared = &mut *self.session.lock();
                state.is_unsaved |= std::mem::take(&mut shared.is_unsaved);
                if state.is_unsaved {
                    session = shared.record.clone();
                }
            }
            if !std::mem::take(&mut state.is_unsaved) && state.uses.is_empty() {
                return;
            }
            let record = Record {
                session,
                title: state.title.clone(),
                opening: state.opening.clone(),
                summaries: state.summaries.clone(),
                model: state.model.clone(),
                machine: state.machine.persisted(),
            };
            state.revision.snapshot(&self.id, &record, std::mem::take(&mut state.uses))
        };
        let (storage, now) = (core.storage.clone(), core.now());
        if let Err(unsaved) = blocking(move || storage.records.save(snapshot, now)).await {
            // The next tick tries again.
            let state = &mut *self.lock();
            state.is_unsaved = true;
            state.uses.extend(unsaved.uses);
        }
    }

    /// Replaces a record that did not load, once the fault has passed.
    pub(super) async fn load_again(&self, core: &Core) {
        if self.is_loaded() || core.storage.fault().is_some() {
            return;
        }
        self.save(core).await;
        let (storage, id) = (core.storage.clone(), self.id.clone());
        let (record, revision) = blocking(move || storage.records.load::<Record>(&id)).await;
        if revision.is_loaded() && !self.is_loaded() {
            self.take_record((record, revision));
        }
    }

    fn take_record(&self, (record, revision): (Record, Revision)) {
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
        state.revision = revision;
    }

    /// The one place where locks nest: the conversation's, then the catalog's, then the quirks'.
    fn in_context<T>(&self, core: &Core, work: impl FnOnce(&mut State, &mut Context) -> T) -> T {
        let _span = tracing::debug_span!("conversation", id = %self.id).entered();
        let (rules, mut session) = (Rules::from(&*core.settings.get()), self.session_facts(core));
        let state = &mut *self.lock();
        session.off |= !state.revision.is_loaded();
        let (catalog, quirks) =
            (&mut *core.storage.checkpoints.catalog(), &mut *core.accounts.quirks());
        work(state, &mut Context { now: core.now(), rules, session, catalog, quirks })
    }

    fn session_facts(&self, core: &Core) -> SessionFacts {
        let gateway = SessionFacts {
            is_subagent: self.id.agent.is_some(),
            is_own_fork: core.own_forks.contains(&self.id.session),
            can_store: core.storage.fault().is_none(),
            stopping: core.stopping.is_cancelled(),
            ..SessionFacts::default()
        };
        let mut folders = self.session.folders();
        // A worktree that has been removed no longer says which repository it belonged to.
        folders.extend(self.session.lock().record.repository.clone());
        let is_excluded = folders.iter().any(|at| core.settings.excludes(at));
        let shared = self.session.lock();
        let (record, client) = (&shared.record, shared.record.client.as_ref());
        SessionFacts {
            open: record.open,
            off: record.off || shared.load_failed || is_excluded,
            attended: client.is_some_and(|client| client.attended),
            client_compacts: client.is_some_and(|client| !client.compaction_off),
            client_defers: client.is_some_and(|client| client.limits.can_defer),
            folder: stable_hash(client.map(|client| &client.folder)),
            client_sends_when_blocked: client.is_some_and(|client| client.sends_when_blocked),
            idle_compaction: client.is_none_or(|client| !client.idle_compaction_off),
            can_run_hooks: shared.hooks.can_run(&self.id),
            idle_floor: client.and_then(|client| client.idle_floor),
            ..gateway
        }
    }
}
