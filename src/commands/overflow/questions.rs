//! What `pauseless overflow setup` asks in a terminal, where its flags leave something open.

use config::Settings;
use config::overflow::{Api, Provider, Secondary};
use dialoguer::{Input, Password, Select};
use serde_json::json;

use super::setup::Args;
use crate::terminal::say;

impl Args {
    pub(super) fn ask_for_provider(&mut self, old: &Settings) -> anyhow::Result<()> {
        let apis = [Api::Chat, Api::Messages];
        let presets = Provider::ALL.map(|it| it.title().trim_start_matches("the ").to_owned());
        let others = apis.map(|api| format!("Another server that speaks {api}"));
        let items = [&presets[..], &others].concat();
        let chosen = Select::new().with_prompt("Provider").items(&items).default(0).interact()?;
        match Provider::ALL.get(chosen) {
            Some(provider) => self.provider = Some(provider.to_string()),
            None => {
                self.api =
                    Some(json!(apis[chosen - presets.len()]).as_str().unwrap_or_default().into());
                self.ask(old, "URL, up to and including /v1", None, |args| &mut args.url)?;
            }
        }
        Ok(())
    }

    pub(super) fn ask_for_rest(&mut self, old: &Settings) -> anyhow::Result<()> {
        let (settings, secondary) = self.resolve(old)?;
        let usual = settings.overflow_target(&secondary, secondary.slot().usual_model(), false);
        if secondary.provider == Some(Provider::Bedrock) {
            self.ask(old, "AWS region", Some(old.overflow.region.clone()), |args| {
                &mut args.region
            })?;
        }
        if secondary.is_free() {
            self.ask(old, "URL", Some(secondary.url.to_string()), |args| &mut args.url)?;
        }
        // At a provider that hosts the client's own family of models, each request keeps its model.
        let family = secondary.slot().usual_model().split('-').next().unwrap_or_default();
        let keeps_model =
            secondary.is_native() || (secondary.provider.is_some() && usual.id.contains(family));
        if !keeps_model {
            let default = secondary.provider.map(|_| usual.id);
            self.ask(old, "Model", default, |args| &mut args.model)?;
            let listed = old.models.get_at_secondary(
                self.model.as_deref().unwrap_or_default(),
                secondary.provider.map(|it| it.to_string()).as_deref(),
            );
            let window = if secondary.is_free() { usual.model.window } else { listed.window };
            self.ask(old, "Its window in tokens", Some(window.to_string()), |args| {
                &mut args.window
            })?;
            if listed.prices.is_none() && self.prices.is_empty() && !secondary.is_free() {
                let cautious = config::models::Prices::CAUTIOUS;
                for (what, price) in [("input", cautious.input), ("output", cautious.output)] {
                    let prompt = format!("Dollars for a million tokens of {what}");
                    self.prices.push(
                        Input::new()
                            .with_prompt(prompt)
                            .default(price)
                            .interact_text()?
                            .to_string(),
                    );
                }
            }
        }
        if !secondary.is_free() {
            let cap = old.overflow.daily_cap.0.to_string();
            self.ask(old, "The most to spend in a day, in dollars", Some(cap), |args| {
                &mut args.daily_cap
            })?;
        }
        Ok(())
    }

    /// Asks, unless a flag has answered, until the answer is one that the settings take.
    fn ask(
        &mut self,
        old: &Settings,
        prompt: &str,
        default: Option<String>,
        slot: fn(&mut Self) -> &mut Option<String>,
    ) -> anyhow::Result<()> {
        while slot(self).is_none() {
            let input = Input::<String>::new().with_prompt(prompt);
            let input = default.iter().fold(input, |input, default| input.default(default.clone()));
            *slot(self) = Some(input.interact_text()?.trim().into());
            if let Err(error) = self.resolve(old) {
                say(error)?;
                *slot(self) = None;
            }
        }
        Ok(())
    }

    /// `None` if no key is to be stored.
    pub(super) fn ask_for_key(
        &mut self,
        old: &Settings,
        secondary: &Secondary,
    ) -> anyhow::Result<Option<String>> {
        let ways = [
            "In the system's keychain",
            "In an environment variable",
            "It is stored already, or none is needed",
        ];
        match Select::new()
            .with_prompt("Where to keep the key")
            .items(ways)
            .default(0)
            .interact()?
        {
            0 => return Ok(Some(Password::new().with_prompt("Key (not shown)").interact()?)),
            1 => self.ask(old, "Variable", secondary.usual_key_env.map(str::to_owned), |args| {
                &mut args.key_env
            })?,
            _ => {}
        }
        Ok(None)
    }
}
