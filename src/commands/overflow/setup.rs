//! `pauseless overflow setup` and `remove`.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use client::Unsupported;
use client::overflow::Adapter;
use config::overflow::Secondary;
use config::{Edit, Paths, Settings};
use serde_json::json;
use store::journal::{Entry, Journal};

use super::key;
use crate::commands::agent::Agent;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    agent: Agent,
    /// anthropic, bedrock, openrouter, together, gemini, mistral, ollama or llama.cpp
    #[arg(long)]
    pub(super) provider: Option<String>,
    /// Any other server, or a preset at another address: up to and including /v1
    #[arg(long)]
    pub(super) url: Option<String>,
    /// What that server speaks: chat (Chat Completions) or messages
    #[arg(long)]
    pub(super) api: Option<String>,
    /// Bedrock's region
    #[arg(long)]
    pub(super) region: Option<String>,
    /// The provider's model for every request
    #[arg(long)]
    pub(super) model: Option<String>,
    /// That model's window, such as 128k
    #[arg(long, value_name = "TOKENS")]
    pub(super) window: Option<String>,
    /// Its prices in dollars for a million tokens, if pauseless does not know them
    #[arg(long, num_args = 2, value_names = ["INPUT", "OUTPUT"])]
    pub(super) prices: Vec<String>,
    /// The most to spend in a day
    #[arg(long, value_name = "DOLLARS")]
    pub(super) daily_cap: Option<String>,
    /// Take the key from this environment variable, and store none
    #[arg(long, value_name = "NAME", conflicts_with = "key_stdin")]
    pub(super) key_env: Option<String>,
    /// Read the key from standard input, and store it in the keychain. Alone, it changes nothing else
    #[arg(long)]
    key_stdin: bool,
}

pub fn run(mut args: Args, paths: &Paths) -> anyhow::Result<()> {
    let (old, client, slot) = (Settings::load(paths)?, args.agent.client(), args.adapter()?.slot());
    let name = client.name();
    let secondary = match old.secondary(slot).filter(|_| args.changes_only_the_key()) {
        Some(secondary) => replace_key(&args, paths, secondary)?,
        None => replace_secondary(&mut args, paths, &old)?,
    };
    super::report::print(false, paths)?;
    say(format!("\n{}", key::prove(paths, client, &secondary)?))?;
    Ok(say(format!(
        "At a limit, {name}'s conversations go to {}. `pauseless overflow test` tries it now.",
        secondary.name
    ))?)
}

fn replace_key(args: &Args, paths: &Paths, secondary: Secondary) -> anyhow::Result<Secondary> {
    key::store(paths, args.agent.client(), &secondary, &io::read_to_string(io::stdin())?)?;
    if secondary.key_env.is_some() {
        Edit::Unset(&format!("{}.key_env", secondary.slot().table())).apply(paths)?;
    }
    Ok(Secondary { key_env: None, ..secondary })
}

fn replace_secondary(args: &mut Args, paths: &Paths, old: &Settings) -> anyhow::Result<Secondary> {
    let asks = io::stdin().is_terminal() && io::stderr().is_terminal() && !args.key_stdin;
    let slot = args.adapter()?.slot();
    match args.adapter()?.fixed_url_setting() {
        None if args.provider.is_none() && args.url.is_none() => {
            ensure!(asks, "name the provider with --provider or --url, or run this in a terminal");
            args.ask_for_provider(old)?;
        }
        Some(setting) if args.describes_a_provider() => bail!(
            "{} overflows to the same model at `{setting}`, so it takes only \
             --key-stdin, --key-env and --daily-cap",
            args.agent.client().name()
        ),
        _ => {}
    }
    if asks {
        args.ask_for_rest(old)?;
    }
    let (settings, secondary) = args.resolve(old)?;
    let given = match (&args.key_env, args.key_stdin) {
        (None, true) => Some(io::read_to_string(io::stdin())?),
        (None, false) if asks && !secondary.is_free() => args.ask_for_key(old, &secondary)?,
        _ => None,
    };
    if let Some(text) = given {
        key::store(paths, args.agent.client(), &secondary, &text)?;
    }
    let model = settings.overflow_target(&secondary, slot.usual_model(), false).id;
    let same_server = old.secondary(slot).is_some_and(|old| old.url == secondary.url);
    let settings =
        config::change::choose_secondary(paths, slot, &args.choices(&model)?, same_server)?;
    settings.secondary(slot).context("no provider is named")
}

