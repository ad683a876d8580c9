//! Playing the scripted week through a gateway, and keeping its last session at work.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use config::Paths;
use control::Client;
use control::hook::{HookEvent, StartSource};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::{ToSpan, ZonedDateTime};
use sim::{Agent, AgentConfig, Aim, Fault, Meter, Sim, Tariff};

use super::model;
use super::scenes::{LIVE, Repository, Scene, Start, Task, WEEK};
use super::stage::Stage;
use crate::commands::dashboard::Opening;

/// Ends only with an error.
pub async fn serve(opening: &Opening) -> anyhow::Result<()> {
    eprintln!("\nPlaying a scripted week through the gateway, for the dashboard.");
    let now = ZonedDateTime::now();
    let mut week = Week::new(WEEK[0].start.time(&now)?)?;
    let progress = ProgressBar::new(WEEK.len() as u64)
        .with_style(ProgressStyle::with_template("{wide_bar} {pos} of {len} sessions")?);
    for scene in &WEEK {
        week.wait_until(scene.start.time(&now)?).await?;
        week.play(scene).await?;
        progress.inc(1);
    }
    week.wait_until(SystemTime::now()).await?;
    progress.finish_and_clear();

    opening.show(&Client::connect(&week.paths)?, &week.paths)?;
    eprintln!("One session is still at work. Ctrl-C ends the demo, and deletes its files.");
    let (agent, scene) = week.left_open.take().context("the week ends with no open session")?;
    tokio::select! {
        failed = week.keep_working(agent, scene) => failed,
        () = week.keep_time() => Ok(()),
    }
}

struct Week {
    stage: Stage,
    paths: Paths,
    secondary: Sim,
    /// The latest session that was not closed.
    left_open: Option<(Agent, &'static Scene)>,
}

impl Week {
    fn new(start: SystemTime) -> anyhow::Result<Self> {
        let stage = Stage::through_gateway(start, false)?;
        let paths = stage.paths().context("the demo has no gateway")?;
        let secondary = Sim::start(sim::Config { keep_bodies: false, ..sim::Config::default() })?;
        let meter = Meter::new(Tariff { five_hour: 15.0, weekly: 60.0, ..Tariff::default() });
        stage.sim.configure(|config| config.meter = Some(meter));
        stage.sim.set_model(model::summary);

        fs_err::write(paths.demo_mark(), "")?;
        // With this folder there, the user's keychain is left alone.
        config::files::create_private_dir(&paths.secrets())?;
        let url = format!("{}/v1", secondary.url());
        let changes =
            [("overflow.provider", "anthropic"), ("overflow.url", &url), ("idle.floor", "150k")];
        let provider =
            config::set(&paths, &changes)?.overflow.secondary().context("no secondary")?;
        host::secrets::set(&paths, &provider.keychain_name(), "made-up-key")?;
        Ok(Self { stage, paths, secondary, left_open: None })
    }

    async fn wait_until(&mut self, time: SystemTime) -> anyhow::Result<()> {
        let wait = time.duration_since(self.stage.sim.clock().now()).unwrap_or_default();
        match self.left_open {
            Some(_) => self.stage.pass(wait).await?,
            None => self.stage.sim.clock().advance(wait),
        }
        Ok(())
    }

    async fn play(&mut self, scene: &'static Scene) -> anyhow::Result<()> {
        let Scene { repository, mut subagent, mut overflows, .. } = *scene;
        let mut agent = self.open(scene)?;
        for task in scene.tasks {
            self.assign(&mut agent, repository, task);
            self.stage.work(&mut agent, 10).await?;
            if let Some(prompt) = subagent.take() {
                let mut subagent = agent.subagent();
                self.assign(&mut subagent, repository, &Task { prompt, calls: 12, then_away: 0 });
                self.stage.work(&mut subagent, usize::MAX).await?;
            }
            if std::mem::take(&mut overflows) {
                let limit =
                    Fault::PlanLimit { claim: "five_hour", resets_in: Duration::from_mins(4) };
                self.stage.sim.inject(Aim::Any, limit);
            }
            self.stage.work(&mut agent, usize::MAX).await?;
            self.stage.pass(Duration::from_mins(task.then_away)).await?;
        }
        match scene.start {
            Start::MinutesAgo(_) => self.left_open = Some((agent, scene)),
            Start::Day { .. } => self.close(&agent, scene)?,
        }
        Ok(())
    }

    async fn keep_working(&self, mut agent: Agent, scene: &Scene) -> anyhow::Result<()> {
        self.stage.sim.configure(|config| config.summary_latency = 3 * LIVE_STEP);
        loop {
            self.assign(&mut agent, scene.repository, &LIVE);
            while agent.is_busy() {
                agent.step().await;
                tokio::time::sleep(LIVE_STEP).await;
            }
            self.close(&agent, scene)?;
            agent = self.open(scene)?;
        }
    }

    /// From here on, the clock runs at its true speed.
    async fn keep_time(&self) {
        let mut seconds = tokio::time::interval(Duration::from_secs(1));
        loop {
            seconds.tick().await;
            self.stage.sim.clock().advance(seconds.period());
        }
    }

    fn open(&self, scene: &Scene) -> anyhow::Result<Agent> {
        let Scene { repository, model, .. } = *scene;
        let config =
            AgentConfig { model: model.into(), system_tokens: 18_000, ..AgentConfig::subscriber() };
        let mut agent = Agent::new(self.stage.url(), config);
        agent.set_tools(move |_, input| model::tool_result(repository, input));
        self.stage.hook(
            &agent,
            repository.folder,
            HookEvent::Start { source: StartSource::Startup },
        )?;
        Ok(agent)
    }

    fn close(&self, agent: &Agent, scene: &Scene) -> anyhow::Result<()> {
        self.stage.hook(agent, scene.repository.folder, HookEvent::End { reason: "other".into() })
    }

    fn assign(&self, agent: &mut Agent, repository: &Repository, task: &Task) {
        for sim in [&self.stage.sim, &self.secondary] {
            sim.on(task.prompt, model::script(repository, task));
        }
        agent.prompt(task.prompt);
    }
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
