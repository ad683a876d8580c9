//! An event as the control API and the user's own command get it.

pub use engine::event::EventKind;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Event {
    pub time: Timestamp,
    pub session: String,
    pub agent: Option<String>,
    #[serde(flatten)]
    pub kind: EventKind,
}
