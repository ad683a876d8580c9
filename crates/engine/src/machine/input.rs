//! What goes into a [`Machine`](super::Machine).

use std::sync::Arc;
use std::time::Duration;

use config::models::Model;
use conversation::quota::Allowance;
use conversation::{Cause, Class, Digest, Spec, Unusable};
use jiff::Timestamp;

use crate::catalog::Catalog;
use crate::cost::{Billing, Lifetime, Usage};
use crate::history::HistoryIndex;
use crate::learned::{Feature, Limit};
use crate::policy::Rules;
use crate::problem::Quoted;
use crate::quirks::{Account, Forms, Quirks};
use crate::server::ServedModel;

/// One request of the client's.
pub trait Request {
    type History: HistoryIndex;

    fn history(&self) -> &Self::History;
    fn facts(&self) -> RequestFacts;
}

impl<R: Request> Request for Arc<R> {
    type History = R::History;

    fn history(&self) -> &R::History {
        R::history(self)
    }

    fn facts(&self) -> RequestFacts {
        R::facts(self)
    }
}

/// What the machine needs to know of a request besides its history.
#[derive(Clone, Copy, Debug)]
pub struct RequestFacts {
    pub class: Class,
    pub account: Account,
    /// A hash of its conversation's id.
    pub conversation: u64,
    pub served: ServedModel,
    /// The window that the settings give for its model, and its API rates with any premium.
    pub model: Model,
    pub billing: Billing,
    /// It is on a subscription that does not cover it, and is paid from usage credits.
    pub uses_credits: bool,
    /// It is a compaction that the client has started because of the context's size, or its age.
    pub is_auto_compaction: bool,
    /// It has a token that continues the last reply, and holds only in that reply's view.
    pub resumes_reply: bool,
    /// How long its prompt stays cached. `None` turns idle work off.
    pub cache_lifetime: Option<Lifetime>,
    pub destination: Destination,
    pub limits: Limits,
    /// Its size as a fraction of the largest body that the gateway takes.
    pub body_fill: f64,
    /// It has fields that our own requests can do without.
    pub has_optional_fields: bool,
}

/// The limits of a client and of its API.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The client compacts by itself when its context comes this close to the window.
    pub reserve_tokens: u64,
    /// It also does at this fraction of the window.
    pub max_fill: f64,
    /// The context at which the user's settings make it compact, if they do so sooner.
    pub client_cap: Option<u64>,
    /// The window that a model is taken to have once it has served more than its listed one.
    pub long_window: Option<u64>,
    /// What the upstream takes in one request.
    pub max_bytes: u64,
    pub max_media: u32,
    /// These mean what they mean in [`Spec`].
    pub idle_floor_tokens: Option<u64>,
    pub signs_summaries: bool,
    pub takes_our_summary: bool,
    pub compacts_when_too_long: bool,
    pub ignores_stale_thinking: bool,
}

impl Limits {
    /// The context at which the client compacts by itself. A window too small for its usual reserve
    /// keeps the same share free.
    pub fn client_limit(&self, window: u64) -> u64 {
        let by_reserve = window - self.reserve_tokens.min(window / 6);
        let by_fill = (window as f64 * self.max_fill) as u64;
        by_reserve.min(by_fill).min(self.client_cap.unwrap_or(u64::MAX))
    }
}

impl From<&Spec> for Limits {
    fn from(spec: &Spec) -> Self {
        let api = spec.api.spec();
        Self {
            reserve_tokens: spec.reserve_tokens,
            max_fill: spec.max_fill,
            client_cap: None,
            long_window: spec.long_window_tokens,
            max_bytes: api.request_limits.bytes,
            max_media: api.request_limits.media_items,
            idle_floor_tokens: spec.idle_floor_tokens,
            signs_summaries: api.signs_summaries,
            takes_our_summary: spec.takes_our_summary,
            compacts_when_too_long: spec.compacts_when_too_long,
            ignores_stale_thinking: api.ignores_stale_thinking,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Primary,
    /// A secondary that speaks the client's own API.
    Secondary,
    /// A secondary for which requests are translated. It takes no signed summary.
    Translated,
}

/// What lies outside one conversation. It may differ from one input to the next.
pub struct Context<'a> {
    /// The wall clock, which may jump either way.
    pub now: Timestamp,
    pub rules: Rules,
    pub session: SessionFacts,
    pub catalog: &'a mut Catalog,
    pub quirks: &'a mut Quirks,
}

impl Context<'_> {
    /// The request's model, with the window that the upstream has named or shown.
    pub fn model(&self, facts: RequestFacts) -> Model {
        Model { window: self.quirks.window(facts, self.now), ..facts.model }
    }

