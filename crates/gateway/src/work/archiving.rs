//! Putting what a summary replaces into the archive, off the request's path.

use std::sync::Arc;

use conversation::{Digest, transcript};
use store::archive::{Archive, Error, Message};

use crate::Core;
use crate::messages::Call;
use crate::state::{Addition, Conversation};

impl Core {
    /// Archives the first `count` messages. Those that are stored already cost a lookup.
    pub(crate) fn archive(&self, conversation: &Conversation, call: &Arc<Call>, count: usize) {
        let (call, now) = (call.clone(), self.now());
        self.write_archive(conversation, move |archive, name| {
            let history = &call.history;
            let chain = transcript::chain(history, count);
            let keys: Vec<_> = chain.iter().map(|(key, _)| key.0).collect();
            let render = |link: usize| {
                let messages = chain[link].1.clone().map(|index| Message {
                    role: history.role(index).name().to_owned(),
                    text: transcript::render(history, index),
                });
                messages.filter(|message| !message.text.is_empty()).collect()
            };
            archive.add(name, &keys, render, now).map(drop)
        });
    }

    /// The history that starts at `root` is the client's summary of what was archived before.
    pub(super) fn link_archive(&self, conversation: &Conversation, root: Digest) {
        let now = self.now();
        self.write_archive(conversation, move |archive, name| archive.link(name, &root.0, now));
    }

    /// A conversation's writes are done in the order in which they were asked for.
    fn write_archive(
        &self,
        conversation: &Conversation,
        write: impl Fn(&Archive, &str) -> Result<(), Error> + Send + Sync + 'static,
    ) {
        let (storage, name) = (self.storage(), conversation.id.to_string());
        let write = Box::new(move |archive: &Archive| write(archive, &name));
        let addition = Addition { session: conversation.id.session.clone(), write };
        let mut turn = Box::pin(conversation.archiving.clone().lock_owned());
        // Polling it now takes its place in the queue.
        let granted = futures_util::FutureExt::now_or_never(tokio::task::unconstrained(&mut turn));
        self.background.spawn(async move {
            let _turn = match granted {
                Some(granted) => granted,
                None => turn.await,
            };
            storage.gently(|storage| storage.add_to_archive(addition)).await;
        });
    }
}
