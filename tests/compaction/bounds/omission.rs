//! A history of many windows that has no summaries.

use control::{Answer, Lookup, Recall};
use sim::{AgentConfig, Aim, CodexConfig, Config, Fault, Kind, Outcome, Script, Scripted};
use testkit::World;

const WINDOW: u64 = 40_000;
const NOTE: &str = "left out here without being summarised";

/// Each step of `work` adds about 5k tokens, and the whole turn five windows.
fn world() -> World {
    let world = World::start(Config::default(), &[("compaction.enabled", "false")]);
    world
        .sim
        .on("work", Script::new().bash("echo quokka-7731").bash_loop(40, 20_000).answer("done"));
    world
}

async fn outgrow(world: &World, agent: &mut impl Scripted) {
    world.run(agent, "work, and never push").await;
    world.sim.configure(|config| config.window = Some(WINDOW));
    world.home.set(&[
        ("compaction.enabled", "true"),
        ("models.claude-opus-5-6.window", "40k"),
        ("models.gpt-6-3-astra.window", "40k"),
    ]);
    world.gateway().tick().await;
}

async fn say(world: &World, agent: &mut impl Scripted, prompt: &str) {
    agent.prompt(prompt);
    assert!(matches!(agent.step().await.outcome, Outcome::Answered(_)));
    world.settle().await;
}

async fn one_word_buys_two_windows(world: &World, agent: &mut impl Scripted, session: &str) {
    outgrow(world, agent).await;
    say(world, agent, "hi").await;
    let spent: u64 = world.summaries().iter().map(|record| record.usage.prompt()).sum();
    assert!((WINDOW..=2 * WINDOW).contains(&spent), "{spent}");
    assert!(world.summaries()[0].mentions(NOTE) && world.last().mentions("never push"));
    assert!(world.said("`pauseless compact --all` summarises all of it, for about $"));
    let lookup = Lookup { query: Some("quokka-7731".into()), ..Lookup::default() };
    let recall = Recall { session: Some(session.into()), lookup, ..Recall::default() };
    assert!(
        world
            .home
            .client()
            .post::<Answer>("/recall", &recall)
            .unwrap()
            .text
            .contains("echo quokka")
    );

    assert!(world.home.run(&["compact", "--all", session]).ok().starts_with("Summarising all "));
    world.settle().await;
    // `World::run` checks that the request now stands for the whole history.
    say(world, agent, "and now").await;
    world.run(agent, "thanks").await;
    assert!(world.home.run(&["compact", "--all", session]).failed().contains("no part"));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_word_buys_two_windows_of_summaries_in_claude_code() {
    let world = world();
    let mut agent = world.agent(AgentConfig::default());
    let session = agent.session().to_owned();
    one_word_buys_two_windows(&world, &mut agent, &session).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_word_buys_two_windows_of_summaries_in_codex() {
    let world = world();
    let mut agent = world.codex(CodexConfig::default());
    let session = agent.session().to_owned();
    one_word_buys_two_windows(&world, &mut agent, &session).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outgrown_codex_thread_goes_on_when_no_summary_can_be_had() {
    let world = World::start(Config { window: Some(WINDOW), ..Config::default() }, &[]);
    world.sim.on("work", Script::new().bash_loop(20, 20_000).answer("done"));
    // It never compacts by itself, as when one result takes it past the window.
    let mut agent = world.codex(CodexConfig { auto_compact: false, ..CodexConfig::default() });
    world.run(&mut agent, "work").await;
    world.sim.inject_times(Aim::Summary, Fault::Refusal, usize::MAX);
    agent.run("work on, and never push").await;
    assert_eq!(agent.errors, []);
    assert!(world.last().mentions(NOTE) && world.last().mentions("never push"));
    assert!(world.served(Kind::ClientCompaction).is_empty() && world.said("are not summarised"));
}
