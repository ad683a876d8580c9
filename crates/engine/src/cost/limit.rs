//! The settings in the user's client that lower the context at which it compacts.

use serde::{Deserialize, Serialize};

/// What the client's hooks report of those settings. The default lowers nothing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ClientLimits {
    /// Windows for single models, in the client's own naming. The first match replaces `window`.
    pub model_windows: Vec<(String, u64)>,
    /// The window that the client is told to keep within.
    pub window: Option<u64>,
    /// A cap on all windows.
    pub max_window: Option<u64>,
    /// The window that the client assumes for a model that it does not know.
    pub unlisted_window: Option<u64>,
    pub share: Option<WindowShare>,
    /// A hook can put off the client's compaction, and the client then sends a context of any size.
    pub can_defer: bool,
}

/// The client compacts at `fraction` of what `less_tokens` leaves of its window.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct WindowShare {
    pub fraction: f64,
    pub less_tokens: u64,
}

impl ClientLimits {
    /// The context at which these settings make the client compact, with a model of this `window`.
    /// `None` if they leave that to the window.
    ///
    /// The client says which of the `model_windows` is the model's, and whether it knows the model.
    /// `reserve` is what the client keeps free.
    pub fn cap(
        &self,
        model_window: Option<u64>,
        is_known: bool,
        window: u64,
        reserve: u64,
    ) -> Option<u64> {
        let chosen = model_window.or(self.window);
        let assumed = if is_known { None } else { self.unlisted_window };
        let set = [chosen, self.max_window, assumed].into_iter().flatten().min();

        let by_window = set.map(|set| set.saturating_sub(reserve).max(set / 2));
        let by_share = self.share.map(|WindowShare { fraction, less_tokens }| {
            let window = set.unwrap_or(window).min(window);
            (window.saturating_sub(less_tokens) as f64 * fraction) as u64
        });
        by_window.into_iter().chain(by_share).min()
    }
}
