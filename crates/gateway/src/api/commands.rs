//! The commands that a user gives a session, from the command line or as a slash command. The state
//! machine decides, and this module puts its answer into words.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use config::checkout::Checkout;
use config::compaction::Trigger;
use config::units::{Dollars, Tokens};
use control::Answer;
use control::session::{self, Scope, SessionCommand};
use conversation::ConversationId;
use engine::cost::{Lifetime, Usage};
use engine::machine::{Command, CommandResult, RestoreTarget};
use host::blocking;

use super::pins::{self, Origin};
use super::{Api, Shared, summary};
use crate::effects;
use crate::refusal::Refusal;
use crate::state::{Conversation, Core, composition, status};

pub async fn command(
    State(api): Shared,
    Json(command): Json<session::Command>,
) -> Result<Json<Answer>, Refusal> {
    let id = ConversationId { session: command.session, agent: command.agent };
    let conversation = api.core.conversation(&id).await;
    Ok(Json(Answer {
        text: run(&api, &conversation, command.order, Origin::Caller(command.pid)).await?,
    }))
}

/// Runs one command. Whatever the command changes is stored before this returns.
pub(super) async fn run(
    api: &Api,
    conversation: &Arc<Conversation>,
    command: SessionCommand,
    origin: Origin,
) -> Result<String, Refusal> {
    let core = &api.core;
    let target = Target { core, conversation };
    let answer = match command {
        SessionCommand::Compact { focus } => target.compact(focus),
        SessionCommand::CompactAll => target.compact_all(),
        SessionCommand::Restore => target.restore(),
        SessionCommand::Decline => target.decline(),
        SessionCommand::Summary => target.read_summary().await,
        SessionCommand::SummaryInFull => summary::in_full(core, conversation)
            .await?
            .ok_or_else(|| target.unless_compacted(NO_SUMMARY.into())),
        SessionCommand::Pin { text } => pins::pin(core, conversation, origin, &text).await,
        SessionCommand::Pins => Ok(pins::list(conversation)),
        SessionCommand::Unpin { number } => pins::unpin(core, conversation, origin, number).await,
        SessionCommand::Context => target.describe_context().await,
        SessionCommand::Status => Ok(report(api, conversation).await),
        SessionCommand::Off { scope } => target.switch(scope, true).await,
        SessionCommand::On { scope } => target.switch(scope, false).await,
    };
    conversation.save(core).await;
    if conversation.id.agent.is_some() {
        // The session's record is stored with its main conversation.
        core.conversation(&ConversationId::main(&conversation.id.session)).await.save(core).await;
    }
    answer
}

async fn report(api: &Api, conversation: &Conversation) -> String {
    let described = super::status::describe(api, conversation);
    let (core, session) = (api.core.clone(), described.session.clone());
    let plan = blocking(move || status::plan_use(&core, &session).ok().flatten()).await;
    let mut lines = vec![format!("Session {}", described.label)];
    lines.extend(described.details());
    lines.extend(plan.and_then(|plan| plan.shares()));
    lines.extend(status::problems(&api.core).iter().map(|problem| format!("Problem: {problem}")));
    lines.join("\n")
}

/// The conversation that a command acts on.
struct Target<'a> {
    core: &'a Arc<Core>,
    conversation: &'a Arc<Conversation>,
}

