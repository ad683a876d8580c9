//! The context at which the client compacts by itself.

use config::models::{is_listed, plain_name};
use serde::{Deserialize, Serialize};

/// What the user's settings of the client say. The default says nothing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ClientLimits {
    /// Windows for single models, by id or family. The first that matches replaces `window`.
    pub model_windows: Vec<(String, u64)>,
    /// The window to keep within.
    pub window: Option<u64>,
    /// A cap on all windows.
    pub max_window: Option<u64>,
    /// The window that it assumes for a model that it does not know.
    pub unlisted_window: Option<u64>,
    /// The share of the window, less the room for output, at which it compacts.
    pub share: Option<f64>,
    pub max_output: Option<u64>,
    /// The gateway can make it put off a compaction, and it then sends a context of any size.
    pub can_defer: bool,
}

impl ClientLimits {
    /// The context at which the client compacts, with a model of this id and window.
    pub fn limit(&self, model: &str, window: u64) -> u64 {
        let name = plain_name(&model.to_lowercase().replace("[1m]", ""));
        let is_for_model = |key: &str| {
            let key = plain_name(&key.to_lowercase().replace("[1m]", ""));
            key == name || name.split('-').nth(1) == Some(&key)
        };
        let own = self.model_windows.iter().find(|(key, _)| is_for_model(key));
        let chosen = own.map(|(_, window)| *window).or(self.window);
        let assumed = if is_listed(&name) { None } else { self.unlisted_window };
        let window =
            [chosen, self.max_window, assumed].into_iter().flatten().fold(window, u64::min);

        let output = self.max_output.map_or(OUTPUT_RESERVE, |tokens| tokens.min(OUTPUT_RESERVE));
        let by_share =
            self.share.map(|share| (window.saturating_sub(output) as f64 * share) as u64);
        limit_within(window, output).min(by_share.unwrap_or(u64::MAX)).max(1)
    }
}

/// The limit of a client with default settings.
pub fn client_limit(window: u64) -> u64 {
    limit_within(window, OUTPUT_RESERVE)
}

/// The client has no window below `MIN_CLIENT_WINDOW`. A smaller one, such as a local model's,
/// keeps a sixth free.
fn limit_within(window: u64, output_reserve: u64) -> u64 {
    window - if window < MIN_CLIENT_WINDOW { window / 6 } else { output_reserve + BUFFER }
}

/// In tokens. The client keeps both free.
const OUTPUT_RESERVE: u64 = 20_000;
const BUFFER: u64 = 13_000;
const MIN_CLIENT_WINDOW: u64 = 100_000;
