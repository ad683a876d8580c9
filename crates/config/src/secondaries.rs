//! The secondaries and their models, as several sections of the settings together define them.

use crate::Settings;
use crate::models::{Model, Prices};
use crate::overflow::{Api, Secondary, Slot, Target};

impl Settings {
    /// `None` until it is set up.
    pub fn secondary(&self, slot: Slot) -> Option<Secondary> {
        let (key, url) = (&self.overflow.codex, &self.upstream.openai_url);
        match slot {
            Slot::Provider => self.overflow.secondary(),
            Slot::OpenAiKey => key.enabled.then(|| Secondary {
                provider: None,
                name: match (url.host_str().unwrap_or_default(), url.port()) {
                    ("api.openai.com", None) => "the OpenAI API".into(),
                    (host, None) => host.into(),
                    (host, Some(port)) => format!("{host}:{port}"),
                },
                url: url.clone(),
                api: Api::Responses,
                key_env: key.key_env.clone(),
                usual_key_env: None,
            }),
        }
    }

    pub fn secondaries(&self) -> impl Iterator<Item = Secondary> {
        Slot::ALL.into_iter().filter_map(|slot| self.secondary(slot))
    }

    /// What stands in on the secondary for the model that was asked for.
    pub fn overflow_target(
        &self,
        secondary: &Secondary,
        asked: &str,
        long_context: bool,
    ) -> Target {
        if secondary.slot() == Slot::OpenAiKey {
            return Target { id: asked.into(), model: self.models.get(asked, long_context) };
        }
        let overflow = &self.overflow;
        let named = overflow.models.iter().filter(|(part, _)| asked.contains(part.as_str()));
        let chosen = named.max_by_key(|(part, _)| part.len()).map(|(_, id)| id);
        let id = match (chosen.or(overflow.model.as_ref()), secondary.provider) {
            (Some(id), _) => id.trim().to_owned(),
            (None, Some(provider)) => provider.model(asked),
            (None, None) => asked.to_owned(),
        };
        let listed = if secondary.is_native() {
            self.models.get(&id, long_context)
        } else {
            let preset = secondary.provider.map(|provider| provider.to_string());
            self.models.get_at_secondary(&id, preset.as_deref())
        };
        let (window, prices) = match secondary.is_free() {
            true => (LOCAL_WINDOW, Some(Prices::CAUTIOUS.times(0.0))),
            false => (listed.window, listed.prices),
        };
        Target { id, model: Model { window: overflow.window.map_or(window, |it| it.0), prices } }
    }
}

const LOCAL_WINDOW: u64 = 65_536;