impl Target<'_> {
    fn compact(&self, focus: Option<String>) -> Result<String, Refusal> {
        let focus = focus.filter(|focus| !focus.trim().is_empty());
        let limit = conversation::summary::MAX_FOCUS_CHARS;
        if focus.as_ref().is_some_and(|focus| focus.chars().count() > limit) {
            return Err(format!("the focus is too long: keep it to {limit} characters").into());
        }
        if let Some(fault) = self.core.storage.fault_notice() {
            return Err(fault.into());
        }
        let when = "The first request after it is ready carries it.";
        Ok(match self.ask_machine(Command::Compact { focus })? {
            CommandResult::Started(tokens) => {
                format!("Summarising {} in the background. {when}", Tokens(tokens))
            }
            CommandResult::AlreadyStarted => format!("A summary is being written already. {when}"),
            CommandResult::Ready => "A summary is ready. The next request carries it.".into(),
            _ => {
                "A summary starts with this session's next request: the gateway has no recent one \
                  to work from."
                    .into()
            }
        })
    }

    fn compact_all(&self) -> Result<String, Refusal> {
        Ok(match self.ask_machine(Command::CompactAll)? {
            CommandResult::Started(tokens) => format!(
                "Summarising all {} in the background, piece by piece. `pauseless off` stops it.",
                Tokens(tokens)
            ),
            _ => "A summary of the whole history starts with this session's next request.".into(),
        })
    }

    fn restore(&self) -> Result<String, Refusal> {
        let result = self.ask_machine(Command::Restore).map_err(|it| self.unless_compacted(it))?;
        let text = match result {
            CommandResult::Restoring(target) => self.describe_restore(target),
            _ => "The summary that was on its way is dropped, and the full history stays.".into(),
        };
        Ok(format!("{text} This holds until the window forces a summary, or you ask for one."))
    }

    /// `target` is `None` if no request is in memory. The answer then names the size of the last
    /// request.
    fn describe_restore(&self, target: Option<RestoreTarget>) -> String {
        let status = self.conversation.status(self.core);
        let (extent, tokens, prices, lifetime) = match target {
            Some(RestoreTarget { in_full, tokens, prices, cache_lifetime }) => {
                let extent = if in_full {
                    "the full history"
                } else {
                    "the history as far back as fits the window"
                };
                (extent, tokens, prices, cache_lifetime)
            }
            None => {
                let name = self.conversation.lock().model.clone().unwrap_or_default();
                let model = self.core.settings.get().models.get(&name, false);
                let tokens = status.client_tokens.min(model.window);
                ("as much of the history as fits the window", tokens, model.prices, None)
            }
        };
        let (sent, lifetime) = (status.sent_tokens, lifetime.unwrap_or(Lifetime::FiveMinutes));
        let cost = match prices {
            Some(prices) => {
                let price =
                    |tokens, read| Dollars(Usage::cached(tokens, read, lifetime).dollars(&prices));
                format!(
                    "At API prices that costs about {} once, to write the cache, and then {} a \
                     request in place of {}.",
                    price(tokens, 0),
                    price(tokens, tokens),
                    price(sent, sent)
                )
            }
            None => "That writes the cache anew, and makes each later request larger.".into(),
        };
        let (tokens, sent) = (Tokens(tokens), Tokens(sent));
        format!("The next request carries {extent}: about {tokens} in place of {sent}. {cost}")
    }

    fn decline(&self) -> Result<String, Refusal> {
        let text = match self.ask_machine(Command::Decline)? {
            CommandResult::Dropped => "The held summary is declined, and the full history stays.",
            _ => "No summary is held, and none will be before this session's next request.",
        };
        Ok(text.into())
    }

    async fn read_summary(&self) -> Result<String, Refusal> {
        let status = self.conversation.status(self.core);
        let (key, role) = match (status.waiting, status.in_force) {
            (Some(key), _) => (key, "waiting to be used"),
            (None, Some(key)) => (key, "in force"),
            (None, None) => return Err(self.unless_compacted(NO_SUMMARY.into())),
        };
        let storage = self.core.storage.clone();
        let head = storage.checkpoints.catalog().checkpoint(key);
        let summary = blocking(move || storage.checkpoints.summary(key)).await?;
        let (head, summary) = head.zip(summary).ok_or("this session's summary has been deleted")?;
        let covered = Tokens(head.covered_tokens);
        Ok(format!("The summary {role} ({}, of {covered}):\n\n{}", head.trigger, summary.text))
    }

    async fn describe_context(&self) -> Result<String, Refusal> {
        let (core, conversation) = (self.core.clone(), self.conversation.clone());
        let context = blocking(move || composition::of(&core, &conversation)).await?;
        let context = context.ok_or(session::NO_RECENT_REQUEST)?;
        let dialect = self.core.client_of(&self.conversation.session).dialect();
        Ok(match dialect.context_remark() {
            Some(remark) => format!("{context}\n\n{remark}"),
            None => context.to_string(),
        })
    }

    async fn switch(&self, scope: Scope, off: bool) -> Result<String, Refusal> {
        let (core, session) = (self.core, &self.conversation.session);
        let place = match scope {
            Scope::Session => {
                session.update(|session| session.record.off = off);
                "this session".to_owned()
            }
            Scope::Repository => {
                let repository = session.lock().record.repository.clone();
                // The session's folder may be a worktree that has been removed, so the repository
                // stands in.
                let folder = (session.folder().filter(|folder| folder.exists()).or(repository))
                    .ok_or("this session's folder is unknown: it was not started with hooks")?;
                let paths = core.paths.clone();
                let exclude = move || {
                    let checkout = Checkout::of(&folder);
                    config::change::exclude(&paths, &checkout, off).map(|_| checkout.repository)
                };
                let repository = blocking(exclude).await?;
                core.reload_settings().await;
                repository.display().to_string()
            }
        };
        Ok(if off {
            self.ask_machine(Command::Withdraw)?;
            format!("Compaction is off for {place}. A summary in force stays until you restore.")
        } else if self.conversation.inspect_machine(core, |_, cx| cx.is_off()) {
            format!(
                "Compaction is on for {place} itself, but still off here by another setting: \
                 `compaction.enabled`, `compaction.exclude`, or the session's own `off`."
            )
        } else {
            format!("Compaction is on for {place}.")
        })
    }

    /// If the agent has compacted the history itself, `refusal` would mislead, so that is said
    /// instead.
    fn unless_compacted(&self, refusal: Refusal) -> Refusal {
        let status = self.conversation.status(self.core);
        if status.trigger != Some(Trigger::Client) || status.in_force.is_some() {
            return refusal;
        }
        "the agent has compacted this session, so its summary is now part of the agent's own \
         history, and pauseless cannot show or undo it. `pauseless recall` searches what it replaced."
            .into()
    }

    fn ask_machine(&self, command: Command) -> Result<CommandResult, Refusal> {
        let (core, conversation) = (self.core, self.conversation);
        Ok(effects::drive(core, conversation, |machine, cx| machine.handle_command(command, cx))?)
    }
}

const NO_SUMMARY: &str = "this session has no summary";
