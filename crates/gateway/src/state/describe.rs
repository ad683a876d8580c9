//! Describing the gateway and its conversations, for the control API and the dashboard.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use control::session::{self, SummaryState};
use conversation::ConversationId;
use engine::catalog::State as Standing;

use super::{Conversation, Core, Revision};

impl Core {
    pub(crate) fn problems(&self) -> Vec<String> {
        let listen = self.settings.get().listen.address();
        let unreadable = self.unreadable.load(Relaxed);
        let problems = [
            self.settings.error(),
            self.accounts.any_halted(self.now()).then(|| HALTED.to_owned()),
            (listen != self.address).then(|| {
                format!("`listen` is now {listen}; that takes effect after `pauseless stop`, with no session open")
            }),
            (unreadable > 0).then(|| {
                format!("{unreadable} unreadable requests were relayed untouched, and so not compacted; the log says why")
            }),
        ];
        self.storage.problems().into_iter().chain(problems.into_iter().flatten()).collect()
    }

    /// Those in memory and those that are only stored, of one session or of all. It reads the disk.
    pub(crate) fn known_conversations(&self, only: Option<&str>) -> Vec<Arc<Conversation>> {
        let wanted = |id: &ConversationId| only.is_none_or(|only| only == id.session);
        let live = self.conversations.all().into_iter().filter(|it| wanted(&it.id));
        let mut found: HashMap<_, _> = live.map(|it| (it.id.clone(), it)).collect();
        for (id, record) in self.storage.records(only) {
            let stored = (record, Revision::default());
            found
                .entry(id.clone())
                .or_insert_with(|| Arc::new(Conversation::new(id, None, stored, self.now())));
        }
        found.into_values().collect()
    }

    pub(crate) fn described(
        &self,
        conversations: &[Arc<Conversation>],
    ) -> Vec<session::Conversation> {
        let described = conversations.iter().map(|conversation| self.describe(conversation));
        let mut described: Vec<_> = described.filter(|it| it.open || it.model.is_some()).collect();
        described.sort_by_key(|it| std::cmp::Reverse(it.last_used));
        described
    }

    pub(crate) fn describe(&self, conversation: &Conversation) -> session::Conversation {
        let state = conversation.lock();
        let (record, rules) = (&state.record, self.rules(conversation, &state));
        let waiting = record.waiting.and_then(|key| self.storage.catalog.lock().checkpoint(key));
        let summary = match waiting.map(|checkpoint| checkpoint.state) {
            _ if state.job.is_some() => SummaryState::Writing,
            Some(Standing::Active) => SummaryState::Ready,
            Some(Standing::Held) if record.policy.is_due() => SummaryState::Ready,
            Some(Standing::Held) => SummaryState::Held,
            _ if record.restore.is_some() || record.shown.restored => SummaryState::Restored,
            _ if self.is_off(conversation, &state) => SummaryState::Off,
            _ if record.shown.checkpoint.is_some() => SummaryState::InForce,
            _ => SummaryState::None,
        };
        let (open, client) =
            conversation.session(&state, |main| (main.open, main.record.client.clone()));
        session::Conversation {
            session: conversation.id.session.clone(),
            agent: conversation.id.agent.clone(),
            folder: client.map(|client| client.folder),
            title: record.title.clone(),
            model: record.model.clone(),
            open,
            last_used: record.last_used,
            sent_tokens: record.sent_tokens,
            held_tokens: record.held_tokens,
            threshold: record.policy.threshold(&rules).filter(|_| rules.summaries),
            outgrown: record.outgrown,
            summary,
            trigger: record.trigger,
            swaps: record.swaps,
            pauses: record.pauses,
        }
    }
}

pub const HALTED: &str = "the provider keeps refusing the gateway's own requests, so they stop for \
    six hours and Claude Code compacts by itself; `pauseless compact` tries again";
