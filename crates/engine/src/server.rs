//! What servers other than the vendors' own say of themselves, and which of them cannot run two
//! requests at once.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

/// The server and the model that a request goes to, as opaque ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ServedModel {
    pub server: u64,
    pub model: u64,
    /// The server is the model's maker's own API, whose contract is documented.
    pub is_vendor: bool,
}

/// What a server says of a model that it serves.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Description {
    /// The model's window, in tokens.
    pub window: Option<u64>,
    /// The server runs the model itself, in memory that all requests share. A second request
    /// would evict the first one's cache, or overflow that memory and end both.
    pub is_local: bool,
}

#[derive(Debug, Default)]
pub struct Servers {
    models: HashMap<ServedModel, Known>,
    /// When each model last failed a request because it ran beside one of the gateway's.
    collisions: HashMap<ServedModel, Timestamp>,
}

#[derive(Debug, Default)]
struct Known {
    asked: Timestamp,
    has_answered: bool,
    description: Description,
    /// The server has served more than the window that it names.
    understates_window: bool,
}

impl Servers {
    /// Whether the server is to be asked for its description now. It may have been loading its
    /// model when it was last asked, and a local server may be started again with another window.
    pub fn is_query_due(&self, served: ServedModel, now: Timestamp) -> bool {
        self.models.get(&served).is_none_or(|known| {
            let interval = match (known.has_answered, known.description.is_local) {
                (false, _) => RETRY_INTERVAL,
                (true, true) => LOCAL_QUERY_INTERVAL,
                (true, false) => QUERY_INTERVAL,
            };
            now.duration_since(known.asked).unsigned_abs() >= interval
        })
    }

    pub fn handle_query(&mut self, served: ServedModel, now: Timestamp) {
        let known = self.models.entry(served).or_default();
        (known.asked, known.has_answered) = (now, false);
    }

    /// The server has answered. An answer that says nothing keeps what was known.
    pub fn handle_description(&mut self, served: ServedModel, description: Description) {
        let known = self.models.entry(served).or_default();
        known.has_answered = true;
        if description != Description::default() && description != known.description {
            tracing::debug!(?served, ?description, "a server has described itself");
            (known.description, known.understates_window) = (description, false);
        }
    }

    /// The server has served a prompt of this many tokens.
    pub(crate) fn handle_served(&mut self, served: ServedModel, tokens: u64) {
        if let Some(known) = self.models.get_mut(&served) {
            known.understates_window |= known.description.window.is_some_and(|it| tokens > it);
        }
    }

    pub(crate) fn handle_collision(&mut self, served: ServedModel, now: Timestamp) {
        self.collisions.insert(served, now);
    }

    /// What the server has said of this model, as far as that has proved true.
    pub fn description(&self, served: ServedModel) -> Description {
        self.models.get(&served).map_or_else(Description::default, |known| Description {
            window: known.description.window.filter(|_| !known.understates_window),
            ..known.description
        })
    }

    /// Whether each of the gateway's own requests must have the server to itself.
    pub fn is_serial(&self, served: ServedModel, now: Timestamp) -> bool {
        let is_recent =
            |time: &Timestamp| now.duration_since(*time).unsigned_abs() < COLLISION_MEMORY;
        self.description(served).is_local || self.collisions.get(&served).is_some_and(is_recent)
    }
}

const RETRY_INTERVAL: Duration = Duration::from_secs(10);
const QUERY_INTERVAL: Duration = Duration::from_hours(1);
const LOCAL_QUERY_INTERVAL: Duration = Duration::from_mins(1);
const COLLISION_MEMORY: Duration = Duration::from_hours(24);
