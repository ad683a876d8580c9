//! Codex, from a ChatGPT plan to an API key and back.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use sim::{
    Aim, CodexAgent, CodexConfig, Config, Fault, Kind, Outcome, Profile, Record, Script, Sim,
};
use testkit::codex::{Exec, Login};
use testkit::{Home, Ran, Screen, World};

use crate::overflow::{LIMIT, Rig, limit};

const KEY: &str = "sk-proj-planted-key";

/// The world's simulator is the plan, and `api` is the key's host.
struct CodexRig {
    world: World,
    api: Sim,
}

impl CodexRig {
    /// Neither account can read the other's ciphertext unless `drops_foreign_reasoning`.
    fn new(drops_foreign_reasoning: bool, settings: &[(&str, &str)]) -> Self {
        let mut config = Config::default();
        config.openai.foreign_reasoning_dropped = drops_foreign_reasoning;
        config.openai.items_cross_accounts = false;
        let api = Sim::start(config.clone()).unwrap();
        let world = World::start(
            config,
            &[&[("upstream.openai_url", &*api.openai_url())], settings].concat(),
        );
        let mut setup = world.home.command(&["overflow", "setup", "--agent=codex", "--key-stdin"]);
        Ran::of(&mut setup, KEY).ok();
        Self { world, api }
    }

    fn on(&self, trigger: &str, script: Script) {
        self.world.sim.on(trigger, script.clone());
        self.api.on(trigger, script);
    }

    fn agent(&self, prompt: &str) -> CodexAgent {
        let mut agent = self.world.codex(CodexConfig::chatgpt());
        agent.prompt(prompt);
        agent
    }

    fn reach_limit(&self) {
        self.world.sim.inject_times(Aim::Any, limit("five_hour"), usize::MAX);
    }

    fn reset(&self) {
        self.world.sim.clear_faults();
        self.world.sim.clock().advance(2 * LIMIT);
    }

    /// One request. Returns whether the key served it, as the client's own history.
    async fn overflows(&self, agent: &mut CodexAgent) -> bool {
        let before = self.served().len();
        // The world would look for the key's request id among the plan's records.
        self.world.sim.clock().advance(Duration::from_secs(1));
        let step = agent.step().await;
        self.world.settle().await;
        assert!(matches!(step.outcome, Outcome::CalledTools | Outcome::Answered(_)), "{step:?}");
        let at_key = self.served().get(before).cloned();
        assert_eq!(at_key.clone().unwrap_or_else(|| self.world.last()).chain, step.chain);
        at_key.is_some()
    }

    fn served(&self) -> Vec<Arc<Record>> {
        self.api.records_where(|it| it.kind == Kind::Ordinary && it.status == 200)
    }

    fn rejections(&self) -> [usize; 2] {
        [&self.api, &self.world.sim].map(|sim| sim.violations().len())
    }

    /// Nothing of the login has reached the key's host, and the key has gone nowhere else.
    fn assert_apart(&self, login: &str) {
        for record in self.api.records() {
            assert_eq!(record.header("authorization"), Some(&*format!("Bearer {KEY}")));
            assert!(!format!("{record:?}").contains(login) && !record.mentions("guardian_credits"));
            for name in [
                "content-encoding",
                "chatgpt-account-id",
                "x-codex-turn-state",
                "x-codex-routing-hint",
            ] {
                assert_eq!(record.header(name), None);
            }
            assert!(record.header("session-id").is_some() && record.model == "gpt-6.3-astra");
        }
        assert!(!format!("{:?}", self.world.sim.records()).contains(KEY));
    }
}