    /// What the upstream takes in one request, or less if it has refused that much.
    pub fn max_bytes(&self, facts: RequestFacts) -> u64 {
        let learned = [Limit::Bytes, Limit::ConversationBytes]
            .map(|limit| self.quirks.limits.get(limit, facts, self.now));
        learned.into_iter().flatten().fold(facts.limits.max_bytes, u64::min)
    }

    pub(super) fn forms(&self, facts: RequestFacts) -> Forms {
        let forms = self.quirks.forms(facts.account, self.now);
        Forms {
            signed: forms.signed && self.takes_signed(facts),
            stale_thinking: facts.limits.ignores_stale_thinking && forms.tail_thinking,
            ..forms
        }
    }

    /// Whether a signed summary may go where this request goes. A server that does not know the
    /// block drops it and answers, so the model would lose the whole history without any error. The
    /// translation for a secondary writes the block as text.
    pub(super) fn takes_signed(&self, facts: RequestFacts) -> bool {
        self.rules.signed
            && (facts.destination == Destination::Translated
                || self.supports(Feature::SignedSummary, facts) == Some(true))
    }

    pub(super) fn supports(&self, feature: Feature, facts: RequestFacts) -> Option<bool> {
        self.quirks.limits.supports(feature, facts, self.now)
    }

    /// Whether the user has turned compaction off, everywhere or here.
    pub fn is_off(&self) -> bool {
        !self.rules.summaries || self.session.off
    }
}

impl Quirks {
    /// The window of the request's model. A local server knows its own exactly, while a gateway may
    /// only repeat a table, so an error that named a size also bounds what a gateway says.
    pub fn window(&self, facts: RequestFacts, now: Timestamp) -> u64 {
        let told = self.servers.description(facts.served);
        let is_exact = told.is_local && told.window.is_some();
        let (named, inferred) = match is_exact {
            true => (None, None),
            false => (
                self.limits.get(Limit::Window, facts, now),
                self.limits.get(Limit::ConversationWindow, facts, now),
            ),
        };
        [told.window, inferred]
            .into_iter()
            .flatten()
            .fold(named.unwrap_or(facts.model.window), u64::min)
    }
}

/// What is known of the conversation's session, and of the gateway that serves it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SessionFacts {
    pub is_subagent: bool,
    /// It is a fork that pauseless started, which gets no background work.
    pub is_own_fork: bool,
    /// Its client is known to be running.
    pub open: bool,
    /// A person sits at the client.
    pub attended: bool,
    /// Compaction is off for the session or its folder.
    pub off: bool,
    /// The client is known to compact by itself when it is told that a request is too long.
    pub client_compacts: bool,
    /// The client asks before it compacts by itself, and goes on if [it is put off](Hook::Compacting).
    pub client_defers: bool,
    /// The client goes on after a blocked compaction, even if that is not to be done at every step.
    pub client_sends_when_blocked: bool,
    /// A hash of its folder. Sessions in one folder mostly share the client's settings.
    pub folder: u64,
    /// False if the user has turned off the client's own idle compaction.
    pub idle_compaction: bool,
    /// The user's floor for the client's own idle compaction, which replaces ours.
    pub idle_floor: Option<u64>,
    /// A summary could be stored now.
    pub can_store: bool,
    /// The gateway is finishing its last replies.
    pub stopping: bool,
}

impl Default for SessionFacts {
    /// An open main conversation, with nothing in the way.
    fn default() -> Self {
        Self {
            is_subagent: false,
            is_own_fork: false,
            open: true,
            attended: true,
            off: false,
            client_compacts: true,
            client_defers: false,
            client_sends_when_blocked: false,
            folder: 0,
            idle_compaction: true,
            idle_floor: None,
            can_store: true,
            stopping: false,
        }
    }
}

