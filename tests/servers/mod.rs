//! Servers that we did not write: the gateway goes by what they are seen to do, and says when that
//! is not what it expected.

mod ignored_requests;
mod local_server;
mod problems;
mod real;
mod relay;
mod replies;
mod rewrites;
mod slow_link;
mod too_long;

use sim::{
    Agent, AgentConfig, CodexAgent, CodexConfig, Config, Personality, Script, Scripted, Step,
};
use testkit::World;

/// Each step of `work` adds about 2k tokens, and the whole turn about 60k.
fn world(personality: Personality, settings: &[(&str, &str)]) -> World {
    let world = World::start(Config { personality, ..Config::default() }, settings);
    world.sim.on("work", Script::new().bash_loop(30, 8_000).answer("done"));
    world
}

const EARLY_SUMMARIES: &[(&str, &str)] =
    &[("compaction.threshold", "20k"), ("compaction.min_interval", "0s")];

/// Either client, for a test that holds for both.
enum Client {
    Claude(Box<Agent>),
    Codex(Box<CodexAgent>),
}

const CLIENTS: [fn(&World) -> Client; 2] = [
    |world| Client::Claude(world.agent(AgentConfig::default()).into()),
    |world| Client::Codex(world.codex(CodexConfig::default()).into()),
];

impl Client {
    fn session(&self) -> &str {
        match self {
            Self::Claude(agent) => agent.session(),
            Self::Codex(agent) => agent.session(),
        }
    }

    /// How many errors it has shown, and how often it has compacted by itself.
    fn errors_and_compactions(&self) -> (usize, usize) {
        match self {
            Self::Claude(agent) => (agent.errors.len(), agent.pauses),
            Self::Codex(agent) => (agent.errors.len(), agent.pauses),
        }
    }
}

impl Scripted for Client {
    fn prompt(&mut self, prompt: &str) {
        match self {
            Self::Claude(agent) => agent.prompt(prompt),
            Self::Codex(agent) => agent.prompt(prompt),
        }
    }

    fn is_busy(&self) -> bool {
        match self {
            Self::Claude(agent) => agent.is_busy(),
            Self::Codex(agent) => agent.is_busy(),
        }
    }

    async fn step(&mut self) -> Step {
        match self {
            Self::Claude(agent) => agent.step().await,
            Self::Codex(agent) => agent.step().await,
        }
    }
}

/// Gives the server this window once the gateway has asked for it, so that only an error can tell.
async fn shrink_window_unseen(world: &World, agent: &mut Client, tokens: u64) {
    world.run(agent, &"hello ".repeat(2_000)).await;
    world.sim.configure(|config| config.window = Some(tokens));
}

/// The problems of `status` that have this text.
fn problems(world: &World, text: &str) -> Vec<String> {
    world.home.status().problems.into_iter().filter(|problem| problem.contains(text)).collect()
}

/// A figure of all that `stats` has counted.
fn total(world: &World, name: &str) -> u64 {
    let stats = world.home.run(&["stats", "--json"]).ok();
    serde_json::from_str::<serde_json::Value>(&stats).unwrap()["total"][name].as_u64().unwrap()
}
