//! The times for which a conversation stays away from the secondary, or from the plan.

use std::collections::HashMap;
use std::time::Duration;

use conversation::{Class, ConversationId};
use jiff::Timestamp;

use super::limits::RECHECK;
use crate::time::elapsed;

#[derive(Default)]
pub struct Cooldowns {
    /// When and how the secondary failed too late for the client to get the plan's error whole. A
    /// conversation's steps (`true`) and its other requests cool down apart.
    secondary: HashMap<(ConversationId, bool), (Timestamp, String)>,
    /// When the plan could not read an item that was made on the secondary.
    plan: HashMap<ConversationId, Timestamp>,
}

impl Cooldowns {
    /// Keeps such requests from the secondary, so that the client's retry gets the plan's error.
    pub fn start_for_secondary(
        &mut self,
        id: &ConversationId,
        class: Class,
        failure: String,
        now: Timestamp,
    ) {
        self.secondary.retain(|_, (since, _)| elapsed(*since, now) < SECONDARY_COOLDOWN);
        self.secondary.insert(key(id, class), (now, failure));
    }

    /// The failure that keeps such a request from the secondary now, if there is one.
    pub fn of_secondary(&self, id: &ConversationId, class: Class, now: Timestamp) -> Option<&str> {
        let (since, failure) = self.secondary.get(&key(id, class))?;
        (elapsed(*since, now) < SECONDARY_COOLDOWN).then_some(failure)
    }

    /// Keeps the conversation from the plan, which cannot read its history. A summary or a rewind
    /// can remove the unreadable item, so the plan is tried again after a while.
    pub fn start_for_plan(&mut self, id: &ConversationId, now: Timestamp) {
        self.plan.retain(|_, since| elapsed(*since, now) < RECHECK);
        self.plan.insert(id.clone(), now);
    }

    pub fn avoids_plan(&self, id: &ConversationId, now: Timestamp) -> bool {
        self.plan.get(id).is_some_and(|since| elapsed(*since, now) < RECHECK)
    }
}

fn key(id: &ConversationId, class: Class) -> (ConversationId, bool) {
    (id.clone(), matches!(class, Class::Step { .. }))
}

/// The client's retry comes within this time.
const SECONDARY_COOLDOWN: Duration = Duration::from_secs(30);
