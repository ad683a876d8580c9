//! Playing the scripted week through a gateway, and keeping its last session at work.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use control::hook::Moment;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::{ToSpan, ZonedDateTime};
use sim::{Agent, AgentConfig, Limits};

use super::model;
use super::scenes::{LIVE, Repository, Scene, Start, Task, WEEK};
use super::stage::Stage;
use crate::commands::dashboard::Opening;

/// Ends only with an error.
pub async fn serve(opening: &Opening) -> anyhow::Result<()> {
    eprintln!("\nPlaying a scripted week through the gateway, for the dashboard.");
    let now = ZonedDateTime::now();
    let mut stage = Stage::through_gateway(WEEK[0].start.time(&now)?, false)?;
    stage.sim.set_model(model::summary);
    let limits = Limits { five_hour: 0.34, seven_day: 0.61, in_overage: false };
    stage.sim.configure(|config| config.limits = limits);

    let progress = ProgressBar::new(WEEK.len() as u64)
        .with_style(ProgressStyle::with_template("{wide_bar} {pos} of {len} sessions")?);
    let mut open = None;
    for scene in &WEEK {
        let wait = scene.start.time(&now)?.duration_since(stage.sim.clock().now());
        match open {
            Some(_) => stage.pass(wait.unwrap_or_default()).await?,
            None => stage.sim.clock().advance(wait.unwrap_or_default()),
        }
        open = play(&mut stage, scene).await?.map(|agent| (agent, scene));
        progress.inc(1);
    }
    stage
        .pass(SystemTime::now().duration_since(stage.sim.clock().now()).unwrap_or_default())
        .await?;
    progress.finish_and_clear();

    let (gateway, paths) = stage.gateway().context("the demo has no gateway")?;
    fs_err::write(paths.data.join("demo"), "")?;
    opening.show(gateway, &paths)?;
    eprintln!("One session is still at work. Ctrl-C ends the demo, and deletes its files.");
    let (agent, scene) = open.context("the week ends with no open session")?;
    tokio::select! {
        failed = keep_working(&stage, agent, scene) => failed,
        () = keep_time(&stage) => Ok(()),
    }
}

/// Returns the session if it is left open.
async fn play(stage: &mut Stage, scene: &Scene) -> anyhow::Result<Option<Agent>> {
    let Scene { repository, start, mut subagent, .. } = *scene;
    let mut agent = open(stage, scene)?;
    for task in scene.tasks {
        assign(stage, &mut agent, repository, task);
        if let Some(prompt) = subagent.take() {
            stage.work(&mut agent, 5).await?;
            let mut subagent = agent.subagent();
            assign(stage, &mut subagent, repository, &Task { prompt, calls: 12, then_away: 0 });
            stage.work(&mut subagent, usize::MAX).await?;
        }
        stage.work(&mut agent, usize::MAX).await?;
        stage.pass(Duration::from_mins(task.then_away)).await?;
    }
    if let Start::MinutesAgo(_) = start {
        return Ok(Some(agent));
    }
    close(stage, &agent, scene)?;
    Ok(None)
}

async fn keep_working(stage: &Stage, mut agent: Agent, scene: &Scene) -> anyhow::Result<()> {
    stage.sim.configure(|config| config.summary_latency = 3 * LIVE_STEP);
    loop {
        assign(stage, &mut agent, scene.repository, &LIVE);
        while agent.is_busy() {
            agent.step().await;
            tokio::time::sleep(LIVE_STEP).await;
        }
        close(stage, &agent, scene)?;
        agent = open(stage, scene)?;
    }
}

/// From here on, the clock runs at its true speed.
async fn keep_time(stage: &Stage) {
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    loop {
        seconds.tick().await;
        stage.sim.clock().advance(seconds.period());
    }
}

fn open(stage: &Stage, scene: &Scene) -> anyhow::Result<Agent> {
    let Scene { repository, model, .. } = *scene;
    let config =
        AgentConfig { model: model.into(), system_tokens: 18_000, ..AgentConfig::subscriber() };
    let mut agent = Agent::new(stage.url(), config);
    agent.set_tools(move |_, input| model::tool_result(repository, input));
    stage.hook(&agent, repository.folder, Moment::Start { source: "startup".into() })?;
    Ok(agent)
}

fn close(stage: &Stage, agent: &Agent, scene: &Scene) -> anyhow::Result<()> {
    stage.hook(agent, scene.repository.folder, Moment::End { reason: "other".into() })
}

fn assign(stage: &Stage, agent: &mut Agent, repository: &Repository, task: &Task) {
    stage.sim.on(task.prompt, model::script(repository, task));
    agent.prompt(task.prompt);
}

impl Start {
    fn time(self, now: &ZonedDateTime) -> anyhow::Result<SystemTime> {
        let time = match self {
            Self::Day { ago, hour } => {
                now.checked_sub(ago.days())?.with().hour(hour).minute(10).build()?.timestamp()
            }
            Self::MinutesAgo(minutes) => now.timestamp() - Duration::from_mins(minutes),
        };
        Ok(time.try_into()?)
    }
}

const LIVE_STEP: Duration = Duration::from_secs(2);
