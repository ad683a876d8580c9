//! Loading a conversation's record from the storage, and saving it there.

use std::path::PathBuf;
use std::sync::Arc;

use conversation::ConversationId;
use host::blocking;

use super::{Conversation, Core, OwnFork, Record, Session, SessionRecord};

impl Core {
    /// The conversation from memory, or from the storage, or a new one.
    pub(crate) async fn conversation(&self, id: &ConversationId) -> Arc<Conversation> {
        let main = self.load(&ConversationId::main(&id.session), None).await;
        match id.agent {
            Some(_) => self.load(id, Some(main.session.clone())).await,
            None => main,
        }
    }

    /// Declares a session to be one of our [own forks](OwnForks). Nothing of it reaches the disk.
    pub(crate) fn add_own_fork(&self, session: &str, fork: OwnFork) {
        self.storage.placement.keep_in_memory(session);
        self.own_forks.insert(session, fork);
    }

    /// Adds an own fork, and opens its conversation with what the parent's session knows. Call this
    /// before the fork's first request.
    pub(crate) async fn open_own_fork(
        &self,
        session: &str,
        fork: OwnFork,
        repository: PathBuf,
    ) -> Arc<Conversation> {
        let parent = ConversationId::main(&fork.parent);
        self.add_own_fork(session, fork);
        let parent = self.conversation(&parent).await;
        let parent = parent.session.lock().record.clone();
        let conversation = self.conversation(&ConversationId::main(session)).await;
        conversation.session.update(|session| {
            session.record.off = parent.off;
            session.record.repository = parent.repository.or(Some(repository));
            session.record.branch = parent.branch;
        });
        conversation
    }

    async fn load(&self, id: &ConversationId, session: Option<Arc<Session>>) -> Arc<Conversation> {
        if let Some(conversation) = self.conversations.get(id) {
            conversation.lock().seen = self.now();
            conversation.load_again(self).await;
            return conversation;
        }
        let (storage, wanted) = (self.storage.clone(), id.clone());
        let stored = blocking(move || {
            let (record, revision) = storage.records.load::<Record>(&wanted);
            // The client may have ended while no gateway was running.
            let has_ended = record.session.open && !record.session.client_is_running();
            ((record, revision), has_ended)
        });
        let (stored, has_ended) = stored.await;
        let loaded = Conversation::new(id.clone(), session, stored, self.now());
        if has_ended {
            loaded.session.update(|session| session.record.open = false);
        }
        self.wake_upkeep.notify_one();
        self.conversations.insert(loaded)
    }
}

impl Conversation {
    /// Stores the conversation's record if that has changed. A fault shows among the gateway's problems.
    pub async fn save(&self, core: &Core) {
        let _under_way = self.save_token.clone();
        let snapshot = {
            let state = &mut *self.lock();
            let mut session = SessionRecord::default();
            if self.id.agent.is_none() {
                let shared = &mut *self.session.lock();
                state.is_unsaved |= std::mem::take(&mut shared.is_unsaved);
                if state.is_unsaved || !state.uses.is_empty() {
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
                recipient: state.recipient.clone(),
                sharing: state.sharing.clone(),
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

    /// Whether the record has changes that exist only in memory. A save that is under way may fail.
    pub fn awaits_save(&self) -> bool {
        let state = self.lock();
        state.is_unsaved || Arc::strong_count(&self.save_token) > 1
    }

    /// Replaces a record that did not load, once the fault has passed.
    async fn load_again(&self, core: &Core) {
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
}
