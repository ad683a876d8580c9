//! `pauseless statusline`.

use std::time::Duration;

use anyhow::Context;
use config::Paths;
use config::units::Percent;
use control::Client;
use control::session::Conversation;
use store::ledger::{Amount, PlanUse};

use crate::terminal::say;

#[derive(serde::Deserialize)]
struct Input {
    session_id: String,
}

pub fn run(paths: &Paths) -> anyhow::Result<()> {
    let input: Input = serde_json::from_reader(std::io::stdin().lock())
        .context("this takes the JSON that Claude Code gives to a status line command")?;
    let line = Client::connect(paths).and_then(|client| {
        let client = client.with_timeout(Duration::from_millis(500));
        let route = format!("/sessions/{}", input.session_id);
        let brief = client.get::<Conversation>(&route)?.brief();
        // A fault in the ledger costs only this part.
        let plan = client.get::<Option<PlanUse>>(&format!("{route}/plan")).ok().flatten();
        Ok(brief + &plan.and_then(shares).unwrap_or_default())
    });
    Ok(say(format!("pauseless: {}", line.unwrap_or("gateway down".into())))?)
}

/// Such as ` · 5h: used 3.1%, saved 0.80% · week: used 0.45%, saved 0.12%`.
fn shares(plan: PlanUse) -> Option<String> {
    let share = |name: &str, Amount { used, saved }| {
        let verb = if saved < 0.0 { "lost" } else { "saved" };
        format!(" · {name}: used {}, {verb} {}", Percent(used), Percent(saved.abs()))
    };
    let weekly = plan.weekly.map(|amount| share("week", amount));
    Some(share("5h", plan.five_hour?) + &weekly.unwrap_or_default())
}
