//! Putting what a summary replaces into the archive, off the request's path.

use std::sync::Arc;

use conversation::{Digest, History};

use crate::Core;
use crate::state::{Call, Conversation};

impl Core {
    pub(crate) fn archive(&self, conversation: &Conversation, call: &Arc<Call>, count: usize) {
        self.storage.archive(&conversation.id, call.clone(), count, self.now());
    }

    pub(super) fn link_archive(&self, conversation: &Conversation, root: Digest) {
        self.storage.link_archive(&conversation.id, root, self.now());
    }
}

impl AsRef<History> for Call {
    fn as_ref(&self) -> &History {
        &self.history
    }
}
