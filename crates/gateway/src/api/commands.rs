//! What the user can ask of a session, from the command line or as a slash command.

use std::sync::Arc;

use axum::Json;
use axum::extract::State as Extract;
use config::compaction::Trigger;
use config::units::{Dollars, Tokens};
use control::Answer;
use control::session::{Command, Scope, SessionCommand};
use conversation::ConversationId;
use engine::catalog::State as Standing;
use engine::cost::{Lifetime, Usage};
use engine::lessons::Lesson;
use engine::policy::Outcome;

use super::{Refusal, Shared};
use crate::state::{Conversation, State};
use crate::{Gateway, blocking};

pub async fn command(
    Extract(gateway): Shared,
    Json(command): Json<Command>,
) -> Result<Json<Answer>, Refusal> {
    let conversation = gateway.conversation(&ConversationId::main(command.session)).await;
    Ok(Json(Answer { text: gateway.obey(&conversation, command.order).await? }))
}

impl Gateway {
    pub(super) async fn obey(
        self: &Arc<Self>,
        conversation: &Arc<Conversation>,
        order: SessionCommand,
    ) -> Result<String, Refusal> {
        let answer = match order {
            SessionCommand::Compact { focus } => self.compact(conversation, focus).await,
            SessionCommand::Restore => self.restore(conversation).await,
            SessionCommand::Decline => self.decline(conversation).await,
            SessionCommand::Summary => return self.read_summary(conversation).await,
            SessionCommand::Off { scope } => self.switch(conversation, scope, true).await,
            SessionCommand::On { scope } => self.switch(conversation, scope, false).await,
        };
        conversation.lock().dirty = true;
        self.save(conversation).await;
        answer
    }

    async fn compact(
        self: &Arc<Self>,
        conversation: &Arc<Conversation>,
        focus: Option<String>,
    ) -> Result<String, Refusal> {
        let focus = focus.filter(|focus| !focus.trim().is_empty());
        let limits = self.dialects().map(|dialect| dialect.spec().max_focus_chars);
        let max_chars = limits.min().unwrap_or(usize::MAX);
        if focus.as_ref().is_some_and(|focus| focus.chars().count() > max_chars) {
            return Err(format!("the focus is too long: keep it to {max_chars} characters").into());
        }
        if let Some(trouble) = self.storage.trouble() {
            return Err(trouble.into());
        }
        if conversation.lock().record.model.is_none() {
            return Err(
                "this session has sent nothing yet, so there is nothing to summarise".into()
            );
        }
        if focus.is_some() {
            self.discard_waiting(conversation).await;
        }
        let state = &mut *conversation.lock();
        if let Some(call) = &state.latest {
            self.accounts.lessons(call.account).learn(Lesson::Served, self.now());
        }
        let under_way = state.job.is_some();
        state.focus = focus;
        state.record.policy.handle_manual(self.now());
        if state.answered.is_some() {
            self.consult_policy(conversation, state);
        }
        Ok(match &state.job {
            Some(_) if under_way => "A summary is being written already. The first request after it is ready carries it.".into(),
            Some(_) => format!("Summarising {} in the background. The first request after it is ready carries it.", Tokens(state.record.sent_tokens)),
            None if state.record.policy.is_due() => "A summary is ready. The next request carries it.".into(),
            None => "A summary starts with this session's next request: the gateway has no recent one to work from.".into(),
        })
    }

    async fn restore(&self, conversation: &Arc<Conversation>) -> Result<String, Refusal> {
        let discarded = self.discard_waiting(conversation).await;
        let state = &mut *conversation.lock();
        let text = match state.record.shown.checkpoint {
            None if discarded => {
                "The summary that was on its way is dropped, and the full history stays.".into()
            }
            None => {
                return Err(
                    "there is nothing to restore: this session's full history is being sent".into(),
                );
            }
            Some(_) => self.cost_of_restoring(conversation, state)?,
        };
        state.record.restore = Some(self.storage.catalog.lock().next_serial());
        state.record.policy.handle_restore(self.now());
        Ok(format!("{text} This holds until the window forces a summary, or you ask for one."))
    }

