//! The context at which Codex's settings make it compact by itself.

use engine::cost::{ClientLimits, WindowShare};
use serde_json::Value;

use super::Setup;
use crate::app::provider::Provider;

impl Setup {
    /// How far the user's settings lower that context.
    pub fn limits(&self) -> ClientLimits {
        let window = self.number("/model_context_window");
        let token_limit = self.number("/model_auto_compact_token_limit");
        let percent = self.early_percent().unwrap_or(USUAL_PERCENT).min(USUAL_PERCENT);
        let part = |window: u64| (window as f64 * percent / 100.0) as u64;
        let is_early = percent < USUAL_PERCENT;
        // A share would be taken of the token limit, so with one the smallest window stands in.
        let window = window.or((is_early && token_limit.is_some()).then_some(USUAL_WINDOW));
        let share = WindowShare { fraction: percent / 100.0, less_tokens: 0 };
        let provider = Provider::chosen(self).unwrap_or(Provider::OpenAi);
        let has_catalogue = provider == Provider::OpenAi
            || self.setting("/model_catalog_json").is_some()
            || !provider.table(self)["model_catalog_url"].is_null();
        let assumes_window = window.is_none() && !has_catalogue && !is_early;
        ClientLimits {
            // Codex keeps no reserve, so these windows are the limits themselves.
            window: window.map(part).into_iter().chain(token_limit).min(),
            unlisted_window: assumes_window.then(|| part(USUAL_WINDOW)),
            share: (is_early && window.is_none()).then_some(share),
            ..ClientLimits::default()
        }
    }

    /// The part of the window at which Codex compacts in the background, or when a turn ends.
    fn early_percent(&self) -> Option<f64> {
        let feature = format!("/features/{BACKGROUND_COMPACTION}");
        let switch = |value: &Value| value.as_bool().or(value["enabled"].as_bool());
        let is_on = switch(&self.requirement("features")[BACKGROUND_COMPACTION])
            .or(self.values(&feature).find_map(|(value, _)| switch(value)));
        let can_run = Provider::chosen(self).is_some_and(|it| it.compacts_in_background(self));
        let in_background = (is_on == Some(true) && can_run).then(|| {
            let percent = self.number(&format!("{feature}/model_async_compact_threshold_percent"));
            percent.map_or(BACKGROUND_PERCENT, |percent| percent as f64)
        });
        let after_turn = self.number("/model_post_turn_compact_threshold_percent");
        let after_turn = after_turn.map(|percent| percent as f64 * USABLE_FRACTION);
        in_background.into_iter().chain(after_turn).reduce(f64::min)
    }

    fn number(&self, pointer: &str) -> Option<u64> {
        self.setting(pointer)?.as_u64().filter(|number| *number > 0)
    }
}

/// The name of the feature.
pub const BACKGROUND_COMPACTION: &str = "async_compaction";
const BACKGROUND_PERCENT: f64 = 65.0;
const USUAL_PERCENT: f64 = 90.0;
/// The threshold at a turn's end is a part of this much of the window.
const USABLE_FRACTION: f64 = 0.95;
/// The smallest window in Codex's catalogue, and the one that it assumes for any other model.
const USUAL_WINDOW: u64 = 272_000;
