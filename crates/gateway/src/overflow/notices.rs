//! Telling a session where its requests go, once for each change.

use std::collections::HashMap;

use control::local_time;
use conversation::Class;
use engine::overflow::{ReachedLimit, Reason, Scope};
use parking_lot::Mutex;

use super::Overflow;
use super::blocked::Blocked;
use crate::state::{Diverted, Origin, events};

/// The last notice on each subject, by session. A session's subagents share its notices.
#[derive(Default)]
pub struct Sent(Mutex<HashMap<(String, Subject), String>>);

#[derive(PartialEq, Eq, Hash)]
enum Subject {
    /// Where the requests for this model go.
    Diversion(String),
    Blocked,
    Caveat,
    Window,
}

impl Overflow {
    pub(super) fn notify_diversion(&self, origin: &Origin, diverted: Option<&Diverted>) {
        if !matches!(origin.call.info.class, Class::Step { .. }) {
            return;
        }
        let model = origin.call.history.model();
        let subject = Subject::Diversion(model.to_string());
        let session = origin.conversation.id.session.clone();
        let Some(Diverted { call, reason }) = diverted else {
            let was_diverted = self.notices.0.lock().remove(&(session, subject)).is_some();
            if was_diverted {
                let place = if origin.call.info.login { ", on the plan" } else { "" };
                self.notify(origin, format!("overflow has ended: back on {model}{place}"));
            }
            return;
        };
        // After a notice that there is no overflow, the user is told that there is again.
        if self.notices.0.lock().remove(&(session.clone(), Subject::Blocked)).is_some() {
            self.notices.0.lock().remove(&(session, Subject::Diversion(model.to_string())));
        }
        let place = match &call.diversion {
            Some(diversion) => format!("at {}", diversion.provider()),
            None => "on the same plan".into(),
        };
        let text = format!(
            "overflow: this conversation now goes to {} {place}. {}",
            call.history.model(),
            outlook(reason)
        );
        self.notify_once(origin, subject, text, Some(reason));
        let (settings, adapter) = (self.core.settings.get(), self.app(origin).overflow());
        let for_all_models = reason.limit().is_none_or(|limit| limit.scope == Scope::All);
        if call.diversion.is_some()
            && let Ok(adapter) = adapter
            && let Some(secondary) = settings.secondary(adapter.slot())
            && let Some(text) =
                adapter.caveat(&settings, &secondary, &origin.call.history, for_all_models)
        {
            self.notify_once(origin, Subject::Caveat, text, Some(reason));
        }
    }

    pub(super) fn notify_blocked(&self, origin: &Origin, blocked: &Blocked, reason: &Reason) {
        if origin.call.info.class != Class::Side {
            let text = format!("no overflow: {blocked}. {}", outlook(reason));
            self.notify_once(origin, Subject::Blocked, text, Some(reason));
        }
    }

    /// The client's own message for a prompt that is too long does not say whose window it is.
    pub(super) fn notify_too_long(&self, origin: &Origin, text: &str) {
        self.notify_once(origin, Subject::Window, format!("overflow: {text}"), None);
    }

    fn notify_once(
        &self,
        origin: &Origin,
        subject: Subject,
        text: String,
        reason: Option<&Reason>,
    ) {
        let mut sent = self.notices.0.lock();
        if sent.len() > MAX_SENT_NOTICES {
            sent.clear();
        }
        let last = sent.insert((origin.conversation.id.session.clone(), subject), text.clone());
        drop(sent);
        if last.as_ref() != Some(&text) {
            // A notice that a limit has caused is out of date once that limit has reset.
            let until = reason.and_then(|reason| reason.limit()?.resets);
            events::note_always(&self.core, &origin.conversation, text, until);
        }
    }

    /// Shows a notice even with `compaction.notices` off: the user must know where their work goes.
    fn notify(&self, origin: &Origin, text: String) {
        events::note_always(&self.core, &origin.conversation, text, None);
    }
}

/// A sentence that says when the plan is back.
pub fn outlook(reason: &Reason) -> String {
    match reason {
        Reason::Limit(ReachedLimit { kind, resets: Some(resets), .. }) => {
            format!("The {kind} resets {}.", local_time(*resets))
        }
        Reason::Limit(ReachedLimit { kind, .. }) => {
            format!("The {kind} is reached, with no reset time; it is tried every few minutes.")
        }
        Reason::Forced => "Overflow is forced on; `pauseless overflow auto` ends that.".into(),
        Reason::Sealed => "The plan cannot read an agent's message that was encrypted on the key. \
                           A new session starts on the plan."
            .into(),
    }
}

const MAX_SENT_NOTICES: usize = 4_096;
