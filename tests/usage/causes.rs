//! The ledger's report on a key, against what the simulator bills.

use std::time::Duration;

use serde_json::{Value, json};
use sim::{AgentConfig, Config, Kind};

use crate::usage::{assert_near, dollars, list, new_home, number, recent, report, session, world};

#[tokio::test]
async fn the_causes_add_up_to_the_bill_and_each_miss_has_its_reason() {
    let world = world(Config::default(), &[]);
    // Later models bind their thinking to the tools.
    let config = AgentConfig { model: "claude-opus-4-8".into(), ..AgentConfig::default() };
    let mut agent = session(&world, config, "parser", 1).await;
    let last_context = || {
        let usage = world.last().usage;
        (usage.input + usage.cache_read + usage.cache_write()) as f64
    };
    let expired = last_context();
    world.wait(Duration::from_mins(10)).await;
    world.run(&mut agent, "work").await;
    let switched = last_context();
    agent.switch_model("claude-sonnet-4-6");
    world.run(&mut agent, "hello").await;
    let retooled = last_context();
    agent.prompt("hello");
    let mut body: Value = serde_json::from_str(&agent.next_body()).unwrap();
    body["tools"][0]["description"] = "Another description.".into();
    testkit::net::post_as(&agent, body.to_string()).await.bytes().await.unwrap();
    world.settle().await;
    let mut billed = world.sim.dollars();
    let mut billed_since =
        || world.sim.dollars() - std::mem::replace(&mut billed, world.sim.dollars());
    world.run(&mut agent.subagent(), "work").await;
    let subagent = billed_since();
    agent.aside("what is this?").await;
    world.settle().await;
    let aside = billed_since();

    let report = recent(&world.home);
    assert_near(number(&report["total"]["dollars"]), world.sim.dollars(), 1e-6);
    for (cause, expected) in [
        ("miss-expired", expired * 6.25e-6),
        ("miss-model-changed", switched * 3.75e-6),
        ("miss-head-changed", retooled * 3.75e-6),
        ("subagents", subagent),
        ("auxiliary", aside),
    ] {
        assert!(expected > 0.0, "{cause}");
        assert_near(dollars(&report, cause), expected, 0.01);
    }
    assert!(["rereading", "new-input", "output"].iter().all(|it| dollars(&report, it) > 0.0));
    let mut events = list(&report["events"]).iter();
    let change = events.find(|event| event["cause"] == "miss-model-changed").unwrap();
    assert!(change["text"].as_str().unwrap().starts_with("the model changed at "), "{change}");
    assert_eq!(change["label"]["name"], "parser");
}

#[tokio::test]
async fn our_own_requests_are_named_as_in_stats() {
    let world = world(Config::default(), &[("compaction.threshold", "60k"), ("idle.mode", "auto")]);
    session(&world, AgentConfig::default(), "parser", 3).await;
    world.wait(Duration::from_mins(10)).await;
    assert!(!world.served(Kind::KeepWarm).is_empty());

    let report = recent(&world.home);
    let stats: Value = serde_json::from_str(&world.home.run(&["stats", "--json"]).ok()).unwrap();
    for (cause, field) in [("summaries", "summary_dollars"), ("keep-warm", "keep_warm_dollars")] {
        assert!(dollars(&report, cause) > 0.0, "{cause}");
        assert_near(dollars(&report, cause), number(&stats["total"][field]), 1e-9);
    }
    assert!(dollars(&report, "miss-swap") > 0.0);
    assert_near(number(&report["total"]["dollars"]), world.sim.dollars(), 1e-6);
}

#[tokio::test]
async fn the_options_choose_the_days_the_session_and_the_repository() {
    let world = world(Config::default(), &[]);
    let (clock, now) = (world.sim.clock(), world.sim.clock().now());
    clock.freeze_at(now - Duration::from_hours(72));
    let mut old = session(&world, AgentConfig::default(), "lexer", 2).await;
    let long_ago = world.sim.dollars();
    clock.freeze_at(now);
    world.run(&mut old, "hello").await;
    let lexer = world.sim.dollars();
    let shop = world.home.write("shop/.git/HEAD", "ref: refs/heads/main\n");
    let mut other = world.agent(AgentConfig::default());
    let facts = json!({ "source": "startup", "cwd": shop.ancestors().nth(2) });
    world.home.hook("SessionStart", other.session(), facts);
    world.run(&mut other, "hello").await;

    let all = world.sim.dollars();
    for (args, expected) in [
        (&["--days", "2"][..], all - long_ago),
        (&["--days", "5"], all),
        (&["--session", "lexer"], lexer),
        (&["--session", "lexer", "--days", "2"], lexer - long_ago),
        (&["--repository", "shop", "--days", "5"], all - lexer),
        (&["--agent", "codex", "--days", "5"], 0.0),
    ] {
        assert_near(number(&report(&world.home, args)["total"]["dollars"]), expected, 1e-6);
    }
    assert_eq!(report(&world.home, &[])["period"]["kind"], "today");
    // The request from before the period shows that the first one in it was a miss.
    let report = recent(&world.home);
    assert_eq!(report["events"][0]["cause"], "miss-expired");
    assert_eq!(report["sessions"][0]["label"]["name"], "lexer");
    let served: Value = world.home.client().get("/usage?days=2").unwrap();
    assert_eq!(served["by_cause"], report["by_cause"]);
}

#[test]
fn the_ledgers_of_earlier_versions_give_the_totals_of_stats() {
    for version in ["0.1.1", "0.2.0"] {
        let home = new_home();
        let stored = format!("{}/tests/formats/{version}/ledger.db", env!("CARGO_MANIFEST_DIR"));
        std::fs::copy(stored, home.paths.ledger()).unwrap();
        let stats: Value = serde_json::from_str(&home.run(&["stats", "--json"]).ok()).unwrap();
        let report = report(&home, &["--days", "65535"]);
        assert!(number(&report["total"]["dollars"]) > 0.0);
        assert_near(number(&report["total"]["dollars"]), number(&stats["total"]["dollars"]), 1e-9);
    }
}
