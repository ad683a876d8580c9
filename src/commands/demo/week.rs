//! Playing the scripted week through a gateway, and keeping its last session at work.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use config::Paths;
use control::Client;
use control::handoff::Job;
use control::hook::{Call, HookEvent, StartSource};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::{ToSpan, ZonedDateTime};
use sim::{Agent, AgentConfig, Aim, CodexAgent, CodexConfig, Fault, Meter, Script, Sim, Tariff};

use super::model;
use super::scenes::{CODEX_MODEL, LIVE, Repository, Scene, Start, Task, WEEK};
use super::stage::Stage;
use super::workspace::Workspace;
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
        match scene.model {
            CODEX_MODEL => week.play_codex(scene).await?,
            _ => week.play(scene).await?,
        }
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
    workspace: Workspace,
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
        secondary.on("weather", model::trial());

        fs_err::write(paths.demo_mark(), "")?;
        // With this folder there, the user's keychain is left alone.
        config::files::create_private_dir(&paths.secrets())?;
        let url = format!("{}/v1", secondary.url());
        let changes = [
            ("overflow.provider", "anthropic"),
            ("overflow.url", &url),
            ("idle.floor", "150k"),
            ("handoff.min_prompts", "1"),
            ("handoff.notify", "false"),
        ];
        let provider =
            config::set(&paths, &changes)?.overflow.secondary().context("no secondary")?;
        host::secrets::set(&paths, &provider.keychain_name(), "made-up-key")?;
        Ok(Self { stage, paths, secondary, workspace: Workspace::new()?, left_open: None })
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
            self.hook(agent.session(), scene, HookEvent::Prompt)?;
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
            self.hook(agent.session(), scene, HookEvent::TurnOver)?;
            self.stage.pass(Duration::from_mins(task.then_away)).await?;
        }
        match scene.start {
            Start::MinutesAgo(_) => self.left_open = Some((agent, scene)),
            Start::Day { .. } => self.close(&agent, scene).await?,
        }
        Ok(())
    }

    /// On an API key, and with no handoff. Its requests tell the gateway whose session it is.
    async fn play_codex(&mut self, scene: &Scene) -> anyhow::Result<()> {
        let config = CodexConfig {
            model: scene.model.into(),
            system_tokens: 9_000,
            ..CodexConfig::default()
        };
        let mut agent = CodexAgent::new(format!("{}/v1", self.stage.url()), config);
        self.workspace.prepare(scene)?;
        let (session, facts) = (agent.session().to_owned(), self.workspace.facts(scene));
        let call = |event| Call::new("codex", session.clone(), event, facts.clone());
        self.stage.hook(call(HookEvent::Start { source: StartSource::Startup }))?;
        for task in scene.tasks {
            let script = Script::new().bash_loop(task.calls, CODEX_RESULT_BYTES).answer("Done.");
            self.stage.sim.on(task.prompt, script);
            agent.prompt(task.prompt);
            self.stage.work(&mut agent, usize::MAX).await?;
        }
        self.stage.hook(call(HookEvent::End { reason: "other".into() }))
    }

    async fn keep_working(&self, mut agent: Agent, scene: &Scene) -> anyhow::Result<()> {
        self.stage.sim.configure(|config| config.summary_latency = 3 * LIVE_STEP);
        loop {
            self.hook(agent.session(), scene, HookEvent::Prompt)?;
            self.assign(&mut agent, scene.repository, &LIVE);
            while agent.is_busy() {
                agent.step().await;
                tokio::time::sleep(LIVE_STEP).await;
            }
            self.close(&agent, scene).await?;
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
        self.workspace.prepare(scene)?;
        self.hook(agent.session(), scene, HookEvent::Start { source: StartSource::Startup })?;
        Ok(agent)
    }

    /// Returns once its handoff is done with, since the next scene may change the branch.
    async fn close(&self, agent: &Agent, scene: &Scene) -> anyhow::Result<()> {
        self.hook(agent.session(), scene, HookEvent::End { reason: "other".into() })?;
        let gateway = Client::connect(&self.paths)?;
        // A job that has a note waits for something that may never come.
        let is_under_way = |job: &Job| job.state.is_pending() && job.note.is_none();
        while gateway.get::<Vec<Job>>("/handoffs")?.iter().any(is_under_way) {
            tokio::time::sleep(HANDOFF_POLL).await;
        }
        Ok(())
    }

    fn hook(&self, session: &str, scene: &Scene, event: HookEvent) -> anyhow::Result<()> {
        let call = Call::new(
            crate::CLIENTS.default.id(),
            session.to_owned(),
            event,
            self.workspace.facts(scene),
        );
        self.stage.hook(Call { handoff: self.workspace.handoff_context(scene), ..call })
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

const HANDOFF_POLL: Duration = Duration::from_millis(20);
const CODEX_RESULT_BYTES: usize = 11_000;
const LIVE_STEP: Duration = Duration::from_secs(2);
