//! What keeps a session from being served stands in `status`, `doctor` and the dashboard, and is
//! one notice in the agent.

use std::time::Duration;

use axum::routing::post;
use serde_json::{Value, json};
use sim::{AgentConfig, Aim, ApiError, Fault, Personality};
use testkit::World;

use crate::servers::{EARLY_SUMMARIES, problems, total, world};

/// Asserts that the problem is shown everywhere, and returns it as `status` has it.
#[track_caller]
fn shown_everywhere(world: &World, session: &str, text: &str) -> String {
    let [problem] = &problems(world, text)[..] else {
        panic!("{:?}", world.home.status().problems)
    };
    assert!(world.home.run(&["status"]).ok().contains(&format!("Problem: {problem}")));
    assert!(world.home.run(&["doctor"]).stdout.contains(&format!("PROBLEM  {problem}")));
    let about: Value = world.home.client().get("/about").unwrap();
    assert!(about["problems"].as_array().unwrap().contains(&json!(problem)));
    assert_eq!(notices(world, session).matches(text).count(), 1);
    problem.clone()
}

fn notices(world: &World, session: &str) -> String {
    let shown = world.home.hook("UserPromptSubmit", session, json!({ "prompt": "go on" }));
    shown["systemMessage"].as_str().unwrap_or_default().to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn failed_summaries_have_the_upstreams_words_and_none_of_the_conversations() {
    let world = world(Personality::default(), EARLY_SUMMARIES);
    let mut agent = world.agent(AgentConfig::default());
    let key = agent.next_headers().into_iter().find(|(name, _)| *name == "x-api-key").unwrap().1;
    let words = format!("Quota for {key} is frozen; got: move the invoices of Acme to the ledger");
    world.sim.inject_times(Aim::Summary, Fault::Error(ApiError::new(404, words)), 100);
    world.run(&mut agent, "work, and move the invoices of Acme to the ledger").await;

    let problem = shown_everywhere(&world, agent.session(), "is frozen");
    assert!(problem.contains("404") && problem.contains("`pauseless compact`"), "{problem}");
    assert_eq!(problems(&world, "above its threshold of 20k").len(), 1);
    let all = format!("{problem}{}", world.home.log());
    assert!(!all.contains("Acme") && !all.contains(&key), "{all}");

    world.sim.clock().advance(Duration::from_mins(10));
    let asked = world.summaries().len();
    world.run(&mut agent, "hello").await;
    assert!(world.summaries().len() > asked);
    assert_eq!(notices(&world, agent.session()), "");

    world.sim.clear_faults();
    world.home.run(&["compact", agent.session()]).ok();
    world.settle().await;
    world.run(&mut agent, "hello").await;
    assert_eq!(world.home.status().problems, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_summary_is_a_problem_and_is_not_counted_as_a_summary() {
    let world = world(Personality::default(), EARLY_SUMMARIES);
    let mut agent = world.agent(AgentConfig::default());
    world.sim.inject_times(Aim::Summary, Fault::Refusal, 100);
    world.run(&mut agent, "work").await;
    shown_everywhere(&world, agent.session(), "the model refused");
    assert_eq!(total(&world, "summaries"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_context_that_no_summary_can_shrink_is_a_problem() {
    let world = world(Personality::default(), EARLY_SUMMARIES);
    let mut agent = world.agent(AgentConfig { system_tokens: 30_000, ..AgentConfig::default() });
    for _ in 0..4 {
        world.run(&mut agent, "hello").await;
    }
    shown_everywhere(&world, agent.session(), "no summary removes");
    world.run(&mut agent, "hello").await;
    assert_eq!(notices(&world, agent.session()), "");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reached_limit_stands_until_the_account_is_served_again() {
    let world = world(Personality::default(), &[]);
    let mut agent = world.agent(AgentConfig::subscriber());
    world.home.hook("SessionStart", agent.session(), json!({ "source": "startup" }));
    let limit = Fault::PlanLimit { claim: "five_hour", resets_in: Duration::from_hours(2) };
    world.sim.inject(Aim::Ordinary, limit);
    world.run(&mut agent, "hello").await;
    world.sim.clock().advance(Duration::from_mins(90));
    let problem = shown_everywhere(&world, agent.session(), "a limit is reached");
    for part in ["your account's rate limit", "wait until ", "pauseless overflow status"] {
        assert!(problem.contains(part), "{problem}");
    }
    world.run(&mut world.agent(AgentConfig::subscriber()), "hello").await;
    assert_eq!(world.home.status().problems, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn replies_that_cannot_be_read_are_relayed_and_are_a_problem() {
    const PAGE: &str = "<html>Please sign in to the company network</html>";
    let page = post(async || axum::response::Html(PAGE));
    let server = testkit::net::serve(axum::Router::new().route("/v1/messages", page)).await;
    let world = world(Personality::default(), &[("upstream.url", &format!("http://{server}"))]);
    let mut agent = world.agent(AgentConfig::default());
    agent.prompt("hello");
    for _ in 0..2 {
        let reply = testkit::net::post_as(&agent, agent.next_body()).await;
        assert_eq!(reply.text().await.unwrap(), PAGE);
    }
    testkit::eventually("the problem", || !world.home.status().problems.is_empty());
    shown_everywhere(&world, agent.session(), "cannot be read (sent as text/html");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_in_mid_reply_is_a_problem_too() {
    let world = world(Personality::default(), &[]);
    let mut agent = world.agent(AgentConfig::default());
    world.sim.inject(Aim::Ordinary, Fault::StreamError { after_events: 3 });
    agent.prompt("hello");
    world.step(&mut agent).await;
    assert_eq!(problems(&world, r#"529 ("Overloaded")"#).len(), 1);
    world.finish(&mut agent).await;
    assert_eq!(world.home.status().problems, [""; 0]);
}
