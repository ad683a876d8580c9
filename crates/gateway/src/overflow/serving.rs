//! Who answers each session while it overflows.

use std::collections::HashMap;

use config::overflow::Mode;
use control::overflow::Serving;
use conversation::Class;
use engine::overflow::Reason;
use parking_lot::Mutex;

use super::Overflow;
use crate::state::{Diverted, Origin};

/// The sessions whose main conversation had its last step diverted.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, LastStep>>);

#[derive(Clone)]
struct LastStep {
    provider: Option<String>,
    model: String,
    reason: Reason,
}

impl Sessions {
    pub fn record(&self, origin: &Origin, diverted: Option<&Diverted>) {
        let id = &origin.conversation.id;
        if id.agent.is_some() || !matches!(origin.call.info.class, Class::Step { .. }) {
            return;
        }
        let mut sessions = self.0.lock();
        let Some(Diverted { call, reason }) = diverted else {
            sessions.remove(&id.session);
            return;
        };
        if sessions.len() > MAX_SESSIONS {
            sessions.clear();
        }
        let step = LastStep {
            provider: call.diversion.as_ref().map(|diversion| diversion.provider().to_owned()),
            model: call.history.model().into_owned(),
            reason: reason.clone(),
        };
        sessions.insert(id.session.clone(), step);
    }
}

impl Overflow {
    /// Who answers the session. `None` as soon as its next request would try the plan again.
    pub fn serving(&self, session: &str) -> Option<Serving> {
        let LastStep { provider, model, reason } = self.sessions.0.lock().get(session)?.clone();
        let settings = self.core.settings.get();
        let lasts = match settings.overflow.mode {
            Mode::Off => false,
            Mode::On => true,
            Mode::Auto if reason == Reason::Sealed => true,
            Mode::Auto => reason.limit().is_some_and(|limit| limit.holds(self.core.now())),
        };
        (lasts && settings.overflow.is_set_up()).then(|| Serving {
            provider,
            model,
            spent_today: self.spent_today().unwrap_or_default(),
            daily_cap: settings.overflow.daily_cap.0,
            limit: reason.limit().map(|limit| limit.kind.to_string()),
            resets: reason.limit().and_then(|limit| limit.resets),
        })
    }
}

const MAX_SESSIONS: usize = 4_096;