/// The keys of earlier providers go too.
pub fn remove(agent: Agent, paths: &Paths) -> anyhow::Result<()> {
    let adapters = agent.named_or_all().flat_map(|client| client.overflow());
    let slots: Vec<_> = adapters.map(|adapter| adapter.slot()).collect();
    let settings = Settings::load(paths)?;
    let secondaries: Vec<_> = slots.iter().filter_map(|slot| settings.secondary(*slot)).collect();
    if secondaries.is_empty() {
        say("No secondary is set up.")?;
    }
    for secondary in secondaries {
        config::change::choose_secondary(paths, secondary.slot(), &[], false)?;
        say(format!("Requests no longer go to {}.", secondary.name))?;
    }
    let is_meant = |entry: &Entry| slots.iter().any(|slot| key::is_stored_for(entry, *slot));
    let tell = |entry: &Entry| _ = say(format!("Deleted {}.", entry.what));
    install::undo::replay(&mut Journal::open(paths)?, is_meant, tell)
}

impl Args {
    fn adapter(&self) -> Result<&'static dyn Adapter, Unsupported> {
        self.agent.client().overflow()
    }

    fn describes_a_provider(&self) -> bool {
        let flags = [&self.provider, &self.url, &self.api, &self.region, &self.model, &self.window];
        flags.into_iter().any(Option::is_some) || !self.prices.is_empty()
    }

    fn changes_only_the_key(&self) -> bool {
        self.key_stdin && !self.describes_a_provider() && self.daily_cap.is_none()
    }

    /// As settings. The prices are those of `model`.
    fn choices(&self, model: &str) -> Result<Vec<(String, &str)>, Unsupported> {
        let own = [
            ("provider", &self.provider),
            ("url", &self.url),
            ("api", &self.api),
            ("region", &self.region),
            ("model", &self.model),
            ("window", &self.window),
            ("key_env", &self.key_env),
        ];
        let adapter = self.adapter()?;
        let table = adapter.slot().table();
        let own = own
            .into_iter()
            .filter_map(|(name, value)| Some((format!("{table}.{name}"), value.as_deref()?)))
            .chain(adapter.fixed_url_setting().map(|_| (format!("{table}.enabled"), "true")))
            .chain(self.daily_cap.as_deref().map(|cap| ("overflow.daily_cap".into(), cap)));
        let prices = ["input", "output"].into_iter().zip(&self.prices);
        let prices =
            prices.map(|(name, price)| (format!("models.{}.{name}", json!(model)), &**price));
        Ok(own.chain(prices).collect())
    }

    /// Checks the choices so far as the settings file would, before anything is stored.
    pub(super) fn resolve(&self, old: &Settings) -> anyhow::Result<(Settings, Secondary)> {
        let lines = self.choices("any")?.into_iter().map(|(name, value)| {
            match name.ends_with(".enabled") {
                true => format!("{name} = {value}\n"),
                false => format!("{name} = {}\n", json!(value)),
            }
        });
        let settings = match Settings::parse(&lines.collect::<String>(), Path::new("")) {
            Err(config::Error::Invalid { problem, .. }) => bail!(problem),
            settings => Settings { upstream: old.upstream.clone(), ..settings? },
        };
        let secondary =
            settings.secondary(self.adapter()?.slot()).context("no provider is named")?;
        Ok((settings, secondary))
    }
}