/// An upstream's error, without its words, which may quote the conversation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rejection {
    pub status: u16,
    pub cause: Cause,
    /// The same request may well succeed later, or with the client's next token.
    pub is_transient: bool,
    pub retry_after: Option<Duration>,
    /// Its headers report a subscription's limits.
    pub reports_quota: bool,
}

impl Rejection {
    pub fn transient(status: u16, cause: Cause, retry_after: Option<Duration>) -> Self {
        Self { status, cause, is_transient: true, retry_after, reports_quota: false }
    }

    /// The service cannot handle a signed summary just now. The API's guide says to try again.
    pub(super) fn is_summary_outage(&self) -> bool {
        self.cause == Cause::Compaction && self.status >= 500
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplyEvent {
    /// The upstream has taken the request. A subscription says how much of its limits is used.
    Accepted(Option<Allowance>),
    /// The size of the prompt, in tokens.
    Usage(u64),
    /// The reply has ended with no usage, or with this count of its prompt, which
    /// [cannot be true](crate::view::ResolvedView::can_have_tokens).
    Uncounted(Option<u64>),
    /// An error with this cause has ended the reply half way.
    Broken(Cause),
    /// The prompt and the reply have filled the window, which ended the reply.
    CutByWindow,
}

/// How a request ended. A whole reply has its fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The client owes a tool's result, so the conversation is sure to go on.
    ToolCall(Digest),
    TurnOver(Digest),
    /// An error, or the client hung up.
    Failed,
}

impl Ending {
    pub(super) fn fingerprint(self) -> Option<Digest> {
        match self {
            Self::ToolCall(fingerprint) | Self::TurnOver(fingerprint) => Some(fingerprint),
            Self::Failed => None,
        }
    }
}

/// A summary that the model has written. Its text stays with the caller.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draft {
    pub signed: bool,
    /// The size of the summary and the carried state together.
    pub inserted_bytes: u64,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SummaryFailure {
    /// With the upstream's words, which are masked and quote nothing of the conversation.
    #[error("the request drew a {}{}{}", .0.status, advice(.0.cause), Quoted(.1))]
    Rejected(Rejection, String),
    #[error(transparent)]
    Unusable(#[from] Unusable),
    /// The upstream ignored the request for a signed summary, and went on with the conversation.
    #[error("the reply held no summary")]
    NotSigned,
    #[error("the upstream stayed silent")]
    Silent,
    #[error("a hook of yours blocked it")]
    Blocked,
    #[error("it would save too little")]
    SavesLittle,
    #[error("{0}")]
    Storage(String),
    #[error("a fault in pauseless")]
    Panicked,
    #[error("the upstream rejected it in every form")]
    Unsendable,
}

impl SummaryFailure {
    /// What the user can do about it. `None` for a failure that the user has chosen.
    pub(super) fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::Blocked => return None,
            Self::Unusable(_) | Self::NotSigned => {
                "`pauseless compact` tries again; if this model cannot write one, use a stronger \
                 one, or type /compact"
            }
            Self::SavesLittle => "the next one starts when the context has grown",
            Self::Storage(_) => "`pauseless doctor` checks the storage",
            _ => "it is tried again later, or now with `pauseless compact`",
        })
    }
}

fn advice(cause: Cause) -> &'static str {
    match cause {
        Cause::Unauthorized => ", so the next waits for the client's next token",
        Cause::Limit => ", a limit",
        Cause::TooLong(_) | Cause::TooLarge => ", too long",
        _ => "",
    }
}

/// How a keep-warm request came out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warming {
    Served(Usage),
    Rejected(Rejection),
    /// The model wrote a reply, although the request asked for none.
    Ignored,
    /// It could not be made, or its reply had no usage.
    Failed,
}

/// What the client's hooks report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Started,
    /// The client is about to compact by itself.
    Compacting,
    /// The client has replaced its history with a summary.
    Compacted,
    Prompt,
    /// The user did something that sends no request.
    UserAction,
    /// The session has ended, or its client is gone.
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Compact {
        focus: Option<String>,
    },
    /// Summarise the whole history, with the part that was left unsummarised.
    CompactAll,
    Restore,
    /// Turn down the idle summary that is held or still to come.
    Decline,
    /// Drop the summary that is on its way, because compaction was turned off.
    Withdraw,
}
