//! Claude Code's own compaction: answering it at once, and asking for it when we must.

use config::compaction::Trigger;
use control::EventKind;
use conversation::carry::{Budget, Carried};
use conversation::transcript::answer_compaction;
use conversation::{BYTES_PER_TOKEN, Class};
use engine::catalog::{Match, State as Standing};
use http::StatusCode;
use store::ledger::{Entry, Kind};
use wire::error::{ApiError, Excess};
use wire::{BODY_LIMIT, reply, sse};

use super::flight::Flight;
use crate::blocking;
use crate::net::{self, Response};

impl Flight {
    /// The reply to a compaction request, if a summary and a short tail cover all of it.
    pub(super) async fn answer_compaction(&mut self) -> Option<Response> {
        let Class::Compaction { instructed } = self.call.class else { return None };
        let off = self.gateway.is_off(&self.conversation, &self.conversation.lock());
        if !off {
            // The client is about to drop all of this.
            self.gateway.archive(&self.conversation, &self.call, self.call.history.message_count());
        }
        let text = if instructed || off { None } else { self.ready_answer().await };
        let (gateway, conversation, call) = (&self.gateway, &self.conversation, &self.call);
        let words = match text {
            None if !off => Some(self.words().await),
            _ => None,
        };
        let mut state = conversation.lock();
        (state.words, state.record.trigger) = (words, Some(Trigger::Client));
        let compacted =
            EventKind::ClientCompacted { trigger: Trigger::Client, instant: text.is_some() };
        gateway.announce(conversation, &mut state, compacted);
        drop(state);

        let text = text?;
        let (started, pause) = (self.started, self.pause.length());
        let entry = Entry {
            started,
            pause,
            kind: Kind::Compaction,
            trigger: Some(Trigger::Client),
            ..Entry::default()
        };
        gateway.account_for(conversation, call, entry);
        let request = call.history.request();
        let id = format!("msg_pauseless_{:?}", call.history.end());
        let body = reply::text_reply(&id, &request.model(), &text, request.streams());
        let content_type = if request.streams() { sse::CONTENT_TYPE } else { "application/json" };
        Some(net::respond(StatusCode::OK, content_type, body))
    }

    async fn ready_answer(&mut self) -> Option<String> {
        if self.covering().is_none() && self.join_summary().await {
            self.end_pause(Trigger::Client);
        }
        let Match { checkpoint, cut } = self.covering()?;
        let (storage, call, budget) =
            (self.gateway.storage.clone(), self.call.clone(), self.gateway.budget(&self.call));
        blocking(move || {
            let summary = storage.summary(checkpoint.key).ok()??;
            Some(answer_compaction(
                &call.history,
                &summary.text,
                cut..call.history.message_count(),
                budget,
            ))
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
        let call = self.call.clone();
        let budget = Budget::new(
            self.gateway.settings.get().compaction.verbatim.0.min(HOOK_TOKENS),
            u64::MAX,
        );
        let count = call.history.message_count();
        blocking(move || Carried::gather(&call.history, count).words(count, budget)).await
    }

    /// The client never compacts while we report small contexts, so its copy grows without end.
    /// Near our limit, this error makes it compact and try again.
    pub(super) fn shrink_clients_copy(&self) -> Option<ApiError> {
        let history = &self.call.history;
        if !matches!(self.call.class, Class::Step { .. }) || history.turns().len() < 2 {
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
            "Claude Code's own copy of the history is {} MiB, and the gateway takes {}; {}",
            size >> 20,
            BODY_LIMIT >> 20,
            if compacts { "it is compacted now" } else { "run /compact soon" }
        );
        self.gateway.announce(&self.conversation, &mut state, EventKind::Note { text });
        let window = self.gateway.model(&self.call).window;
        compacts.then(|| ApiError::too_long(Excess { tokens: window + 1, window }))
    }
}

/// In tokens.
const MAX_TAIL_TOKENS: u64 = 30_000;
/// The client takes about 10,000 characters from a hook.
const HOOK_TOKENS: u64 = 2_000;
