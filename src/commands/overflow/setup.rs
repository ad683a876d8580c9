//! `pauseless overflow setup` and `remove`. In a terminal, setup asks for what its flags leave open.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, bail};
use config::overflow::{Api, Provider, Secondary, USUAL_MODEL};
use config::{Paths, Settings};
use dialoguer::{Input, Password, Select};
use install::Secret;
use serde_json::json;
use store::journal::{Entry, Journal};

use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// anthropic, bedrock, openrouter, together, ollama or llama.cpp
    #[arg(long)]
    provider: Option<String>,
    /// Any other server, or a preset at another address: up to and including /v1
    #[arg(long)]
    url: Option<String>,
    /// What that server speaks: chat (Chat Completions) or messages
    #[arg(long)]
    api: Option<String>,
    /// Bedrock's region
    #[arg(long)]
    region: Option<String>,
    /// The provider's model for every request
    #[arg(long)]
    model: Option<String>,
    /// That model's window, such as 128k
    #[arg(long, value_name = "TOKENS")]
    window: Option<String>,
    /// Its prices in dollars for a million tokens, if pauseless does not know them
    #[arg(long, num_args = 2, value_names = ["INPUT", "OUTPUT"])]
    prices: Vec<String>,
    /// The most to spend in a day
    #[arg(long, value_name = "DOLLARS")]
    daily_cap: Option<String>,
    /// Take the key from this environment variable, and store none
    #[arg(long, value_name = "NAME", conflicts_with = "key_stdin")]
    key_env: Option<String>,
    /// Read the key from standard input, and store it in the keychain
    #[arg(long)]
    key_stdin: bool,
}

pub fn run(mut args: Args, paths: &Paths) -> anyhow::Result<()> {
    let old = Settings::load(paths)?;
    let asks = io::stdin().is_terminal() && io::stderr().is_terminal() && !args.key_stdin;
    if args.provider.is_none() && args.url.is_none() {
        if !asks {
            bail!("name the provider with --provider or --url, or run this in a terminal");
        }
        args.ask_for_provider()?;
    }
    if asks {
        args.ask_for_rest(&old)?;
    }
    let (settings, secondary) = args.resolve()?;
    let model = settings.overflow_target(&secondary, USUAL_MODEL, false).id;
    let key = match (&args.key_env, args.key_stdin) {
        (None, true) => Some(io::read_to_string(io::stdin())?),
        (None, false) if asks && !secondary.is_free() => Some(args.ask_for_key(&secondary)?),
        _ => None,
    };
    let key = key.as_deref().map(|key| key.trim_start_matches('\u{feff}').trim());
    match key.filter(|key| !key.is_empty()) {
        Some(key) if !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
            bail!("a key is one word of plain characters; nothing was changed")
        }
        Some(key) => secret(&secondary)
            .store(paths, key)
            .context("nothing was changed (--key-env takes the key from a variable instead)")?,
        None if args.key_stdin => bail!("standard input held no key; nothing was changed"),
        None => {}
    }

    let same_server = old.overflow.secondary().is_some_and(|old| old.url == secondary.url);
    config::overflow::choose(paths, &args.choices(&model), same_server)?;

    super::report::print(false, paths)?;
    Ok(say(format!(
        "\nAt a limit, your conversations go to {}. `pauseless overflow test` tries it now.",
        secondary.name
    ))?)
}

/// The keys of earlier providers go too.
pub fn remove(paths: &Paths) -> anyhow::Result<()> {
    match Settings::load(paths)?.overflow.secondary() {
        Some(secondary) => {
            config::overflow::choose(paths, &[], false)?;
            say(format!("Requests no longer go to {}.", secondary.name))?;
        }
        None => say("No secondary is set up.")?,
    }
    let tell = |entry: &Entry| _ = say(format!("Deleted {}.", entry.what));
    install::undo::replay(&mut Journal::open(paths)?, |entry| entry.feature == FEATURE, tell)
}

