//! Claude Code's own compaction: answering it at once, and asking for it when we must.

use config::compaction::Trigger;
use control::EventKind;
use conversation::{ApiError, BYTES_PER_TOKEN, Class, Excess};
use engine::catalog::{Match, State as Standing};
use store::ledger::{Entry, Kind};
use wire::BODY_LIMIT;

use super::flight::Flight;
use crate::blocking;
use crate::net::Response;

impl Flight {
    /// The reply to a compaction request, if a summary and a short tail cover all of it.
    pub(super) async fn answer_compaction(&mut self) -> Option<Response> {
        let Class::Compaction { instructed } = self.call.info.class else { return None };
        let off = self.gateway.is_off(&self.conversation, &self.conversation.lock());
        if !off {
            // The client is about to drop all of this.
            self.gateway.archive(&self.conversation, &self.call, self.call.history.message_count());
        }
        let answer = if instructed || off { None } else { self.ready_answer().await };
        let (gateway, conversation, call) = (&self.gateway, &self.conversation, &self.call);
        let words = match answer {
            None if !off => Some(self.words().await),
            _ => None,
        };
        let mut state = conversation.lock();
        (state.words, state.record.trigger) = (words, Some(Trigger::Client));
        let compacted =
            EventKind::ClientCompacted { trigger: Trigger::Client, instant: answer.is_some() };
        gateway.announce(conversation, &mut state, compacted);
        drop(state);

        let answer = answer?;
        let (started, pause) = (self.started, self.pause.length());
        let entry = Entry {
            started,
            pause,
            kind: Kind::Compaction,
            trigger: Some(Trigger::Client),
            ..Entry::default()
        };
        gateway.account_for(conversation, call, entry);
        Some(answer)
    }

    async fn ready_answer(&mut self) -> Option<Response> {
        if self.covering().is_none() && self.join_summary().await {
            self.end_pause(Trigger::Client);
        }
        let Match { checkpoint, cut } = self.covering()?;
        let (storage, call, budget) =
            (self.gateway.storage.clone(), self.call.clone(), self.gateway.budget(&self.call));
        blocking(move || {
            let summary = storage.summary(checkpoint.key).ok()??;
            let tail = cut..call.history.message_count();
            let answer =
                call.dialect().answer_compaction(&call.history, &summary.text, tail, &budget)?;
            Some(answer.map(Into::into))
        })
        .await
    }

    /// The newest checkpoint that the user has not turned down, if what follows it is short and
    /// all text. The client cannot undo our answer, and fails if it leaves too little room.
    fn covering(&self) -> Option<Match> {
        let (history, state) = (&self.call.history, self.conversation.lock());
        let limit = self.gateway.limit(&self.conversation, &state, &self.call);
        let storage = self.gateway.storage.clone();
        let catalog = storage.catalog.lock();
        let in_force = catalog.in_force(history, &state.record.trail);
        let newer = catalog.newer(history, in_force.as_ref()).into_iter();
        let mut wanted = newer
            .filter(|(_, standing)| *standing != Standing::Declined)
            .map(|(found, _)| found)
            .chain(in_force.and_then(|it| it.base));
        let newest = wanted.find(|it| it.checkpoint.serial > state.record.restore.unwrap_or(0))?;

        let tail = newest.cut..history.message_count();
        let tokens = history.weight(tail.clone()) / BYTES_PER_TOKEN;
        let left = history.head_weight() / BYTES_PER_TOKEN + newest.checkpoint.lead_tokens + tokens;
        let short = tokens <= MAX_TAIL_TOKENS.min(limit / 6) && left <= limit / 2;
        (short && history.media_count(tail) == 0).then_some(newest)
    }

    /// The model's summary will not have the user's words verbatim, so the next hook brings them.
    async fn words(&self) -> String {
        let (call, budget) = (self.call.clone(), self.gateway.budget(&self.call));
        blocking(move || call.dialect().words_for_hook(&call.history, &budget)).await
    }

    /// The client never compacts while we report small contexts, so its copy grows without end.
    /// Near our limit, this error makes it compact and try again.
    pub(super) fn shrink_clients_copy(&self) -> Option<ApiError> {
        let history = &self.call.history;
        if !matches!(self.call.info.class, Class::Step { .. }) || history.turns().len() < 2 {
            return None;
        }
        let mut state = self.conversation.lock();
        let size = history.request().body().size();
        let near = size > BODY_LIMIT / 4 * 3;
        if std::mem::replace(&mut state.warned.body_limit, near) || !near {
            return None;
        }
        let compacts = self.conversation.session(&state, |main| {
            main.record.client.as_ref().is_some_and(|it| !it.compaction_off)
        });
        let text = format!(
            "{}'s own copy of the history is {} MiB, and the gateway takes {}; {}",
            self.call.dialect().spec().client_name,
            size >> 20,
            BODY_LIMIT >> 20,
            if compacts { "it is compacted now" } else { "run /compact soon" }
        );
        self.gateway.announce(&self.conversation, &mut state, EventKind::Note { text });
        let window = self.gateway.model(&self.call).window;
        compacts.then(|| self.call.dialect().too_long(Excess { tokens: window + 1, window }))
    }
}

/// In tokens.
const MAX_TAIL_TOKENS: u64 = 30_000;
