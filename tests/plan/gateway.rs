//! Through the gateway: the currency of a request, and the shares that the user is shown.

use std::time::Duration;

use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Config, Kind, Meter, Script, Sim, Tariff};
use testkit::{Ran, World};

const TARIFF: Tariff = Tariff {
    cache_read: 0.011,
    output: 5.0,
    five_hour: 2.0,
    weekly: 8.0,
    counts_prompt_first: false,
};

fn open(world: &World, config: AgentConfig) -> Agent {
    let agent = world.agent(config);
    world.home.hook("SessionStart", agent.session(), json!({ "source": "startup" }));
    agent
}

fn status_line(world: &World, session: &str) -> String {
    let input = json!({ "session_id": session }).to_string();
    Ran::of(&mut world.home.command(&["statusline"]), &input).ok()
}

fn stats(world: &World) -> Value {
    // A report through the gateway writes what is queued.
    status_line(world, "none");
    serde_json::from_str(&world.home.run(&["stats", "--json"]).ok()).unwrap()
}

fn charged(sim: &Sim) -> f64 {
    sim.records().iter().map(|record| TARIFF.dollars(&record.model, record.usage)).sum()
}

#[tokio::test]
async fn a_sessions_shares_agree_with_the_meter_with_the_gateway_and_without() {
    let config = Config { keep_bodies: false, ..Config::default() };
    let script = Script::new().bash_loop(40, 10_000).answer("done");
    let break_time = Duration::from_mins(90);
    let alone = Sim::start(config.clone()).unwrap();
    alone.on("work", script.clone());
    let mut agent = Agent::new(alone.url(), AgentConfig::subscriber());
    agent.run("work").await;
    alone.clock().advance(break_time);
    agent.run("hello").await;

    let world = World::start(Config { meter: Some(Meter::new(TARIFF)), ..config }, &[]);
    world.sim.on("work", script);
    let mut agent = open(&world, AgentConfig::subscriber());
    world.run(&mut agent, "work").await;
    world.wait(break_time).await;
    world.run(&mut agent, "hello").await;

    let stats = stats(&world);
    let plan = &stats["by_session"][0]["plan"];
    assert_eq!(plan, &stats["plans"][0]["total"]);
    let (used, saved) = (charged(&world.sim), charged(&alone) - charged(&world.sim));
    assert!(saved > used / 2.0);
    for (limit, allowance, margin) in
        [("five_hour", TARIFF.five_hour, 0.05), ("weekly", TARIFF.weekly, 0.2)]
    {
        for (name, dollars) in [("used", used), ("saved", saved)] {
            let error = plan[limit][name].as_f64().unwrap() / (dollars / allowance) - 1.0;
            assert!(error.abs() < margin, "{limit} {name} is off by {error}");
        }
    }

    let line = status_line(&world, agent.session());
    let percent = |name: &str| plan["five_hour"][name].as_f64().unwrap() * 100.0;
    let expected =
        format!("5h: used {:.1}%, saved {:.1}% · week: ", percent("used"), percent("saved"));
    assert!(line.contains(&expected), "{line}");
}

#[tokio::test]
async fn only_what_the_allowance_pays_for_counts_as_use_of_the_plan() {
    let world = World::start(Config::default(), &[]);
    world.run(&mut open(&world, AgentConfig::default()), "hello").await;
    world.sim.configure(|config| config.limits.in_overage = true);
    world.run(&mut open(&world, AgentConfig::subscriber()), "hello").await;
    assert_eq!(stats(&world)["plans"], json!([]));
    world.sim.configure(|config| config.limits.in_overage = false);
    world.run(&mut open(&world, AgentConfig::subscriber()), "hello").await;
    assert_eq!(stats(&world)["plans"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_subscribers_cache_is_kept_warm_by_the_plans_weights() {
    let mut reads = Vec::new();
    // The second are the API's rates.
    for settings in [&[][..], &[("plan.cache_read", "0.05"), ("plan.cache_write", "2")]] {
        let world = World::start(Config::default(), settings);
        world.sim.on("work", Script::new().bash_loop(6, 20_000).answer("done"));
        let mut agent = open(&world, AgentConfig::subscriber());
        for prompt in ["work", "hello"] {
            world.run(&mut agent, prompt).await;
            world.wait(Duration::from_mins(10)).await;
        }
        world.wait(Duration::from_hours(5)).await;
        reads.push(world.served(Kind::KeepWarm).len());
    }
    assert!(reads[0] > reads[1], "{reads:?}");
}

#[tokio::test]
async fn a_key_is_summarised_at_a_size_at_which_a_plan_is_not() {
    for (config, summaries) in [(AgentConfig::default(), 1), (AgentConfig::subscriber(), 0)] {
        let world = World::start(Config { keep_bodies: false, ..Config::default() }, &[]);
        // The loop ends at about 175k tokens.
        world.sim.on("work", Script::new().bash_loop(56, 12_000).answer("done"));
        world.run(&mut open(&world, config), "work").await;
        assert_eq!(world.summaries().len(), summaries);
        assert!(world.summaries().iter().all(|summary| summary.usage.prompt() > 110_000));
    }
}

#[tokio::test]
async fn fast_mode_costs_double_and_gets_no_idle_work_on_a_login() {
    for (config, reads) in [(AgentConfig::subscriber(), false), (AgentConfig::default(), true)] {
        let world = World::start(Config::default(), &[]);
        let mut agent = open(&world, config);
        agent.prompt("hello");
        let mut body: Value = serde_json::from_str(&agent.next_body()).unwrap();
        body["speed"] = "fast".into();
        testkit::net::post_as(&agent, body.to_string()).await.bytes().await.unwrap();
        world.wait(Duration::from_hours(1)).await;

        assert_eq!(!world.served(Kind::KeepWarm).is_empty(), reads);
        let stats = stats(&world);
        let ratio = stats["total"]["dollars"].as_f64().unwrap() / world.sim.dollars();
        assert!((ratio - 2.0).abs() < 1e-9 && stats["plans"] == json!([]), "{ratio}");
    }
}

#[tokio::test]
async fn a_change_of_tools_is_named_as_the_cause_of_a_miss() {
    let world = World::start(Config::default(), &[]);
    // Later models bind their thinking to the tools.
    let config = AgentConfig { model: "claude-opus-4-8".into(), ..AgentConfig::default() };
    let mut agent = open(&world, config);
    world.run(&mut agent, "hello").await;
    agent.prompt("hello again");
    let mut body: Value = serde_json::from_str(&agent.next_body()).unwrap();
    body["tools"][0]["description"] = "Another description.".into();
    testkit::net::post_as(&agent, body.to_string()).await.bytes().await.unwrap();
    world.settle().await;

    stats(&world);
    let ledger = store::ledger::Ledger::open(&world.home.paths).unwrap();
    let requests = ledger.series(agent.session(), 2).unwrap();
    assert_eq!(requests[1].miss, Some(engine::cost::Miss::HeadChanged));
}
