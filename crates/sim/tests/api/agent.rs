use pauseless_sim::{
    Agent, AgentConfig, Aim, Attribution, Config, Fault, Kind, Outcome, Script, Sim, Step,
};
use serde_json::{Value, json};

use crate::support::MINUTE;

fn start(config: Config, agent: AgentConfig) -> (Sim, Agent) {
    let sim = Sim::start(config).unwrap();
    let work = Script::new().skill("release").tool_search("WebFetch").call("WebFetch", json!({}));
    sim.on("work", work.parallel_loop(2, 3, 400).answer("Finished."));
    sim.on("long", Script::new().bash_loop(30, 8000).answer("Finished."));
    let agent = Agent::new(sim.url(), agent);
    (sim, agent)
}

fn finished(steps: &[Step]) -> bool {
    steps.last().unwrap().outcome == Outcome::Answered("Finished.".into())
}

fn calls(steps: &[Step]) -> usize {
    steps.iter().filter(|step| step.outcome == Outcome::CalledTools).count()
}

#[tokio::test]
async fn each_request_reads_the_one_before_from_the_cache() {
    let noisy = Config { noisy_streams: true, gzip_replies: true, ..Config::default() };
    for (config, agent) in [
        (Config::default(), AgentConfig::default()),
        (
            noisy.clone(),
            AgentConfig {
                attribution: Attribution::Changing,
                gzip: true,
                ..AgentConfig::subscriber()
            },
        ),
        (
            noisy,
            AgentConfig {
                model: "claude-sonnet-4-6".into(),
                stream: false,
                ..AgentConfig::default()
            },
        ),
    ] {
        let (sim, mut agent) = start(config, agent);
        let mut steps = agent.run("hello").await;
        agent.add_tool("mcp__late");
        steps.extend(agent.run("work").await);
        assert!(finished(&steps) && agent.errors.is_empty(), "{steps:?}");
        assert_eq!(calls(&steps), 5);
        for pair in steps.windows(2) {
            assert_eq!(pair[1].usage.cache_read, pair[0].usage.prompt());
        }
        for (replies, step) in steps.iter().enumerate() {
            let record = sim.record(step.request_id.as_ref().unwrap()).unwrap();
            assert_eq!((record.chain, record.usage), (step.chain, step.usage));
            assert_eq!((record.thinking_kept, record.unloaded_calls.len()), (replies, 0));
        }
    }
}

#[tokio::test]
async fn the_marker_moves_and_old_blocks_become_strings() {
    let (sim, mut agent) = start(Config::default(), AgentConfig::subscriber());
    agent.run("one").await;
    agent.prompt("two");
    let next = agent.next_body();
    agent.step().await;
    agent.run("three").await;
    let records = sim.records();
    assert_eq!(records[1].body, next);
    let content = |i: usize| records[i].json()["messages"][3]["content"].take();
    let marker = json!({"type": "ephemeral", "ttl": "1h"});
    assert_eq!(content(1), json!([{"type": "text", "text": "two", "cache_control": marker}]));
    assert_eq!(content(2), "two");
}

#[tokio::test]
async fn compacts_by_itself_ahead_of_the_window_or_when_refused() {
    for (believed, trigger) in [(Some(53_000), "auto"), (None, "reactive")] {
        let config = Config { window: Some(25_000), ..Config::default() };
        let (sim, mut agent) =
            start(config, AgentConfig { window: believed, ..AgentConfig::default() });
        let steps = agent.run("long").await;
        assert!(finished(&steps), "{steps:?}");
        let compactions = sim.records_where(|record| record.kind == Kind::ClientCompaction);
        assert_eq!((calls(&steps), agent.pauses), (30, compactions.len()));
        assert_eq!(compactions[1].header("x-claude-code-compaction"), Some(trigger));
        assert_eq!(agent.chain().items, 62);
        assert_eq!(sim.records_where(|record| record.clients_own_error).len(), agent.pauses);
        assert_eq!(sim.violations().len(), if believed.is_some() { 0 } else { agent.pauses });
    }
}

#[tokio::test]
async fn retries_what_passes_and_merges_a_failed_turn_into_the_next() {
    let (sim, mut agent) = start(Config::default(), AgentConfig::subscriber());
    for fault in
        [Fault::Overloaded, Fault::Cut { after_events: 3 }, Fault::StreamError { after_events: 99 }]
    {
        sim.inject(Aim::Ordinary, fault);
    }
    assert!(finished(&agent.run("work").await));
    assert_eq!(agent.errors.iter().map(|error| error.status).collect::<Vec<_>>(), [529, 0, 529]);

    sim.inject(Aim::Ordinary, Fault::PlanLimit { claim: "five_hour", resets_in: MINUTE });
    assert!(matches!(agent.run("lost").await[..], [Step { outcome: Outcome::Failed(_), .. }]));
    agent.prompt("again");
    let body: Value = serde_json::from_str(&agent.next_body()).unwrap();
    let last = &body["messages"].as_array().unwrap().last().unwrap()["content"];
    assert_eq!([&last[0]["text"], &last[1]["text"]], ["lost", "again"]);
}

#[tokio::test]
async fn branches_have_their_own_chains_and_sessions() {
    let (sim, mut agent) = start(Config::default(), AgentConfig::default());
    agent.run("work").await;
    let trunk = agent.chain();
    let mut fork = agent.fork();
    agent.run("next").await;
    fork.run("next").await;
    assert!(fork.chain() != agent.chain() && fork.session() != agent.session());
    assert!(agent.rewind());
    agent.aside("what now?").await;
    assert_eq!(agent.chain(), trunk);

    assert!(finished(&agent.subagent().run("work").await));
    let record = sim.records().pop().unwrap();
    assert!(record.session() == Some(agent.session()) && record.agent().is_some());
    agent.clear();
    assert_eq!(agent.chain().items, 0);
    assert!(record.session() != Some(agent.session()) && sim.violations().is_empty());
}

#[tokio::test]
async fn no_sequence_of_actions_breaks_a_rule() {
    let models = ["claude-opus-5-6", "claude-sonnet-5-6", "claude-sonnet-4-6"];
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (sim, mut agent) = start(Config::default(), AgentConfig::default());
        agent.run("hello").await;
        for turn in 0..40 {
            match rng.u8(..16) {
                0 => drop(agent.rewind()),
                1 => agent = agent.fork(),
                2 => agent.switch_model(rng.choice(models).unwrap()),
                3 => agent.set_effort(rng.choice(["low", "high"]).unwrap()),
                4 => agent.add_tool(&format!("mcp__late{turn}")),
                5 => agent.prompt_with_images("look", 2, 100),
                6 => drop(agent.aside("what now?").await),
                7 if agent.chain().items > 0 => drop(agent.compact(None).await),
                8 => sim.inject(Aim::Ordinary, Fault::Unauthorized),
                _ if agent.is_busy() => drop(agent.step().await),
                _ => agent.prompt("work"),
            }
        }
        let errors: Vec<_> = sim.violations().iter().map(|record| record.error.clone()).collect();
        assert!(errors.is_empty(), "seed {seed}: {errors:?}");
    }
}
