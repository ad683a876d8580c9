//! What `status` and `overflow status` say of overflow.

use client::ClientApp;
use config::overflow::{Mode, Secondary};
use config::units::{Dollars, Tokens};
use config::{Paths, Settings};
use control::overflow::{Account, Overflow};
use control::{Client, local_time};
use serde_json::{Map, json};

use crate::CLIENTS;
use crate::commands::section::Section;

/// What `pauseless status` says of this feature.
pub fn status(paths: &Paths) -> Section {
    let settings = Settings::load(paths).ok().filter(|it| it.overflow.is_set_up());
    settings.map(|settings| section(&settings, paths)).unwrap_or_default()
}

pub fn print(json: bool, paths: &Paths) -> anyhow::Result<()> {
    Ok(section(&Settings::load(paths)?, paths).print(json)?)
}

pub fn headline(settings: &Settings) -> String {
    let mode = settings.overflow.mode;
    let is_forced = mode == Mode::On && settings.secondaries().next().is_some();
    let ways = CLIENTS.iter().filter_map(|client| {
        let slot = client.overflow().ok()?.slot();
        let chain = settings.overflow.chain_of(slot).iter().filter(|_| !is_forced).cloned();
        let ways: Vec<_> = chain.chain(settings.secondary(slot).map(|it| it.name)).collect();
        let name = client.name();
        (!ways.is_empty()).then(|| format!("{name} goes to {}", ways.join(", then ")))
    });
    match ways.collect::<Vec<_>>().join(", and ") {
        ways if ways.is_empty() => {
            "not set up; `pauseless overflow setup` chooses a provider".into()
        }
        _ if mode == Mode::Off => "off; `pauseless overflow auto` turns it on".into(),
        ways if is_forced => format!("on; {ways}, until `pauseless overflow auto`"),
        ways => format!("auto; at a limit, {ways}"),
    }
}

/// Returns `None` if the client has no secondary set up, or cannot overflow.
pub fn secondary_of(client: &dyn ClientApp, settings: &Settings) -> Option<Secondary> {
    settings.secondary(client.overflow().ok()?.slot())
}

fn section(settings: &Settings, paths: &Paths) -> Section {
    let choices = &settings.overflow;
    let live: Option<Overflow> = Client::connect(paths).and_then(|it| it.get("/overflow")).ok();
    let mut lines = vec![("Overflow", headline(settings))];
    let (mut is_paid, mut is_priced) = (false, true);
    for client in CLIENTS.iter() {
        let Some(secondary) = secondary_of(client, settings) else { continue };
        let target = settings.overflow_target(&secondary, secondary.slot().usual_model(), false);
        let model = match client.overflow().ok().and_then(|it| it.fixed_url_setting()) {
            None => format!("{} ({} window)", target.id, Tokens(target.model.window)),
            Some(_) => format!("{}'s own model, on a key", client.name()),
        };
        lines.push(("Secondary", format!("{model} at {}", secondary.shown_url())));
        is_paid |= !secondary.is_free();
        is_priced &= target.model.prices.is_some();
    }
    let cap = format!("{} a day", choices.daily_cap);
    let basis =
        if is_priced { "estimated" } else { "at cautious prices, as the model's are unknown" };
    lines.extend(is_paid.then(|| match &live {
        Some(live) => ("Spent", format!("{} today of {cap} ({basis})", Dollars(live.spent_today))),
        None => ("Cap", cap),
    }));
    lines.extend(live.iter().flat_map(|live| &live.accounts).flat_map(limits));
    let problem = live.as_ref().and_then(|live| live.problem.as_ref());
    let problems = problem.map(|problem| format!("overflow: {problem}")).into_iter().collect();
    let secondaries = CLIENTS.iter().filter_map(|client| {
        Some((client.id().to_owned(), secondary_of(client, settings)?.name.into()))
    });
    let at_rest = json!({
        "mode": choices.mode,
        "secondary": settings.secondaries().next().map(|secondary| secondary.name),
        "secondaries": Map::from_iter(secondaries),
        "chain": choices.chain,
        "daily_cap": choices.daily_cap,
    });
    Section { lines, problems, json: live.map_or(at_rest, |live| json!(live)) }
}

fn limits(account: &Account) -> Vec<(&'static str, String)> {
    let resets =
        |time: Option<_>| time.map_or(String::new(), |it| format!(", resets {}", local_time(it)));
    let label = &account.label;
    let allowances = account.allowances.iter().map(|it| {
        ("Plan", format!("{label}: {} {:.0}% used{}", it.name, it.used * 100.0, resets(it.resets)))
    });
    let reached = account.reached.iter().map(|it| {
        ("Reached", format!("{label}: {}, for {}{}", it.limit, it.models, resets(it.resets)))
    });
    allowances.chain(reached).collect()
}
