//! The sessions that pauseless itself has forked from a user's, to write a handoff.
//!
//! Such a fork gets no summary and no idle work, is billed as a handoff, and is forgotten with its
//! parent.

use std::path::PathBuf;

use conversation::ConversationId;

use crate::Core;

impl Core {
    /// Call this before the fork's first request. If compaction is off in the parent, it is in the
    /// fork too.
    pub(crate) async fn open_own_fork(
        &self,
        fork: &str,
        parent: &str,
        title: String,
        repository: PathBuf,
    ) {
        self.storage.add_writer(fork, parent);
        let off = self.conversation(&ConversationId::main(parent)).await.lock().record.off;
        let conversation = self.conversation(&ConversationId::main(fork)).await;
        let record = &mut conversation.lock().record;
        record.off = off;
        record.repository = Some(repository);
        record.title = Some(title);
    }

    /// Frees the fork's requests. It runs no hooks, so nothing else reports its end.
    pub(crate) fn close_own_fork(&self, fork: &str) {
        if let Some(conversation) = self.conversations.get(&ConversationId::main(fork)) {
            conversation.lock().drop_requests();
        }
    }
}