fn secret(secondary: &Secondary) -> Secret {
    let what = format!("the key for {}", secondary.url.origin().ascii_serialization());
    Secret { feature: FEATURE, what, name: secondary.keychain_name() }
}

impl Args {
    /// As settings. The prices are those of `model`.
    fn choices(&self, model: &str) -> Vec<(String, &str)> {
        let own = [
            ("provider", &self.provider),
            ("url", &self.url),
            ("api", &self.api),
            ("region", &self.region),
            ("model", &self.model),
            ("window", &self.window),
            ("key_env", &self.key_env),
            ("daily_cap", &self.daily_cap),
        ];
        let own = own
            .into_iter()
            .filter_map(|(name, value)| Some((format!("overflow.{name}"), value.as_deref()?)));
        let prices = ["input", "output"].into_iter().zip(&self.prices);
        own.chain(prices.map(|(name, price)| (format!("models.{}.{name}", json!(model)), &**price)))
            .collect()
    }

    /// Checks the choices so far as the settings file would, before anything is stored.
    fn resolve(&self) -> anyhow::Result<(Settings, Secondary)> {
        let lines = self
            .choices("any")
            .into_iter()
            .map(|(name, value)| format!("{name} = {}\n", json!(value)));
        let settings = match Settings::parse(&lines.collect::<String>(), Path::new("")) {
            Err(config::Error::Invalid { problem, .. }) => bail!(problem),
            settings => settings?,
        };
        let secondary = settings.overflow.secondary().context("no provider is named")?;
        Ok((settings, secondary))
    }

    fn ask_for_provider(&mut self) -> anyhow::Result<()> {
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
                self.ask("URL, up to and including /v1", None, |args| &mut args.url)?;
            }
        }
        Ok(())
    }

    fn ask_for_rest(&mut self, old: &Settings) -> anyhow::Result<()> {
        let (settings, secondary) = self.resolve()?;
        let usual = settings.overflow_target(&secondary, USUAL_MODEL, false);
        if secondary.provider == Some(Provider::Bedrock) {
            self.ask("AWS region", Some(old.overflow.region.clone()), |args| &mut args.region)?;
        }
        if secondary.is_free() {
            self.ask("URL", Some(secondary.url.to_string()), |args| &mut args.url)?;
        }
        // Where Claude itself is hosted, each request keeps its model.
        if secondary.provider.is_none() || !usual.id.contains("claude") {
            let default = secondary.provider.map(|_| usual.id);
            self.ask("Model", default, |args| &mut args.model)?;
            let listed =
                old.models.get_at_secondary(self.model.as_deref().unwrap_or_default(), false);
            let window = if secondary.is_free() { usual.model.window } else { listed.window };
            self.ask("Its window in tokens", Some(window.to_string()), |args| &mut args.window)?;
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
            self.ask("The most to spend in a day, in dollars", Some(cap), |args| {
                &mut args.daily_cap
            })?;
        }
        Ok(())
    }

    /// Asks, unless a flag has answered, until the answer is one that the settings take.
    fn ask(
        &mut self,
        prompt: &str,
        default: Option<String>,
        slot: fn(&mut Self) -> &mut Option<String>,
    ) -> anyhow::Result<()> {
        while slot(self).is_none() {
            let input = Input::<String>::new().with_prompt(prompt);
            let input = default.iter().fold(input, |input, default| input.default(default.clone()));
            *slot(self) = Some(input.interact_text()?.trim().into());
            if let Err(error) = self.resolve() {
                say(error)?;
                *slot(self) = None;
            }
        }
        Ok(())
    }

    /// Empty if no key is to be stored.
    fn ask_for_key(&mut self, secondary: &Secondary) -> anyhow::Result<String> {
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
            0 => return Ok(Password::new().with_prompt("Key (not shown)").interact()?),
            1 => self.ask("Variable", secondary.usual_key_env.map(str::to_owned), |args| {
                &mut args.key_env
            })?,
            _ => {}
        }
        Ok(String::new())
    }
}

const FEATURE: &str = "overflow";
