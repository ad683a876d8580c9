//! The simulator on a clock of its own, with a gateway in front of it or none.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use config::Paths;
use control::hook;
use control::{Client, Event, EventKind, Status};
use engine::cost::{SUMMARY_TIME, SUMMARY_TOKENS};
use engine::time::elapsed;
use gateway::Embedded;
use jiff::Timestamp;
use sim::{Agent, Kind, Scripted, Sim};
use tempfile::TempDir;

use super::report::{self, Outcome};

pub struct Stage {
    front: Option<Front>,
    pub sim: Sim,
    began: SystemTime,
    waited: Duration,
}

struct Front {
    gateway: Embedded,
    client: Client,
    /// How many of its events have been shown. `None` if they are not to be.
    shown: Option<usize>,
    home: TempDir,
}

impl Stage {
    pub fn direct(began: SystemTime) -> anyhow::Result<Self> {
        let sim = Sim::start(sim::Config {
            summary_latency: SUMMARY_TIME,
            summary_tokens: SUMMARY_TOKENS,
            keep_bodies: false,
            ..sim::Config::default()
        })?;
        sim.clock().freeze_at(began);
        Ok(Self { front: None, began, sim, waited: Duration::ZERO })
    }

    /// The gateway has its default settings, and a home that is deleted afterwards.
    pub fn through_gateway(began: SystemTime, narrated: bool) -> anyhow::Result<Self> {
        let stage = Self::direct(began)?;
        let home = tempfile::tempdir()?;
        let paths = Paths::under(home.path());
        let (url, openai) = (stage.sim.url(), format!("{}/v1", stage.sim.url()));
        config::set(&paths, &[("upstream.url", &url), ("upstream.openai_url", &openai)])?;
        let clock = stage.sim.clock().clone();
        let clock = Arc::new(move || Timestamp::try_from(clock.now()).unwrap_or_default());
        let gateway =
            Embedded::start(&paths, (Ipv4Addr::LOCALHOST, 0).into(), clock, crate::CLIENTS)?;
        config::set(&paths, &[("listen", &gateway.address().to_string())])?;
        let front =
            Front { gateway, client: Client::connect(&paths)?, shown: narrated.then_some(0), home };
        Ok(Self { front: Some(front), ..stage })
    }

    /// The gateway's files, if there is one.
    pub fn paths(&self) -> Option<Paths> {
        self.front.as_ref().map(|front| Paths::under(front.home.path()))
    }

    pub fn url(&self) -> String {
        self.front
            .as_ref()
            .map_or(self.sim.url(), |front| format!("http://{}", front.gateway.address()))
    }

    /// Calls a hook, as a client that runs in this process.
    pub fn hook(&self, mut call: hook::Call) -> anyhow::Result<()> {
        let Some(front) = &self.front else { return Ok(()) };
        call.client.pid = Some(std::process::id());
        front.client.post::<hook::HookResponse>("/hook", &call)?;
        Ok(())
    }

    /// Sends requests, a step's time apart, until the turn is over or `most` have been sent.
    pub async fn work(&mut self, agent: &mut impl Scripted, most: usize) -> anyhow::Result<()> {
        for _ in 0..most {
            if !agent.is_busy() {
                break;
            }
            self.step(agent).await?;
            self.pass(STEP_TIME).await?;
        }
        Ok(())
    }

    /// One request. If it has to wait for a summary, the clock moves on until that is written.
    async fn step(&mut self, agent: &mut impl Scripted) -> anyhow::Result<()> {
        let first = self.sim.records().len();
        let mut step = std::pin::pin!(agent.step());
        let step = loop {
            if let Ok(step) = tokio::time::timeout(POLL, &mut step).await {
                break step;
            }
            let accepted = self.sim.records()[first..]
                .iter()
                .any(|it| it.kind == Kind::Ordinary && it.status == 200);
            let stalled = self.sim.records().len() > first && !accepted;
            if stalled && self.sim.summaries_under_way() > 0 {
                self.sim.clock().advance(SUMMARY_TIME);
                self.waited += SUMMARY_TIME;
                while self.sim.summaries_under_way() > 0 {
                    tokio::time::sleep(POLL).await;
                }
            }
        };
        match step.outcome {
            sim::Outcome::Failed(error) => {
                anyhow::bail!("the simulated session failed: {}", error.message)
            }
            _ => self.catch_up().await,
        }
    }

    pub async fn pass(&mut self, mut time: Duration) -> anyhow::Result<()> {
        while !time.is_zero() {
            let stride = time.min(Duration::from_secs(30));
            time -= stride;
            self.sim.clock().advance(stride);
            if let Some(front) = &self.front {
                front.gateway.tick().await;
            }
            self.catch_up().await?;
        }
        Ok(())
    }

    /// Lets the gateway do all that it can before the clock moves again, and shows its notices.
    async fn catch_up(&mut self) -> anyhow::Result<()> {
        let Some(front) = &mut self.front else { return Ok(()) };
        let now = self.sim.clock().now();
        let is_being_written =
            |it: &sim::Record| it.kind.is_summary() && now < it.at + SUMMARY_TIME;
        while self.sim.records_where(is_being_written).is_empty()
            && tokio::time::timeout(POLL, front.gateway.settled()).await.is_err()
        {}
        let Some(shown) = &mut front.shown else { return Ok(()) };
        let events = front.client.get::<Status>("/status")?.events;
        for Event { time, kind, .. } in &events[*shown..] {
            if !matches!(kind, EventKind::Approaching { .. } | EventKind::Ready { .. }) {
                report::notice(elapsed(self.began.try_into()?, *time), kind)?;
            }
        }
        *shown = events.len();
        Ok(())
    }

    pub fn finish(self, agent: &Agent) -> Outcome {
        let steps = self.sim.records_where(|it| it.kind == Kind::Ordinary && it.status == 200);
        let status = self.front.and_then(|front| front.client.get::<Status>("/status").ok());
        let ours = status.iter().flat_map(|status| &status.conversations);
        let (swaps, pauses) = ours.fold((0, 0), |sum, it| (sum.0 + it.swaps, sum.1 + it.pauses));
        Outcome {
            contexts: steps.iter().map(|step| step.usage.prompt()).collect(),
            swaps: swaps as usize,
            pauses: agent.pauses + pauses as usize,
            waited: self.waited,
            dollars: self.sim.dollars(),
        }
    }
}

const STEP_TIME: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(2);
