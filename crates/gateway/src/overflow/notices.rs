//! Telling a session where its requests go, once for each change.

use std::collections::HashMap;

use config::units::Tokens;
use control::local_time;
use conversation::Class;
use engine::overflow::{Limit, Scope};
use parking_lot::Mutex;
use wire::error::Cause;

use super::{Detour, Link};
use crate::Gateway;
use crate::messages::Call;
use crate::state::Conversation;

/// What each session was last told of each subject. Its subagents share it.
#[derive(Default)]
pub struct Told(Mutex<HashMap<(String, Subject), String>>);

#[derive(PartialEq, Eq, Hash)]
enum Subject {
    /// The requests for this model.
    Detour(String),
    Objection,
    AutoMode,
    Window,
}

impl Gateway {
    /// `served` has been answered in place of `asked`.
    pub(crate) fn tell_of_way(&self, conversation: &Conversation, asked: &Call, served: &Call) {
        let untouched = served.detour.is_none() && self.overflow.told.0.lock().is_empty();
        if untouched || !matches!(asked.class, Class::Step { .. }) {
            return;
        }
        let (model, stand_in) = (asked.history.request().model(), served.history.request().model());
        let subject = Subject::Detour(model.to_string());
        let Some(Detour { limit, link }) = &served.detour else {
            if self
                .overflow
                .told
                .0
                .lock()
                .remove(&(conversation.id.session.clone(), subject))
                .is_some()
            {
                self.tell(conversation, format!("overflow has ended: back on {model}"));
            }
            return;
        };
        let place = link
            .as_ref()
            .map_or("on the same plan".into(), |it| format!("at {}", it.secondary.name));
        let text = format!(
            "overflow: this conversation now goes to {stand_in} {place}. {}",
            outlook(limit.as_ref())
        );
        self.tell_once(conversation, subject, text);
        let in_auto_mode = asked.history.request().field("safeguards").is_some();
        if let Some(link) = link.as_ref().filter(|link| in_auto_mode && link.translates()) {
            self.tell_once(conversation, Subject::AutoMode, self.auto_mode(link, limit.as_ref()));
        }
    }

    pub(super) fn tell_of_objection(
        &self,
        conversation: &Conversation,
        call: &Call,
        objection: &str,
        limit: Option<&Limit>,
    ) {
        if matches!(call.class, Class::Step { .. }) {
            let text = format!("no overflow: {objection}. {}", outlook(limit));
            self.tell_once(conversation, Subject::Objection, text);
        }
    }

    /// The client's own message for a prompt that is too long does not say whose window it is.
    pub(crate) fn tell_of_misfit(&self, conversation: &Conversation, call: &Call, cause: Cause) {
        if let (Some(link), Cause::TooLong(Some(excess))) = (call.link(), cause) {
            let text = format!(
                "overflow: the request cannot be made to fit the {} window of {} at {}; if that takes more, set `overflow.window`",
                Tokens(excess.window),
                link.target.id,
                link.secondary.name
            );
            self.tell_once(conversation, Subject::Window, text);
        }
    }

    /// The gateway gives no verdict itself, so Claude Code falls back on its own classifier.
    fn auto_mode(&self, link: &Link, limit: Option<&Limit>) -> String {
        let stand_in = self.settings.get().overflow_target(&link.secondary, CLASSIFIER, false).id;
        let judge = match limit.is_none_or(|limit| limit.scope == Scope::All) {
            true => format!("{stand_in} answers them while overflow lasts"),
            false => "they stay on the plan while it takes them".into(),
        };
        format!(
            "auto mode: Anthropic's safety check does not run at {}. Claude Code now checks \
             actions with requests of its own, and {judge}. Shift+Tab picks another mode",
            link.secondary.name
        )
    }

    fn tell_once(&self, conversation: &Conversation, subject: Subject, text: String) {
        let mut told = self.overflow.told.0.lock();
        if told.len() > MAX_SENT_NOTICES {
            told.clear();
        }
        let last = told.insert((conversation.id.session.clone(), subject), text.clone());
        drop(told);
        if last.as_ref() != Some(&text) {
            self.tell(conversation, text);
        }
    }

    /// Who has turned off the notices of summaries must still learn where their work goes.
    fn tell(&self, conversation: &Conversation, text: String) {
        if !self.settings.get().compaction.notices {
            conversation
                .parent
                .as_deref()
                .unwrap_or(conversation)
                .lock()
                .notices
                .push_back(text.clone());
        }
        self.note(conversation, text);
    }
}

/// When the plan is back.
pub fn outlook(limit: Option<&Limit>) -> String {
    match limit.map(|limit| (&limit.kind, limit.resets)) {
        Some((kind, Some(resets))) => format!("The {kind} resets {}.", local_time(resets)),
        Some((kind, None)) => {
            format!("The {kind} is reached, with no reset time; it is tried every few minutes.")
        }
        None => "Overflow is forced on; `pauseless overflow auto` ends that.".into(),
    }
}

/// The model that Claude Code asks whether an action is safe.
const CLASSIFIER: &str = "claude-sonnet-5";
const MAX_SENT_NOTICES: usize = 4_096;
