//! Telling a session where its requests go, once for each change.

use std::collections::HashMap;

use claude::secondary::diverting;
use config::units::Tokens;
use control::local_time;
use conversation::Class;
use engine::overflow::{Limit, Scope};
use parking_lot::Mutex;

use super::Overflow;
use super::routing::Blocked;
use crate::state::{ClientRequest, Diversion, Diverted, Origin, events};

/// The last notice on each subject, by session. A session's subagents share it.
#[derive(Default)]
pub struct Sent(Mutex<HashMap<(String, Subject), String>>);

#[derive(PartialEq, Eq, Hash)]
enum Subject {
    /// Where the requests for this model go.
    Destination(String),
    Blocked,
    AutoMode,
    Window,
}

impl Overflow {
    pub(super) fn notify_destination(&self, origin: &Origin, diverted: Option<&Diverted>) {
        if !matches!(origin.call.info.class, Class::Step { .. }) {
            return;
        }
        let model = origin.call.history.model();
        let subject = Subject::Destination(model.to_string());
        let Some(Diverted { call, limit }) = diverted else {
            let session = origin.conversation.id.session.clone();
            let was_diverted = self.notices.0.lock().remove(&(session, subject)).is_some();
            if was_diverted {
                self.notify(origin, format!("overflow has ended: back on {model}"));
            }
            return;
        };
        let place = match &call.diversion {
            Some(diversion) => format!("at {}", diversion.provider()),
            None => "on the same plan".into(),
        };
        let text = format!(
            "overflow: this conversation now goes to {} {place}. {}",
            call.history.model(),
            outlook(limit.as_ref())
        );
        self.notify_once(origin, subject, text);
        if let Some(diversion) = &call.diversion
            && diversion.is_translated()
            && diverting::is_in_auto_mode(&origin.call.history)
            && let Some(text) = self.auto_mode(&**diversion, limit.as_ref())
        {
            self.notify_once(origin, Subject::AutoMode, text);
        }
    }

    pub(super) fn notify_blocked(&self, origin: &Origin, reason: &Blocked, limit: Option<&Limit>) {
        if matches!(origin.call.info.class, Class::Step { .. }) {
            let text = format!("no overflow: {reason}. {}", outlook(limit));
            self.notify_once(origin, Subject::Blocked, text);
        }
    }

    /// The client's own message for a prompt that is too long does not say whose window it is.
    pub(super) fn notify_too_long(&self, origin: &Origin, call: &ClientRequest, window: u64) {
        let Some(diversion) = &call.diversion else { return };
        let text = format!(
            "overflow: the request cannot be made to fit the {} window of {} at {}; if that takes more, set `overflow.window`",
            Tokens(window),
            call.history.model(),
            diversion.provider()
        );
        self.notify_once(origin, Subject::Window, text);
    }

    /// The gateway gives no verdict itself, so Claude Code falls back on its own classifier.
    fn auto_mode(&self, diversion: &dyn Diversion, limit: Option<&Limit>) -> Option<String> {
        let mut judge = None;
        if limit.is_none_or(|limit| limit.scope == Scope::All) {
            let settings = self.core.settings.get();
            let secondary = settings.overflow.secondary()?;
            judge = Some(settings.overflow_target(&secondary, diverting::CLASSIFIER, false).id);
        }
        Some(diverting::auto_mode_notice(diversion.provider(), judge.as_deref()))
    }

    fn notify_once(&self, origin: &Origin, subject: Subject, text: String) {
        let mut sent = self.notices.0.lock();
        if sent.len() > MAX_SENT_NOTICES {
            sent.clear();
        }
        let last = sent.insert((origin.conversation.id.session.clone(), subject), text.clone());
        drop(sent);
        if last.as_ref() != Some(&text) {
            self.notify(origin, text);
        }
    }

    /// These are shown even with `compaction.notices` off: the user must know where their work goes.
    fn notify(&self, origin: &Origin, text: String) {
        events::note_always(&self.core, &origin.conversation, text);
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

const MAX_SENT_NOTICES: usize = 4_096;
