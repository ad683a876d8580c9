//! The decisions and the state of earlier summaries are carried word for word.

use control::Answer;
use control::session::{Command, SessionCommand};
use sim::{
    AgentConfig, Aim, ApiError, CodexConfig, Config, Fault, Kind, Outcome, Script, Scripted,
};
use testkit::World;
use testkit::findings::{number_summaries, numbers_in};

fn world(padding: usize, settings: &[(&str, &str)]) -> World {
    let world = World::start(Config::default(), settings);
    world.sim.on("work", Script::new().bash_loop(4, 25_000).answer("done"));
    number_summaries(&world.sim, padding);
    world
}

/// A turn of work, a summary of it, and the swap.
async fn summarise(world: &World, agent: &mut impl Scripted, session: &str) {
    world.run(agent, "work").await;
    let command = Command::new(session, SessionCommand::Compact { focus: None });
    world.home.client().post::<Answer>("/command", &command).unwrap();
    world.settle().await;
    world.run(agent, "hello").await;
}

async fn check_a_chain_of_three(world: &World, agent: &mut impl Scripted, session: &str) {
    for _ in 0..3 {
        summarise(world, agent, session).await;
    }
    let last = world.last();
    for section in ["decisions", "state"] {
        assert_eq!(numbers_in(&last, section), [1, 2, 3], "{section}");
    }
    for section in ["goal", "rules", "questions", "next"] {
        assert_eq!(numbers_in(&last, section), [3], "{section}");
    }
    let body = String::from_utf8_lossy(&last.body);
    assert!(body.find("state-1.") < body.find("state-2."));
    assert_eq!(body.matches("<earlier-findings as-of=\\\"20").count(), 2);
    let told =
        world.summaries().iter().map(|it| it.mentions("Do not repeat them")).collect::<Vec<_>>();
    assert_eq!(told, [false, true, true]);
    let full = world.home.run(&["summary", "--full"]).ok();
    for text in ["state-1.", "next-3.", "<user-words>\nwork", "Run the tests before you commit."] {
        assert!(full.contains(text), "{text}: {full}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn findings_are_carried_in_order_and_rules_and_questions_are_not() {
    for form in ["auto", "text"] {
        let world = world(0, &[("compaction.form", form)]);
        let mut agent = world.agent(AgentConfig::default());
        let session = agent.session().to_owned();
        check_a_chain_of_three(&world, &mut agent, &session).await;
    }
    let world = world(0, &[]);
    let mut agent = world.codex(CodexConfig::default());
    let session = agent.session().to_owned();
    check_a_chain_of_three(&world, &mut agent, &session).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn past_the_budget_the_oldest_are_dropped_announced_and_searchable() {
    let world = world(8_000, &[]);
    let mut agent = world.agent(AgentConfig::default());
    let session = agent.session().to_owned();
    for _ in 0..5 {
        summarise(&world, &mut agent, &session).await;
    }
    assert_eq!(numbers_in(&world.last(), "decisions"), [3, 4, 5]);
    let asked = world.summaries();
    let told =
        asked.iter().map(|it| it.mentions("the oldest 1 of those blocks")).collect::<Vec<_>>();
    assert_eq!(told, [false, false, false, true, true]);
    assert_eq!(numbers_in(&asked[3], "decisions"), [1, 2, 3], "it sees what it is to take over");
    let found = world.home.run(&["recall", "--session", &session, "decisions-1"]).ok();
    assert!(found.contains("summary") && found.contains("decisions-1."), "{found}");
}

#[tokio::test(flavor = "multi_thread")]
async fn further_room_comes_from_the_oldest_prose() {
    let sizes = [0, 8_000].map(|padding| async move {
        let world = world(padding, &[]);
        let mut agent = world.agent(AgentConfig::default());
        let session = agent.session().to_owned();
        for round in 0..6 {
            let prose = format!("prose-{round}. {}", "word ".repeat(1_600));
            world.sim.on("work", Script::new().bash_loop(4, 25_000).answer(&prose));
            summarise(&world, &mut agent, &session).await;
            world.run(&mut agent, &"a longer remark. ".repeat(20)).await;
        }
        let last = world.last();
        assert_eq!(numbers_in(&last, "decisions"), [1, 2, 3, 4, 5, 6]);
        let full = world.home.run(&["summary", "--full"]).ok();
        (full.len() - padding, full.matches("word ").count())
    });
    let [(small, all_prose), (large, some_prose)] = futures_util::future::join_all(sizes).await[..]
    else {
        unreachable!()
    };
    assert!(large <= small + 20_000, "{small} bytes without findings, and {large} with them");
    assert!(some_prose > 1_600 && some_prose < all_prose - 3_200, "{some_prose} of {all_prose}");
}

#[tokio::test(flavor = "multi_thread")]
async fn they_outlast_claude_codes_own_compaction_whoever_writes_it() {
    for instructions in [None, Some("mind the tests")] {
        let mut world = world(0, &[]);
        let mut agent = world.agent(AgentConfig::default());
        let session = agent.session().to_owned();
        for _ in 0..2 {
            summarise(&world, &mut agent, &session).await;
        }
        assert_eq!(agent.compact(instructions).await.outcome, Outcome::Compacted);
        assert_eq!(world.served(Kind::ClientCompaction).len(), usize::from(instructions.is_some()));
        world.wait(std::time::Duration::from_secs(1)).await;
        world.restart();
        check_inheritance(&world, &mut agent, &session).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn they_outlast_codexs_own_compaction() {
    let world = world(0, &[]);
    let mut agent = world.codex(CodexConfig::default());
    let session = agent.session().to_owned();
    for _ in 0..2 {
        summarise(&world, &mut agent, &session).await;
    }
    assert_eq!(agent.compact().await.outcome, Outcome::Compacted);
    world.run(&mut agent, "hello").await;
    assert_eq!(agent.compact().await.outcome, Outcome::Compacted);
    check_inheritance(&world, &mut agent, &session).await;
}

async fn check_inheritance(world: &World, agent: &mut impl Scripted, session: &str) {
    world.run(agent, "hello").await;
    let first = world.last();
    assert_eq!(numbers_in(&first, "decisions"), [1, 2]);
    world.run(agent, "hello again").await;
    assert!(world.last().usage.cache_read >= first.usage.cache_read + first.usage.cache_write());
    summarise(world, agent, session).await;
    assert_eq!(numbers_in(&world.last(), "decisions"), [1, 2, 3]);
    assert_eq!(world.sim.violations().len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_rejects_them_beside_the_clients_summary_still_serves_the_turn() {
    let world = world(0, &[]);
    let mut agent = world.codex(CodexConfig::default());
    let session = agent.session().to_owned();
    summarise(&world, &mut agent, &session).await;
    agent.compact().await;
    world.sim.inject(Aim::Any, Fault::Error(ApiError::invalid("roles must alternate")));
    world.run(&mut agent, "hello").await;
    assert!(agent.errors.is_empty() && numbers_in(&world.last(), "decisions").is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fork_keeps_those_that_its_parent_had_beside_the_clients_summary() {
    let world = world(0, &[]);
    let mut agent = world.codex(CodexConfig::default());
    let session = agent.session().to_owned();
    summarise(&world, &mut agent, &session).await;
    agent.compact().await;
    world.run(&mut agent, "hello").await;
    let mut fork = agent.fork();
    let session = fork.session().to_owned();
    summarise(&world, &mut fork, &session).await;
    assert_eq!(numbers_in(&world.last(), "decisions"), [1, 2]);
}
