//! `pauseless enable`.

use anyhow::{Context, anyhow, ensure};
use config::{Intercept, Paths, Settings};
use control::daemon;
use install::{Installation, Plan, Served, Step, undo};
use store::journal::{Entry, Journal};

use super::agents::{self, Client};
use crate::CLIENTS;
use crate::commands::agent::Agent;
use crate::commands::keyword;
use crate::terminal::{confirm, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    agent: Agent,
    /// How Claude Code's requests reach the gateway; it becomes the `intercept` setting. Remote Control needs
    /// proxy or hosts, and hosts needs root
    #[arg(long, ignore_case = true, value_parser = keyword::<Intercept>(MODES))]
    mode: Option<Intercept>,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before the root step of hosts mode
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    let by_mode =
        args.mode.filter(|mode| *mode != Intercept::BaseUrl).map(|_| CLIENTS.intercepted());
    let client = args.agent.named.or(by_mode).unwrap_or_else(|| agents::installed()[0]);
    let installer = client.installer().map_err(|error| {
        anyhow!("{error}: start it with `pauseless run --agent {}`", client.id())
    })?;
    let (name, has_modes) = (client.name(), client.has_modes());
    ensure!(has_modes || by_mode.is_none(), "{name} has only the mode base-url: leave out --mode");
    let mut settings = Settings::load(paths)?;
    let new_mode = args.mode.filter(|mode| has_modes && *mode != settings.intercept);
    settings.intercept = new_mode.unwrap_or(settings.intercept);
    let clients = with_others(paths, &settings, client)?;
    let plan = match args.dry_run {
        true => return show(paths, &settings, &clients),
        false => carry_out(paths, &settings, &clients, args.yes)?,
    };
    if let Some(mode) = new_mode {
        config::set(paths, &[("intercept", &mode.to_string())])?;
    }
    let Served { mode, destination, .. } = &plan.clients[0];
    if plan.steps.is_empty() {
        return Ok(say(format!("Already enabled, in {mode} mode. Nothing was changed."))?);
    }
    say(format!(
        "Enabled in {mode} mode: new {} sessions use the gateway, which {} will start.\n\
         `pauseless disable` undoes this.",
        agents::programs(&[client]),
        super::starter(&plan)
    ))?;
    say(format!("Requests go on to {destination}."))?;
    installer.open_sessions_note().into_iter().try_for_each(say)?;
    if has_modes && *mode != settings.intercept {
        say("Your own base URL, or your organisation's proxy, rules out the other modes.")?;
    } else if has_modes && *mode == Intercept::BaseUrl {
        say(format!(
            "{name} turns Remote Control off in this mode. To keep it: pauseless enable --mode proxy"
        ))?;
    }
    if let Some(text) = client::introduction::once(paths, &settings) {
        eprintln!("\npauseless: {text}");
    }
    Ok(())
}

/// This client, and after it those that are enabled if the gateway's address or program changes.
fn with_others(paths: &Paths, settings: &Settings, client: Client) -> anyhow::Result<Vec<Client>> {
    let (listen, program) = (settings.listen.address(), daemon::program()?);
    let moved = Installation::load(paths).filter(|it| it.listen != listen || it.program != program);
    let others = agents::enabled(moved.as_ref()).into_iter().filter(|it| it.id() != client.id());
    Ok([client].into_iter().chain(others).collect())
}

/// Takes the steps that are still to take. A client's first install that fails is undone.
pub fn carry_out(
    paths: &Paths,
    settings: &Settings,
    clients: &[Client],
    yes: bool,
) -> anyhow::Result<Plan> {
    let mut journal = Journal::open(paths)?;
    let (earlier, mut new) = (Installation::load(paths), clients.to_vec());
    new.retain(|client| earlier.as_ref().is_none_or(|it| !it.has(*client)));
    let plan = Plan::new(paths, settings, clients, journal.entries())?;
    if let Some(step) = plan.steps.iter().find(|step| matches!(step, Step::Hosts { .. })) {
        describe(paths, step, journal.entries())?;
        say(
            "Every user's requests to that host then pass through your gateway. Sessions that are \
             open\nnow do not trust it yet, and must be restarted.",
        )?;
        confirm("Go on?", yes)?;
    }
    for step in &plan.steps {
        eprintln!("- {}", step.summary());
        if let Err(error) = step.take(paths, &mut journal) {
            let error = error.context(format!("cannot {}", step.summary()));
            if new.is_empty() {
                return Err(error);
            }
            undo::disable(&mut journal, &new, |_| {})
                .with_context(|| format!("{error:#}\nThen"))?;
            anyhow::bail!("{error:#}\nThe steps before it were undone.");
        }
    }
    Ok(plan)
}

fn show(paths: &Paths, settings: &Settings, clients: &[Client]) -> anyhow::Result<()> {
    let entries = Journal::read(paths)?;
    let plan = Plan::new(paths, settings, clients, &entries)?;
    if plan.steps.is_empty() {
        say("Already enabled. Nothing would change.")?;
    }
    plan.steps.iter().try_for_each(|step| describe(paths, step, &entries))
}

fn describe(paths: &Paths, step: &Step, entries: &[Entry]) -> anyhow::Result<()> {
    say(format!("This would {}", step.summary()))?;
    for line in step.detail(paths, entries)?.unwrap_or_default().lines() {
        say(format!("    {line}").trim_end())?;
    }
    Ok(())
}

const MODES: &[&str] = &["base-url", "proxy", "hosts"];
