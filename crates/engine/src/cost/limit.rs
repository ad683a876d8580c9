//! The user's settings of the client that lower the context at which it compacts.

use config::models::{is_listed, plain_name};
use serde::{Deserialize, Serialize};

/// The default lowers nothing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ClientLimits {
    /// Windows for single models, by id or family. The first that matches replaces `window`.
    pub model_windows: Vec<(String, u64)>,
    /// The window to keep within.
    pub window: Option<u64>,
    /// A cap on all windows.
    pub max_window: Option<u64>,
    /// The window that the client assumes for a model that it does not know.
    pub unlisted_window: Option<u64>,
    pub share: Option<WindowShare>,
    /// A hook can put off its compaction, and it then sends a context of any size.
    pub can_defer: bool,
}

/// The client compacts at `fraction` of what `less_tokens` leaves of its window.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct WindowShare {
    pub fraction: f64,
    pub less_tokens: u64,
}

impl ClientLimits {
    /// The context at which these settings make the client compact, with a model of this id and
    /// window. `None` if they leave it to the window. `reserve` is what the client keeps free.
    pub fn cap(&self, model: &str, window: u64, reserve: u64) -> Option<u64> {
        let plain = |id: &str| plain_name(&id.to_lowercase().replace("[1m]", ""));
        let own = self.model_windows.iter().find(|(key, _)| {
            let (key, name) = (plain(key), plain(model));
            key == name || name.split('-').nth(1) == Some(&key)
        });
        let chosen = own.map(|(_, window)| *window).or(self.window);
        // Only Claude Code has this setting, and it knows no other vendor's models.
        let is_known = |name: String| name.starts_with("claude-") && is_listed(&name);
        let assumed = self.unlisted_window.filter(|_| !is_known(plain(model)));
        let set = [chosen, self.max_window, assumed].into_iter().flatten().min();

        let by_window = set.map(|set| set.saturating_sub(reserve).max(set / 2));
        let by_share = self.share.map(|WindowShare { fraction, less_tokens }| {
            let window = set.unwrap_or(window).min(window);
            (window.saturating_sub(less_tokens) as f64 * fraction) as u64
        });
        by_window.into_iter().chain(by_share).min()
    }
}