    fn cost_of_restoring(
        &self,
        conversation: &Conversation,
        state: &State,
    ) -> Result<String, Refusal> {
        let record = &state.record;
        let last =
            state.answered.as_ref().and_then(|last| Some((&last.call, last.rewrite.base()?)));
        let (extent, tokens, prices, lifetime) = match last {
            Some((call, base)) => {
                let (target, tokens) = self.restore_target(conversation, state, call, base).ok_or(
                    "no earlier view of this session leaves room in the window; `pauseless recall` finds what was summarised",
                )?;
                let extent = if target.is_none() {
                    "the full history"
                } else {
                    "the history as far back as fits the window"
                };
                (extent, tokens, self.model(call).prices, call.lifetime())
            }
            None => {
                let model = self
                    .settings
                    .get()
                    .models
                    .get(record.model.as_deref().unwrap_or_default(), false);
                (
                    "as much of the history as fits the window",
                    record.held_tokens.min(model.window),
                    model.prices,
                    None,
                )
            }
        };
        let lifetime = lifetime.unwrap_or(Lifetime::FiveMinutes);
        let cost = match prices {
            Some(prices) => {
                let price =
                    |tokens, read| Dollars(Usage::cached(tokens, read, lifetime).dollars(&prices));
                format!(
                    "At API prices that costs about {} once, to write the cache, and then {} a \
                     request in place of {}.",
                    price(tokens, 0),
                    price(tokens, tokens),
                    price(record.sent_tokens, record.sent_tokens)
                )
            }
            None => "That writes the cache anew, and makes each later request larger.".into(),
        };
        Ok(format!(
            "The next request carries {extent}: about {} in place of {}. {cost}",
            Tokens(tokens),
            Tokens(record.sent_tokens)
        ))
    }

    async fn decline(&self, conversation: &Arc<Conversation>) -> Result<String, Refusal> {
        let idle = {
            let mut state = conversation.lock();
            state.record.policy.handle_decline();
            state.job.as_ref().map_or(state.record.trigger, |job| Some(job.trigger))
                == Some(Trigger::Idle)
        };
        Ok(match idle && self.discard_waiting(conversation).await {
            true => "The held summary is declined, and the full history stays.".into(),
            false => {
                "No summary is held, and none will be before this session's next request.".into()
            }
        })
    }

    /// Drops the summary that is being written or waits to be used. Returns whether there was one.
    async fn discard_waiting(&self, conversation: &Conversation) -> bool {
        let (writing, waiting) = {
            let mut state = conversation.lock();
            let writing = state.job.is_some();
            state.abort_summary();
            state.record.policy.handle_summary(self.now(), Outcome::Withdrawn);
            (writing, state.record.waiting.take())
        };
        if let Some(key) = waiting {
            self.set_standing(key, Standing::Declined).await;
        }
        writing || waiting.is_some()
    }

    async fn read_summary(&self, conversation: &Conversation) -> Result<String, Refusal> {
        let record = conversation.lock().record.clone();
        let (key, role) = match (record.waiting, record.shown.checkpoint) {
            (Some(key), _) => (key, "waiting to be used"),
            (None, Some(key)) => (key, "in force"),
            (None, None) => return Err("this session has no summary".into()),
        };
        let storage = self.storage.clone();
        let head = storage.catalog.lock().checkpoint(key);
        let summary = blocking(move || storage.summary(key)).await?;
        let (head, summary) = head.zip(summary).ok_or("this session's summary has been deleted")?;
        Ok(format!(
            "The summary {role} ({}, of {}):\n\n{}",
            head.trigger,
            Tokens(head.covered_tokens),
            summary.text
        ))
    }

    async fn switch(
        &self,
        conversation: &Conversation,
        scope: Scope,
        off: bool,
    ) -> Result<String, Refusal> {
        let place = match scope {
            Scope::Session => {
                conversation.lock().record.off = off;
                "this session".to_owned()
            }
            Scope::Repository => {
                let repository = conversation.lock().record.repository.clone();
                let repository = repository
                    .ok_or("this session's folder is unknown: it was not started with hooks")?;
                let (paths, folder) = (self.paths.clone(), repository.clone());
                blocking(move || config::compaction::exclude(&paths, &folder, off)).await?;
                self.settings.refresh();
                repository.display().to_string()
            }
        };
        if off {
            self.discard_waiting(conversation).await;
            return Ok(format!(
                "Compaction is off for {place}. A summary in force stays until you restore."
            ));
        }
        Ok(match self.is_off(conversation, &conversation.lock()) {
            true => format!(
                "Compaction is on for {place}, but still off for this session by another setting."
            ),
            false => format!("Compaction is on for {place}."),
        })
    }
}
