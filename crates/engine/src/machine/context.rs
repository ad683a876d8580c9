//! What lies outside one conversation, and comes with each input to its machine.

use config::models::Model;
use jiff::Timestamp;

use crate::catalog::Catalog;
use crate::learned::Feature;
use crate::policy::Rules;
use crate::quirks::{Forms, Quirks};
use crate::request::{ProviderKind, RequestFacts};

/// The time, the settings, and the state that all conversations share. Any of them may differ from
/// one input to the next.
pub struct Context<'a> {
    /// The wall clock, which may jump either way.
    pub now: Timestamp,
    pub rules: Rules,
    pub session: SessionFacts,
    pub catalog: &'a mut Catalog,
    pub quirks: &'a mut Quirks,
}

impl Context<'_> {
    /// Whether the user has turned compaction off, everywhere or for this session.
    pub fn is_off(&self) -> bool {
        !self.rules.summaries || self.session.off
    }

    /// The request's model, with the window that the upstream has named or shown.
    pub(super) fn model(&self, facts: RequestFacts) -> Model {
        Model { window: self.window(facts), ..facts.model }
    }

    pub(super) fn window(&self, facts: RequestFacts) -> u64 {
        self.quirks.window(facts, self.now)
    }

    pub(super) fn max_bytes(&self, facts: RequestFacts) -> u64 {
        self.quirks.limits.max_bytes(facts, self.now)
    }

    /// The forms of a stored summary that are worth trying for this request.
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
            && (facts.provider == ProviderKind::Translated
                || self.supports(Feature::SignedSummary, facts) == Some(true))
    }

    pub(super) fn supports(&self, feature: Feature, facts: RequestFacts) -> Option<bool> {
        self.quirks.limits.supports(feature, facts, self.now)
    }
}

/// What is known of the conversation's session, and of the gateway that serves it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SessionFacts {
    pub is_subagent: bool,
    /// The session is a fork that pauseless started. Such a fork gets no background work.
    pub is_own_fork: bool,
    /// The session's client is known to be running.
    pub open: bool,
    /// A person sits at the client.
    pub attended: bool,
    /// Compaction is off for the session or its folder.
    pub off: bool,
    /// The user has had the session forgotten, so only what a summary replaces is archived.
    pub is_forgotten: bool,
    pub has_pins: bool,
    /// The client is known to compact by itself when it is told that a request is too long.
    pub client_compacts: bool,
    /// The client asks its hook before it compacts by itself, and can be told to put that off at
    /// every step.
    pub client_defers: bool,
    /// The client goes on after its hook has blocked a compaction. This can hold without
    /// `client_defers`, where blocking at every step would run a hook of the user's each time.
    pub client_sends_when_blocked: bool,
    /// A hash of the session's folder. Sessions in one folder mostly share the client's settings.
    pub folder: u64,
    /// False if the user has turned off the client's own idle compaction.
    pub idle_compaction: bool,
    /// The user's floor for the client's own idle compaction, which replaces `idle.floor`.
    pub idle_floor: Option<u64>,
    /// The gateway knows the session's environment, and so can run the user's compaction hooks.
    pub can_run_hooks: bool,
    /// The gateway could store a summary now.
    pub can_store: bool,
    /// The gateway is finishing its last replies.
    pub stopping: bool,
}

impl Default for SessionFacts {
    /// An open main conversation, with nothing in the way of a summary.
    fn default() -> Self {
        Self {
            is_subagent: false,
            is_own_fork: false,
            open: true,
            attended: true,
            off: false,
            is_forgotten: false,
            has_pins: false,
            client_compacts: true,
            client_defers: false,
            client_sends_when_blocked: false,
            folder: 0,
            idle_compaction: true,
            idle_floor: None,
            can_run_hooks: false,
            can_store: true,
            stopping: false,
        }
    }
}
