//! `pauseless demo`: one scripted day of work, through the real gateway and without it.

mod report;
mod stage;

use std::time::Duration;

use sim::{Agent, AgentConfig, Script};

use stage::{Outcome, Stage};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(Args {}: Args) -> anyhow::Result<()> {
    report::opening()?;
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let (with, without) = runtime.block_on(async {
        let without = tokio::spawn(play(Stage::direct()?));
        anyhow::Ok((play(Stage::through_gateway()?).await?, without.await??))
    })?;
    Ok(report::comparison(&with, &without)?)
}

async fn play(mut stage: Stage) -> anyhow::Result<Outcome> {
    let mut agent =
        Agent::new(stage.url(), AgentConfig { system_tokens: 20_000, ..AgentConfig::subscriber() });
    stage.open(&agent)?;
    for Task { prompt, calls, then_away } in DAY {
        stage.sim.on(prompt, Script::new().bash_loop(calls, RESULT_BYTES).answer("Done."));
        agent.prompt(prompt);
        while agent.is_busy() {
            stage.step(&mut agent).await?;
            stage.pass(STEP_TIME).await?;
        }
        stage.pass(Duration::from_secs(then_away * 60)).await?;
    }
    Ok(stage.finish(&agent))
}

struct Task {
    prompt: &'static str,
    /// The length of its tool loop.
    calls: usize,
    /// Minutes until the next prompt.
    then_away: u64,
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
const STEP_TIME: Duration = Duration::from_secs(20);