async fn assert_at_the_limit(world: &World, agent: &mut CodexAgent) {
    let step = world.step(agent).await;
    let Outcome::Failed(error) = step.outcome else { panic!("{step:?}") };
    assert!(error.status == 429 && !error.message.contains("pauseless"), "{error:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_loop_goes_to_the_key_and_back_and_each_crossing_costs_one_rejection_at_most() {
    for (drops, rejections) in [(true, 0), (false, 2)] {
        let mut rig = CodexRig::new(drops, &[]);
        rig.on("work", Script::new().bash_loop(14, 300).answer("done"));
        let (mut agent, mut ways) = (rig.agent("work"), String::new());
        while agent.is_busy() {
            match ways.len() {
                2 | 9 => rig.reach_limit(),
                6 | 12 => rig.reset(),
                4 => {
                    rig.world.wait(Duration::from_secs(2)).await;
                    rig.world.restart();
                }
                _ => {}
            }
            ways.push(if rig.overflows(&mut agent).await { 'k' } else { '.' });
        }
        assert_eq!((&*ways, rig.rejections()), ("..kkkk...kkk...", [rejections; 2]));
        assert!(rig.world.last().thinking_kept > 0 && rig.served()[3].thinking_kept > 0);
        assert!(rig.world.said("now goes to gpt-6.3-astra at") && rig.world.said("has ended"));
        rig.assert_apart(CodexConfig::chatgpt().login.secret());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn summaries_and_swaps_go_on_at_the_key() {
    let rig = CodexRig::new(false, &[("compaction.threshold", "30k")]);
    rig.on("work", Script::new().bash_loop(45, 12_000));
    let mut agent = rig.agent("work, and never push");
    while rig.world.swaps() < 1 {
        assert!(!rig.overflows(&mut agent).await);
    }
    rig.reach_limit();
    while rig.world.swaps() < 3 {
        assert!(rig.overflows(&mut agent).await);
    }
    assert!(rig.served().iter().all(|it| it.holds_summary() && it.mentions("never push")));
    assert!(rig.api.records().iter().any(|it| it.kind.is_summary() && it.status == 200));
    rig.reset();
    while agent.is_busy() {
        assert!(!rig.overflows(&mut agent).await);
    }
    assert_eq!((rig.world.pauses(), rig.rejections()), (0, [1, 1]));
    rig.assert_apart(CodexConfig::chatgpt().login.secret());
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_agent_gets_the_others_secondary() {
    let rig = Rig::new(Profile::Chat, &[("overflow.chain", "['claude-sonnet-5-6']")]);
    rig.reach_limit();
    for mode in ["auto", "on"] {
        rig.world.home.run(&["overflow", mode]).ok();
        let mut agent = rig.world.codex(CodexConfig::chatgpt());
        agent.prompt("hello");
        assert_at_the_limit(&rig.world, &mut agent).await;
    }
    assert!(rig.secondary.records().is_empty() && rig.world.event_kinds().is_empty());
    let sent: Vec<_> = rig.world.sim.records().iter().map(|it| it.model.clone()).collect();
    assert_eq!(sent, ["gpt-6.3-astra"; 2]);

    let rig = CodexRig::new(true, &[("overflow.chain", "['claude-sonnet-5-6']")]);
    rig.reach_limit();
    let mut claude = rig.world.agent(sim::AgentConfig::subscriber());
    rig.world.run(&mut claude, "hello").await;
    assert!(claude.errors[0].status == 429 && rig.api.records().is_empty());
    assert!(rig.overflows(&mut rig.agent("hello")).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cap_the_exclusions_and_the_mode_hold_for_codex_too() {
    let rig = CodexRig::new(true, &[]);
    let home = &rig.world.home;
    home.run(&["overflow", "on"]).ok();
    assert!(
        rig.overflows(&mut rig.agent("hello")).await
            && rig.world.served(Kind::Ordinary).iter().all(|it| !it.mentions("hello"))
    );
    home.run(&["overflow", "auto"]).ok();
    rig.reach_limit();
    for (name, value, words) in [
        ("overflow.daily_cap", "0.001", "daily cap"),
        ("overflow.exclude", "['/home/user']", "this folder forbids it"),
        ("overflow.mode", "off", ""),
    ] {
        home.set(&[(name, value)]);
        assert_at_the_limit(&rig.world, &mut rig.agent("hello")).await;
        assert!(rig.world.said(words), "{name}");
        home.run(&["config", "unset", name]).ok();
    }
    assert_eq!(rig.api.records().len(), 1);

    for (fault, words) in
        [(Fault::Unauthorized, "--agent codex --key-stdin"), (Fault::SpendCap, "more credit")]
    {
        rig.api.inject(Aim::Any, fault);
        assert_at_the_limit(&rig.world, &mut rig.agent("hello")).await;
        assert!(rig.world.said(words), "{words}");
    }

    let spent =
        || home.client().get::<control::overflow::Overflow>("/overflow").unwrap().spent_today;
    let before = spent();
    rig.api.inject(Aim::Any, Fault::Cut { after_events: usize::MAX });
    rig.world.step(&mut rig.agent("hello")).await;
    testkit::eventually("the cost of a reply that broke off", || spent() > before);
}

#[tokio::test(flavor = "multi_thread")]
async fn ciphertext_that_cannot_be_left_out_never_loses_its_content_or_ends_a_thread() {
    let rig = CodexRig::new(false, &[]);
    rig.on("delegate", Script::new().subagent("work"));
    rig.on("work", Script::new().bash_loop(9, 100));
    let spawn = async || {
        let mut parent = rig.agent("delegate");
        rig.overflows(&mut parent).await;
        (parent.spawned().unwrap(), parent)
    };
    let (mut of_plan, mut parent) = spawn().await;
    rig.reach_limit();
    assert_at_the_limit(&rig.world, &mut of_plan).await;
    assert!(rig.world.said("cannot read what another account has encrypted"));

    let before = rig.api.records().len();
    assert!(
        matches!(parent.compact().await.outcome, Outcome::Failed(error) if error.status == 429)
    );
    assert!(
        rig.api.records().len() == before && rig.world.said("own compaction waits for the plan")
    );

    let (mut of_key, _) = spawn().await;
    assert!(rig.overflows(&mut of_key).await);
    rig.reset();
    assert!(rig.overflows(&mut of_key).await && rig.world.said("encrypted on the key"));
    let rejections = rig.rejections();
    assert!(rig.overflows(&mut of_key).await && rig.rejections() == rejections);
    assert!(!rig.overflows(&mut rig.agent("hello")).await);
}

#[test]
#[ignore = "needs the real client"]
fn the_real_codex_goes_to_the_key_and_back_with_a_swap_in_force() {
    let rig = CodexRig::new(false, &[("compaction.threshold", "40k")]);
    let (plan, home) = (&rig.world.sim, &rig.world.home);
    home.install_codex(Login::ChatGpt, plan);
    rig.on("build it", Script::new().bash_loop(8, 20_000).bash_loop(12, 300).answer("built"));
    let after_swap = AtomicUsize::new(0);
    let is_due =
        move |it: &sim::Request| it.holds_text_summary() && after_swap.fetch_add(1, SeqCst) == 1;
    plan.inject(Aim::when(is_due), limit("five_hour"));
    let (clock, turns) = (plan.clock().clone(), AtomicUsize::new(0));
    rig.api.set_model(move |request| {
        if request.kind == Kind::Ordinary && turns.fetch_add(1, SeqCst) == 3 {
            clock.advance(2 * LIMIT);
        }
        None
    });

    let exec = Exec::run(home.codex(&[]), &["build it, and never push"]);
    assert_eq!((exec.answer(), exec.errors()), ("built", vec![]));
    assert_eq!((rig.served().len(), rig.rejections()), (4, [1, 1]));
    assert!(rig.served().iter().all(|it| it.holds_summary() && it.mentions("never push")));
    assert!(rig.world.last().holds_summary() && rig.world.said("overflow has ended"));
    rig.assert_apart(&testkit::codex::token());
}

#[test]
#[ignore = "needs the real client"]
fn with_a_refused_key_the_real_codex_shows_its_own_limit() {
    let rig = CodexRig::new(true, &[]);
    rig.world.home.install_codex(Login::ChatGpt, &rig.world.sim);
    rig.reach_limit();
    rig.api.inject_times(Aim::Any, Fault::Unauthorized, usize::MAX);
    let exec = Exec::run(rig.world.home.codex(&[]), &["hello"]);
    assert!(matches!(exec.errors()[..], [error] if error.contains("usage limit")), "{exec:?}");
    assert!(rig.world.said("refuses the key") && rig.api.records().len() == 1);
}

#[test]
#[ignore = "needs the real client"]
fn the_real_codex_shows_where_it_goes_and_the_key_gets_what_it_would_send_there() {
    let rig = CodexRig::new(false, &[]);
    let home = &rig.world.home;
    home.install_codex(Login::ChatGpt, &rig.world.sim);
    rig.on("build it", Script::new().bash_loop(2, 50).answer("all built"));
    rig.reach_limit();
    let screen = Screen::start_codex(home, &home.codex(&[]));
    screen.type_line("build it");
    screen.wait_for("all built");
    screen.wait_for("now goes to gpt-6.3-astra");
    rig.reset();
    screen.type_line("hello");
    screen.wait_for("back on gpt-6.3-astra, on the plan");
    rig.assert_apart(&testkit::codex::token());

    // The key's host has got no header or field that Codex would not send it by itself.
    let own = Home::new(&rig.api.url());
    own.install_codex(Login::ApiKey, &rig.api);
    let overflowed = rig.served().remove(0);
    let screen = Screen::start_codex(&own, &own.codex_at(&rig.api.openai_url(), &[]));
    screen.type_line("build it again");
    screen.wait_for("all built");
    let direct = rig.served().into_iter().find(|it| it.mentions("again") && it.mentions("call_id"));
    let names = |record: &Record| {
        let (body, headers) = (record.json(), record.headers.keys().map(ToString::to_string));
        let objects = [&body, &body["client_metadata"]].map(|it| it.as_object().unwrap().keys());
        objects.into_iter().flatten().cloned().chain(headers).collect::<BTreeSet<_>>()
    };
    assert_eq!(&names(&overflowed) - &names(&direct.unwrap()), BTreeSet::new());
}
