//! Keeping what one model of a secondary gave with its replies, for that model alone.

use std::collections::HashMap;
use std::sync::Arc;

use client::overflow::ReplyKey;
use config::overflow::Secondary;
use conversation::{ConversationId, Digest};
use parking_lot::Mutex;

use crate::state::Storage;

/// Where the originals of one model's replies are kept. The methods may wait for the disk.
pub enum Originals {
    Stored {
        storage: Arc<Storage>,
        conversation: ConversationId,
        model: Digest,
    },
    /// `overflow test` keeps its originals in memory, so that it leaves nothing behind.
    InMemory(Mutex<HashMap<ReplyKey, String>>),
}

impl Originals {
    pub fn stored(
        storage: &Arc<Storage>,
        conversation: &ConversationId,
        secondary: &Secondary,
        model: &str,
    ) -> Self {
        let api = secondary.api.to_string();
        let model = Digest::of(&[secondary.url.as_str(), &api, model].map(str::as_bytes));
        Self::Stored { storage: storage.clone(), conversation: conversation.clone(), model }
    }

    pub fn get(&self, key: &ReplyKey) -> Option<String> {
        match self {
            Self::Stored { storage, conversation, model } => {
                storage.originals.get(digest(*model, conversation, key))
            }
            Self::InMemory(map) => map.lock().get(key).cloned(),
        }
    }

    pub fn add(&self, originals: Vec<(ReplyKey, String)>) {
        match self {
            Self::Stored { storage, conversation, model } => {
                let row = |(key, text)| (digest(*model, conversation, &key), text);
                let rows: Vec<_> = originals.into_iter().map(row).collect();
                storage.originals.add(&conversation.session, &rows);
            }
            Self::InMemory(map) => map.lock().extend(originals),
        }
    }
}

fn digest(model: Digest, conversation: &ConversationId, key: &ReplyKey) -> Digest {
    model.then(match key {
        ReplyKey::Call(id) => Digest::of(&[id.as_bytes()]),
        ReplyKey::Text(text) => Digest::of(&[conversation.to_string().as_bytes(), text.as_bytes()]),
    })
}
