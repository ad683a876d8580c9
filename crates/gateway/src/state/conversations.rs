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

    /// Puts a main conversation in memory that knows only `record`.
    pub fn renew(&self, id: ConversationId, record: Record, now: jiff::Timestamp) {
        let conversation = Conversation::new(id.clone(), None, record, now);
        conversation.lock().dirty = true;
        self.0.lock().insert(id, Arc::new(conversation));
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
            return conversation;
        }
        let (storage, wanted) = (self.storage(), id.clone());
        let stored =
            blocking(move || storage.checkpoints(|db| db.conversation::<Record>(&wanted))).await;
        let record = stored.ok().flatten().unwrap_or_default();
        let loaded = Arc::new(Conversation::new(id.clone(), parent, record, self.now()));
        self.wake_upkeep.notify_one();
        self.conversations.0.lock().entry(id.clone()).or_insert(loaded).clone()
    }

    /// Stores its record if that has changed.
    pub(crate) async fn save(&self, conversation: &Arc<Conversation>) {
        if !conversation.lock().dirty {
            return;
        }
        let (storage, conversation, now) = (self.storage(), conversation.clone(), self.now());
        _ = blocking(move || {
            storage.checkpoints(|db| {
                db.save_conversation(&conversation.id, now, || {
                    let mut state = conversation.lock();
                    let dirty = std::mem::take(&mut state.dirty) && !state.forgotten;
                    dirty.then(|| (state.record.clone(), std::mem::take(&mut state.uses)))
                })
            })
        })
        .await;
    }

    /// Whether the user has turned compaction off, everywhere or here.
    pub(crate) fn is_off(&self, conversation: &Conversation, state: &State) -> bool {
        !self.settings.get().compaction.enabled
            || conversation.session(state, |main| {
                let folder = main.record.client.as_ref().map(|client| &client.folder);
                main.record.off || folder.is_some_and(|folder| self.settings.excludes(folder))
            })
    }

    /// The settings as they apply to this conversation now.
    pub(crate) fn rules(&self, conversation: &Conversation, state: &State) -> Rules {
        let mut rules = Rules::from(&*self.settings.get());
        let off = self.is_off(conversation, state);
        let may_send = state.latest.as_ref().is_none_or(|call| {
            self.accounts.lessons(call.account).may_send(call.account.credential.id(), self.now())
        });
        rules.summaries = !off && may_send && self.storage().trouble().is_none();
        // Turning compaction off ends all of our own requests, unless warming alone was asked for.
        if !may_send || (off && rules.idle.mode != Mode::WarmOnly) {
            rules.idle.mode = Mode::Off;
        }
        rules
    }
}
