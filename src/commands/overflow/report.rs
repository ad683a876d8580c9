//! What `status` and `overflow status` say of overflow.

use config::overflow::{Mode, Overflow as Choices, USUAL_MODEL};
use config::units::{Dollars, Tokens};
use config::{Paths, Settings};
use control::overflow::{Account, Overflow};
use control::{Client, local_time};
use serde_json::json;

use crate::commands::status::Section;

/// What `pauseless status` says of this feature.
pub fn status(paths: &Paths) -> Section {
    let settings = Settings::load(paths).ok().filter(|it| it.overflow.is_set_up());
    settings.map(|settings| section(&settings, paths)).unwrap_or_default()
}

pub fn print(json: bool, paths: &Paths) -> anyhow::Result<()> {
    Ok(section(&Settings::load(paths)?, paths).print(json)?)
}

pub fn headline(choices: &Choices) -> String {
    let secondary = choices.secondary().map(|secondary| secondary.name);
    let ways: Vec<_> = choices.chain.iter().cloned().chain(secondary.clone()).collect();
    match (choices.mode, secondary) {
        _ if ways.is_empty() => "not set up; `pauseless overflow setup` chooses a provider".into(),
        (Mode::Off, _) => "off; `pauseless overflow auto` turns it on".into(),
        (Mode::On, Some(name)) => {
            format!("on; every request goes to {name}, until `pauseless overflow auto`")
        }
        _ => format!("auto; at a limit, requests go to {}", ways.join(", then ")),
    }
}

fn section(settings: &Settings, paths: &Paths) -> Section {
    let choices = &settings.overflow;
    let live: Option<Overflow> = Client::connect(paths).and_then(|it| it.get("/overflow")).ok();
    let mut lines = vec![("Overflow", headline(choices))];
    let secondary = choices.secondary();
    if let Some(secondary) = &secondary {
        let target = settings.overflow_target(secondary, USUAL_MODEL, false);
        let window = Tokens(target.model.window);
        lines.push(("Secondary", format!("{} ({window} window) at {}", target.id, secondary.url)));
        let cap = format!("{} a day", choices.daily_cap);
        let basis = if target.model.prices.is_some() {
            "estimated"
        } else {
            "at cautious prices, as the model's are unknown"
        };
        match &live {
            _ if secondary.is_free() => {}
            Some(live) => lines
                .push(("Spent", format!("{} today of {cap} ({basis})", Dollars(live.spent_today)))),
            None => lines.push(("Cap", cap)),
        }
    }
    lines.extend(live.iter().flat_map(|live| &live.accounts).flat_map(limits));
    let problem = live.as_ref().and_then(|live| live.problem.as_ref());
    let problems = problem.map(|problem| format!("overflow: {problem}")).into_iter().collect();
    let at_rest = json!({
        "mode": choices.mode,
        "secondary": secondary.map(|secondary| secondary.name),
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
