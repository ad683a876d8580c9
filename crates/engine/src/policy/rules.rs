//! The settings that spending decisions go by.

use std::time::Duration;

use config::Settings;
use config::compaction::{Form, Threshold};
use config::idle::Idle;

/// The settings that the policy obeys. They may differ from one call to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    /// If this is false, a summary starts only when the user asks for one.
    pub summaries: bool,
    pub threshold: Threshold,
    pub min_interval: Duration,
    /// A summary may be asked for in the signed form.
    pub signed: bool,
    pub idle: Idle,
}

impl From<&Settings> for Rules {
    fn from(settings: &Settings) -> Self {
        Self {
            summaries: settings.compaction.enabled,
            threshold: settings.compaction.threshold,
            min_interval: settings.compaction.min_interval.0,
            signed: settings.compaction.form == Form::Auto,
            idle: settings.idle,
        }
    }
}
