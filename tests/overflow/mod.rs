//! Overflow to a second provider. Both the plan and the secondary are simulators, except in `llama`.

mod chatgpt;
mod codex;
mod commands;
mod compaction;
mod failures;
mod llama;
mod money;
mod providers;
mod real_client;
mod switch;

use std::sync::Arc;
use std::time::Duration;

use control::local_time;
use control::overflow::Overflow;
use sim::{Agent, AgentConfig, Aim, Config, Fault, Kind, Outcome, Profile, Record, Sim, Step};
use testkit::World;

const KEY: &str = "planted-secondary-key";
const LIMIT: Duration = Duration::from_secs(20 * 60);
const FOREIGN: [Profile; 2] = [Profile::Chat, Profile::Messages];
const PRESETS: [Profile; 2] = [Profile::Gemini, Profile::Mistral];
const ALL: [Profile; 5] =
    [Profile::Chat, Profile::Messages, Profile::Anthropic, Profile::Gemini, Profile::Mistral];

struct Rig {
    world: World,
    secondary: Sim,
}

impl Rig {
    fn new(profile: Profile, settings: &[(&str, &str)]) -> Self {
        let secondary =
            Sim::start(Config { profile, noisy_streams: true, ..Config::default() }).unwrap();
        let url = format!("{}/v1", secondary.url());
        let own = match profile {
            Profile::Anthropic => vec![("overflow.provider", "anthropic")],
            Profile::Gemini => vec![("overflow.provider", "gemini")],
            Profile::Mistral => vec![("overflow.provider", "mistral")],
            Profile::Messages => {
                vec![("overflow.api", "messages"), ("overflow.model", "other/model")]
            }
            Profile::Chat => vec![("overflow.api", "chat"), ("overflow.model", "other/model")],
        };
        let world = World::start(
            Config::default(),
            &[&[("overflow.url", &*url)], &own[..], settings].concat(),
        );
        host::secrets::set(&world.home.paths, &format!("overflow {}", secondary.url()), KEY)
            .unwrap();
        Self { world, secondary }
    }

    /// Gives both models the script.
    fn on(&self, trigger: &str, script: sim::Script) {
        self.world.sim.on(trigger, script.clone());
        self.secondary.on(trigger, script);
    }

    fn subscriber(&self) -> Agent {
        self.world.agent(AgentConfig::subscriber())
    }

    /// Every request to the plan is refused from now on. Returns the reset time as it is shown.
    fn reach_limit(&self) -> String {
        self.world.sim.inject_times(Aim::Any, limit("five_hour"), usize::MAX);
        local_time(
            (self.world.sim.clock().now() + LIMIT + Duration::from_secs(1)).try_into().unwrap(),
        )
    }

    fn reset(&self) {
        self.world.sim.clear_faults();
        self.world.sim.clock().advance(2 * LIMIT);
    }

    /// One request. Returns whether the secondary served it, as the client's own history.
    async fn overflows(&self, agent: &mut Agent) -> bool {
        let before = self.served().len();
        let step = self.world.step(agent).await;
        assert!(matches!(step.outcome, Outcome::CalledTools | Outcome::Answered(_)), "{step:?}");
        let record = self.served().into_iter().nth(before);
        record
            .inspect(|it| assert_eq!((it.chain, &*it.unloaded_calls), (step.chain, &[][..])))
            .is_some()
    }

    async fn prompt_overflows(&self, agent: &mut Agent) -> bool {
        agent.prompt("hello");
        self.overflows(agent).await
    }

    /// The status and the message of the error that a prompt draws, and whether the client retries.
    async fn refusal(&self, agent: &mut Agent) -> (u16, String, bool) {
        agent.prompt("hello");
        match self.world.step(agent).await {
            Step { outcome: Outcome::Failed(error), .. } => (error.status, error.message, false),
            Step { outcome: Outcome::WillRetry(error), .. } => (error.status, error.message, true),
            step => panic!("{step:?}"),
        }
    }

    /// The client has got the plan's own 429, and the session a notice with these words.
    async fn assert_left_at_the_limit(&self, agent: &mut Agent, words: &str) {
        agent.prompt("hello");
        let response = testkit::net::post_as(agent, agent.next_body()).await;
        let status = response.headers().get("anthropic-ratelimit-unified-status");
        assert_eq!(
            (response.status().as_u16(), status.map(|it| it.as_bytes())),
            (429, Some(&b"rejected"[..]))
        );
        assert!(!response.text().await.unwrap().contains("pauseless"));
        let notice = self.world.event_kinds().pop().unwrap().to_string();
        assert!(notice.starts_with("no overflow: ") && notice.contains(words), "{notice}");
        assert!(notice.contains("5-hour limit resets") && !notice.contains(KEY), "{notice}");
    }

    fn served(&self) -> Vec<Arc<Record>> {
        self.secondary.records_where(|it| it.kind == Kind::Ordinary && it.status == 200)
    }

    fn state(&self) -> Overflow {
        self.world.home.client().get("/overflow").unwrap()
    }

    #[track_caller]
    fn assert_no_violation(&self) {
        let violations = [self.world.sim.violations(), self.secondary.violations()].concat();
        assert_eq!(violations.iter().map(|it| it.error.clone()).collect::<Vec<_>>(), []);
    }
}

fn limit(claim: &'static str) -> Fault {
    Fault::PlanLimit { claim, resets_in: LIMIT }
}
