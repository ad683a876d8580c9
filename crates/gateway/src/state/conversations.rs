//! The conversations in memory, and their way to and from the database.

use std::collections::HashMap;
use std::sync::Arc;

use config::idle::Mode;
use conversation::ConversationId;
use engine::policy::Rules;
use parking_lot::Mutex;

use super::{Conversation, Record, State};
use crate::{Core, blocking};

#[derive(Default)]
pub struct Conversations(Mutex<HashMap<ConversationId, Arc<Conversation>>>);

impl Conversations {
    pub fn get(&self, id: &ConversationId) -> Option<Arc<Conversation>> {
        self.0.lock().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Conversation>> {
        self.0.lock().values().cloned().collect()
    }

    pub fn ids(&self) -> Vec<ConversationId> {
        self.0.lock().keys().cloned().collect()
    }

    pub fn remove(&self, id: &ConversationId) {
        self.0.lock().remove(id);
    }
}

impl Core {
    /// The conversation from memory, or from the database, or a new one.
    pub(crate) async fn conversation(&self, id: &ConversationId) -> Arc<Conversation> {
        let main = self.load(&ConversationId::main(&id.session), None).await;
        match id.agent {
            Some(_) => self.load(id, Some(main)).await,
            None => main,
        }
    }

    async fn load(
        &self,
        id: &ConversationId,
        parent: Option<Arc<Conversation>>,
    ) -> Arc<Conversation> {
        if let Some(conversation) = self.conversations.get(id) {
            conversation.lock().seen = self.now();
            self.load_again(&conversation).await;
            return conversation;
        }
        let (storage, wanted) = (self.storage.clone(), id.clone());
        let stored = blocking(move || storage.load(&wanted)).await;
        let loaded = Arc::new(Conversation::new(id.clone(), parent, stored, self.now()));
        self.wake_upkeep.notify_one();
        self.conversations.0.lock().entry(id.clone()).or_insert(loaded).clone()
    }

    /// Replaces a record that did not load, if the fault has passed.
    async fn load_again(&self, conversation: &Arc<Conversation>) {
        if conversation.lock().revision.is_loaded() || self.storage.fault().is_some() {
            return;
        }
        self.save(conversation).await;
        let (storage, id) = (self.storage.clone(), conversation.id.clone());
        let (record, revision) = blocking(move || storage.load::<Record>(&id)).await;
        let state = &mut *conversation.lock();
        if revision.is_loaded() && !state.revision.is_loaded() {
            (state.record, state.revision) = (record, revision);
        }
    }

    /// Stores its record if that has changed. A fault shows among the gateway's problems.
    pub(crate) async fn save(&self, conversation: &Arc<Conversation>) {
        let snapshot = {
            let state = &mut *conversation.lock();
            if !std::mem::take(&mut state.dirty) {
                return;
            }
            let uses = std::mem::take(&mut state.uses);
            state.revision.snapshot(&conversation.id, &state.record, uses)
        };
        let (storage, now) = (self.storage.clone(), self.now());
        _ = blocking(move || storage.save(snapshot, now)).await;
    }

    /// Whether the user has turned compaction off, everywhere or here.
    pub(crate) fn is_off(&self, conversation: &Conversation, state: &State) -> bool {
        !self.settings.get().compaction.enabled
            || conversation.session(state, |main| {
                let folder = main.record.client.as_ref().map(|client| &client.folder);
                // A record that did not load may hold `off`.
                !(main.revision.is_loaded() && state.revision.is_loaded())
                    || main.record.off
                    || folder.is_some_and(|folder| self.settings.excludes(folder))
            })
    }

    /// The settings as they apply to this conversation now.
    pub(crate) fn rules(&self, conversation: &Conversation, state: &State) -> Rules {
        let mut rules = Rules::from(&*self.settings.get());
        let off = self.is_off(conversation, state);
        let may_send = state.latest.as_ref().is_none_or(|call| {
            self.accounts.lessons(call.account).may_send(call.account.credential.id(), self.now())
        });
        rules.summaries = !off && may_send && self.storage.fault().is_none();
        // Turning compaction off ends all of our own requests, unless warming alone was asked for.
        if !may_send || (off && rules.idle.mode != Mode::WarmOnly) {
            rules.idle.mode = Mode::Off;
        }
        rules
    }
}
