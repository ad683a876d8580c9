//! An event as the control API and the user's own command get it.

pub use engine::event::EventKind;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Event {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub session: String,
    pub agent: Option<String>,
    #[serde(flatten)]
    pub kind: EventKind,
}
