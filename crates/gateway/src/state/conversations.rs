//! The conversations in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use conversation::ConversationId;
use parking_lot::Mutex;

use super::Conversation;

/// A session's main conversation sorts just before its subagents.
#[derive(Default)]
pub struct Conversations(Mutex<BTreeMap<ConversationId, Arc<Conversation>>>);

impl Conversations {
    pub fn get(&self, id: &ConversationId) -> Option<Arc<Conversation>> {
        self.0.lock().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Conversation>> {
        self.0.lock().values().cloned().collect()
    }

    pub fn of_session(&self, session: &str) -> Vec<Arc<Conversation>> {
        let all = self.0.lock();
        let from_main = all.range(ConversationId::main(session)..);
        from_main.take_while(|(id, _)| id.session == session).map(|(_, own)| own.clone()).collect()
    }

    pub fn ids(&self) -> Vec<ConversationId> {
        self.0.lock().keys().cloned().collect()
    }

    /// Returns the conversation that is now in memory. If two were loaded at once, the first one
    /// wins.
    pub(super) fn insert(&self, loaded: Conversation) -> Arc<Conversation> {
        self.0.lock().entry(loaded.id.clone()).or_insert_with(|| Arc::new(loaded)).clone()
    }

    pub fn remove(&self, id: &ConversationId) {
        self.0.lock().remove(id);
    }
}
