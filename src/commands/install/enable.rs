//! `pauseless enable`.

use anyhow::Context;
use config::{Intercept, Paths, Settings};
use install::{FEATURE, Installation, Plan, Step, undo};
use store::journal::{Entry, Journal};

use crate::commands::keyword;
use crate::terminal::{confirm, say};

#[derive(clap::Args)]
pub struct Args {
    /// How requests reach the gateway; it becomes the `intercept` setting. Remote Control needs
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
    let mut settings = Settings::load(paths)?;
    let new_mode = args.mode.filter(|mode| *mode != settings.intercept);
    settings.intercept = new_mode.unwrap_or(settings.intercept);
    let plan = match args.dry_run {
        true => return show(paths, &settings),
        false => carry_out(paths, &settings, args.yes)?,
    };
    if let Some(mode) = new_mode {
        config::set(paths, &[("intercept", &mode.to_string())])?;
    }
    let mode = plan.mode;
    if plan.steps.is_empty() {
        return Ok(say(format!("Already enabled, in {mode} mode. Nothing was changed."))?);
    }
    say(format!(
        "Enabled in {mode} mode: new `claude` sessions use the gateway, which {} will start.\n\
         `pauseless disable` undoes this.",
        super::starter(&plan)
    ))?;
    say(format!("Requests go on to {}.", plan.upstream))?;
    if plan.mode != settings.intercept {
        say("Your own base URL, or your organisation's proxy, rules out the other modes.")?;
    } else if plan.mode == Intercept::BaseUrl {
        say(
            "Claude Code turns Remote Control off in this mode. To keep it: pauseless enable --mode proxy",
        )?;
    }
    if let Some(text) = client::introduction::once(paths, &settings) {
        eprintln!("\npauseless: {text}");
    }
    Ok(())
}

/// Takes the steps that are still to take. A first install that fails is undone.
pub fn carry_out(paths: &Paths, settings: &Settings, yes: bool) -> anyhow::Result<Plan> {
    let mut journal = Journal::open(paths)?;
    let is_first = Installation::load(paths).is_none();
    let plan = Plan::new(paths, settings, crate::CLIENT, journal.entries())?;
    if let Some(step) = plan.steps.iter().find(|step| matches!(step, Step::Hosts { .. })) {
        describe(step, journal.entries())?;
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
            if !is_first {
                return Err(error);
            }
            undo::replay(&mut journal, |entry| entry.feature == FEATURE, |_| {})
                .with_context(|| format!("{error:#}\nThen"))?;
            anyhow::bail!("{error:#}\nThe steps before it were undone.");
        }
    }
    Ok(plan)
}

fn show(paths: &Paths, settings: &Settings) -> anyhow::Result<()> {
    let entries = Journal::read(paths)?;
    let plan = Plan::new(paths, settings, crate::CLIENT, &entries)?;
    if plan.steps.is_empty() {
        say("Already enabled. Nothing would change.")?;
    }
    plan.steps.iter().try_for_each(|step| describe(step, &entries))
}

fn describe(step: &Step, entries: &[Entry]) -> anyhow::Result<()> {
    say(format!("This would {}", step.summary()))?;
    for line in step.detail(entries)?.unwrap_or_default().lines() {
        say(format!("    {line}").trim_end())?;
    }
    Ok(())
}

const MODES: &[&str] = &["base-url", "proxy", "hosts"];
