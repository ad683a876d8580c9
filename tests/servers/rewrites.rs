//! The client writes its instruction files into the first message anew.

use std::sync::Arc;

use control::{Answer, Lookup, Recall};
use sim::{Agent, AgentConfig, Kind, Personality, Record, Script};
use testkit::World;

use crate::servers::world;

const OLD_RULE: &str = "Indent with tabs.";
const NEW_RULE: &str = "Indent with spaces.";

/// A session whose turn is over, and whose summary has been asked for.
async fn session(world: &World) -> Agent {
    world.sim.on("look", Script::new().bash("echo quokka-7731").bash_loop(8, 8_000).answer("done"));
    let mut agent = world.agent(AgentConfig { claude_md: OLD_RULE.into(), ..Default::default() });
    world.run(&mut agent, "look").await;
    world.home.run(&["compact", agent.session()]).ok();
    agent
}

/// Sends the agent's next request with the new rule in place of the old.
async fn send_rewritten(world: &World, agent: &Agent) -> Arc<Record> {
    let reply = testkit::net::post_as(agent, agent.next_body().replace(OLD_RULE, NEW_RULE)).await;
    assert_eq!(reply.status(), 200);
    reply.text().await.unwrap();
    world.last()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_in_force_stays_with_the_new_instructions() {
    for personality in [Personality::default(), Personality::lenient()] {
        let mut world = world(personality, &[]);
        let mut agent = session(&world).await;
        world.settle().await;
        world.run(&mut agent, "hello").await;
        let summaries = world.summaries().len();
        world.gateway().tick().await;
        world.restart();

        agent.prompt("go on");
        let sent = send_rewritten(&world, &agent).await;
        assert!(sent.holds_summary() && sent.mentions(NEW_RULE) && !sent.mentions(OLD_RULE));
        world.settle().await;
        assert_eq!((world.summaries().len(), world.swaps()), (summaries, 1));
        assert!(!world.said("no longer fits"));
        let lookup = Lookup { query: Some("quokka-7731".into()), ..Lookup::default() };
        let recall = Recall { session: Some(agent.session().into()), lookup, ..Recall::default() };
        let found: Answer = world.home.client().post("/recall", &recall).unwrap();
        assert!(found.text.contains("echo quokka-7731"), "{}", found.text);

        // A fork has the new text, and so the summary too.
        let mut fork = agent.fork();
        fork.prompt("and here");
        assert!(send_rewritten(&world, &fork).await.holds_summary());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_that_is_ready_or_under_way_is_not_lost() {
    for is_under_way in [false, true] {
        let world = world(Personality::lenient(), &[("compaction.form", "text")]);
        world.sim.hold_summaries();
        let mut agent = session(&world).await;
        world.sim.wait_for(1, |record| record.kind == Kind::TextSummary).await;
        agent.prompt("go on");
        if is_under_way {
            assert!(!send_rewritten(&world, &agent).await.holds_summary());
        }
        world.sim.release_summaries();
        world.settle().await;
        assert!(send_rewritten(&world, &agent).await.holds_summary());
        assert_eq!(world.summaries().len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn another_session_with_other_instructions_gets_no_summary() {
    let world = world(Personality::lenient(), &[]);
    let mut agent = session(&world).await;
    world.settle().await;
    world.run(&mut agent, "hello").await;
    let mut fork = agent.fork();
    fork.prompt("go on");
    assert!(!send_rewritten(&world, &fork).await.holds_summary());
}
