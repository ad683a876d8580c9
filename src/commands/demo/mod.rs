//! `pauseless demo`: one scripted day of work, through the real gateway and without it, and then
//! the dashboard of a scripted week.

mod model;
mod report;
mod scenes;
mod stage;
mod week;
mod workspace;

use std::io::{self, IsTerminal};
use std::time::{Duration, SystemTime};

use control::hook::{Call, ClientFacts, HookEvent, StartSource};
use sim::{Agent, AgentConfig, Script};
use tokio::signal::unix::{SignalKind, signal};

use super::dashboard::Opening;
use report::Outcome;
use scenes::Task;
use stage::Stage;

#[derive(clap::Args)]
pub struct Args {
    /// Go straight to the live dashboard, also where the output is no terminal
    #[arg(long)]
    dashboard: bool,
    #[command(flatten)]
    opening: Opening,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let show = async {
        if !args.dashboard {
            compare().await?;
        }
        match args.dashboard || io::stdout().is_terminal() {
            true => week::serve(&args.opening).await,
            false => Ok(()),
        }
    };
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(async {
        // Ending by return, and not by the signal, deletes the throwaway home.
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::select! {
            shown = show => shown,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = hangup.recv() => Ok(()),
        }
    })
}

async fn compare() -> anyhow::Result<()> {
    report::opening()?;
    let without = tokio::spawn(play(Stage::direct(SystemTime::now())?));
    let with = play(Stage::through_gateway(SystemTime::now(), true)?).await?;
    Ok(report::comparison(&with, &without.await??)?)
}

async fn play(mut stage: Stage) -> anyhow::Result<Outcome> {
    let mut agent =
        Agent::new(stage.url(), AgentConfig { system_tokens: 20_000, ..AgentConfig::subscriber() });
    let start = HookEvent::Start { source: StartSource::Startup };
    stage.hook(Call::new(
        crate::CLIENTS.default.id(),
        agent.session().to_owned(),
        start,
        ClientFacts::default(),
    ))?;
    for Task { prompt, calls, then_away } in DAY {
        stage.sim.on(prompt, Script::new().bash_loop(calls, RESULT_BYTES).answer("Done."));
        agent.prompt(prompt);
        stage.work(&mut agent, usize::MAX).await?;
        stage.pass(Duration::from_secs(then_away * 60)).await?;
    }
    Ok(stage.finish(&agent))
}

const DAY: [Task; 3] = [
    Task {
        prompt: "Move the billing service to the new schema. Never push.",
        calls: 120,
        then_away: 75,
    },
    Task { prompt: "Now port its tests, and fix what fails.", calls: 150, then_away: 10 },
    Task { prompt: "Update the docs to match.", calls: 50, then_away: 0 },
];
const RESULT_BYTES: usize = 14_000;
