//! The ledger's two totals, against what the simulator bills with and without the gateway.

use std::time::Duration;

use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Config, Kind, Script, Sim};
use testkit::{World, eventually};

/// Each prompt, and the minutes of silence after it.
const DAY: [(&str, u64); 6] =
    [("build", 7), ("chat", 90), ("build", 2), ("chat", 400), ("build", 70), ("chat", 60)];

fn teach(sim: &Sim) {
    sim.on("build", Script::new().bash_loop(8, 24_000).bash_loop(8, 3_000).answer("Built."));
}

async fn bill_without(config: Config, client: AgentConfig) -> (f64, usize) {
    let sim = Sim::start(config).unwrap();
    sim.clock().freeze();
    teach(&sim);
    let mut agent = Agent::new(sim.url(), client);
    for (prompt, minutes) in DAY {
        agent.run(prompt).await;
        sim.clock().advance(Duration::from_secs(minutes * 60));
    }
    (sim.dollars(), agent.pauses)
}

/// Returns the ledger's totals, once they have been found to agree with both bills.
async fn agreed_totals(config: Config, client: AgentConfig, settings: &[(&str, &str)]) -> Value {
    let config = Config { summary_tokens: engine::cost::SUMMARY_TOKENS, ..config };
    let world = World::start(config.clone(), settings);
    teach(&world.sim);
    let mut agent = world.agent(client.clone());
    world.home.hook("SessionStart", agent.session(), json!({ "source": "startup" }));
    for (prompt, minutes) in DAY {
        world.run(&mut agent, prompt).await;
        world.wait(Duration::from_secs(minutes * 60)).await;
    }

    let mut totals = Value::Null;
    eventually("the ledger's last batch", || {
        totals = serde_json::from_str::<Value>(&world.home.run(&["stats", "--json"]).ok()).unwrap()
            ["total"]
            .take();
        let rows =
            ["requests", "summaries", "keep_warm_reads"].map(|it| totals[it].as_u64().unwrap());
        let billed = world.sim.records_where(|it| it.status == 200 && it.kind != Kind::Other);
        rows.iter().sum::<u64>() == billed.len() as u64
    });
    let (without, pauses) = bill_without(config, client).await;
    for (name, billed) in [("dollars", world.sim.dollars()), ("twin_dollars", without)] {
        let error = totals[name].as_f64().unwrap() / billed - 1.0;
        eprintln!("{name}: {:+.2}% beside the simulator's ${billed:.2}", error * 100.0);
        assert!(error.abs() < 0.02, "{totals:#}");
    }
    assert_eq!(totals["twin_pauses"], pauses);
    totals
}

#[tokio::test]
async fn with_summaries_by_size_in_either_form_and_on_either_cache() {
    for (form, client) in [("auto", AgentConfig::subscriber()), ("text", AgentConfig::default())] {
        let settings = [("compaction.threshold", "60k"), ("compaction.form", form)];
        let totals = agreed_totals(Config::default(), client, &settings).await;
        assert!(totals["summaries"].as_u64() >= Some(2) && totals["keep_warm_reads"] != 0);
    }
}

#[tokio::test]
async fn with_an_idle_summary_and_a_late_return() {
    let settings = [("idle.floor", "80k"), ("idle.keep_warm", "2")];
    let totals = agreed_totals(Config::default(), AgentConfig::subscriber(), &settings).await;
    assert!(totals["summaries"] != 0 && totals["saved_dollars"].as_f64() > Some(0.0));
}

#[tokio::test]
async fn with_a_window_in_which_the_client_alone_compacts() {
    let config = Config { window: Some(200_000), ..Config::default() };
    let client = AgentConfig { window: Some(200_000), ..AgentConfig::subscriber() };
    let client = AgentConfig { system_tokens: 20_000, ..client };
    let totals = agreed_totals(config, client, &[]).await;
    assert_eq!((&totals["pauses"], &totals["twin_pauses"]), (&json!(0), &json!(1)));
}
