//! What a provider gave, it gets back, and calls that were made elsewhere follow its rules.

use serde_json::{Value, json};
use sim::{AgentConfig, Config, Profile, Record, Script, Sim};

use crate::overflow::{KEY, PRESETS, Rig};

const SKIPPED: &str = "skip_thought_signature_validator";

/// The calls of each reply in a Chat request.
fn calls(record: &Record) -> Vec<Vec<Value>> {
    let messages = record.json()["messages"].take();
    messages
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| it["tool_calls"].as_array().cloned())
        .collect()
}

/// Whether a reply has come back to the simulated Gemini with the ids and signature that it gave.
fn is_geminis_own(calls: &[Value]) -> bool {
    let signature = calls[0]["extra_content"]["google"]["thought_signature"].as_str().unwrap();
    let has_own_id = |call: &Value| call["id"].as_str().unwrap().starts_with("functions.call:");
    assert!(calls.iter().all(|call| has_own_id(call) == (signature != SKIPPED)), "{calls:?}");
    signature != SKIPPED
}

#[tokio::test(flavor = "multi_thread")]
async fn ids_and_signatures_go_back_through_a_restart_a_fork_and_a_swap() {
    for stream in [true, false] {
        let mut rig = Rig::new(Profile::Gemini, &[("compaction.threshold", "30k")]);
        rig.on("work", Script::new().parallel_loop(40, 2, 6_000));
        let mut agent = rig.world.agent(AgentConfig { stream, ..AgentConfig::subscriber() });
        agent.prompt("work");
        assert!(!rig.overflows(&mut agent).await);
        rig.reach_limit();
        assert!(rig.overflows(&mut agent).await && rig.overflows(&mut agent).await);
        rig.world.restart();
        let mut agent = agent.fork();
        agent.prompt("work");
        assert!(rig.overflows(&mut agent).await);
        let owners = |rig: &Rig| -> Vec<_> {
            calls(&rig.served().pop().unwrap()).iter().map(|it| is_geminis_own(it)).collect()
        };
        assert_eq!(owners(&rig), [false, true, true]);

        while rig.world.swaps() < 1 {
            assert!(rig.overflows(&mut agent).await);
        }
        assert!(rig.served().pop().unwrap().holds_summary());
        assert!(!owners(&rig).is_empty() && !owners(&rig).contains(&false));
        rig.reset();
        assert!(!rig.overflows(&mut agent).await);
        rig.assert_no_violation();
        for foreign in ["thought_signature", "functions.call:"] {
            assert!(!agent.next_body().contains(foreign) && !rig.world.last().mentions(foreign));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_providers_fields_go_to_no_other_provider_or_model() {
    let rig = Rig::new(Profile::Gemini, &[]);
    let (home, mut agent) = (&rig.world.home, rig.subscriber());
    let mistral = Sim::start(Config { profile: Profile::Mistral, ..Config::default() }).unwrap();
    host::secrets::set(&home.paths, &format!("overflow {}", mistral.url()), KEY).unwrap();
    rig.on("work", Script::new().parallel_loop(9, 2, 100));
    mistral.on("work", Script::new().parallel_loop(9, 2, 100));
    rig.reach_limit();
    agent.prompt("work");
    assert!(rig.overflows(&mut agent).await);
    home.set(&[("overflow.model", "gemini-other")]);
    assert!(rig.overflows(&mut agent).await);

    let go_to = |provider, sim: &Sim| {
        home.set(&[("overflow.provider", provider), ("overflow.url", &sim.openai_url())]);
    };
    go_to("mistral", &mistral);
    rig.world.step(&mut agent).await;
    rig.world.step(&mut agent).await;
    assert!(mistral.records().iter().all(|it| it.status == 200 && !it.mentions("signature")));
    go_to("gemini", &rig.secondary);
    assert!(rig.overflows(&mut agent).await);
    let last = rig.served().pop().unwrap();
    let owners: Vec<_> = calls(&last).iter().map(|it| is_geminis_own(it)).collect();
    assert_eq!(owners, [false, true, false, false]);
    assert!(mistral.records()[1].mentions("Working out") && !last.mentions("Working out"));
    rig.assert_no_violation();
}

#[tokio::test(flavor = "multi_thread")]
async fn mistral_gets_one_cache_key_for_each_session() {
    let rig = Rig::new(Profile::Mistral, &[]);
    rig.reach_limit();
    let mut agents = [rig.subscriber(), rig.subscriber()];
    for index in [0, 1, 0] {
        assert!(rig.prompt_overflows(&mut agents[index]).await);
    }
    let keys: Vec<_> = rig.served().iter().map(|it| it.json()["prompt_cache_key"].take()).collect();
    assert!(keys[0].is_string() && keys[0] == keys[2] && keys[0] != keys[1], "{keys:?}");
    assert!(!rig.served()[0].mentions(agents[0].session()));
    rig.assert_no_violation();
}

#[tokio::test(flavor = "multi_thread")]
async fn signatures_that_a_new_key_cannot_use_cost_one_rejection() {
    let mut rig = Rig::new(Profile::Gemini, &[]);
    rig.on("work", Script::new().bash_loop(9, 100));
    rig.reach_limit();
    let mut agent = rig.subscriber();
    agent.prompt("work");
    assert!(rig.overflows(&mut agent).await);
    let name = format!("overflow {}", rig.secondary.url());
    host::secrets::set(&rig.world.home.paths, &name, "another-key").unwrap();
    for _ in 0..3 {
        rig.world.restart();
        assert!(rig.overflows(&mut agent).await);
    }
    assert_eq!(rig.secondary.violations().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_same_rules_behind_another_url_are_learned_from_errors() {
    for profile in PRESETS {
        let rig = Rig::new(profile, &[]);
        rig.world.home.run(&["config", "unset", "overflow.provider"]).ok();
        rig.on("work", Script::new().bash_loop(9, 100));
        let mut agent = rig.subscriber();
        agent.prompt("work");
        assert!(!rig.overflows(&mut agent).await);
        rig.reach_limit();
        assert!(rig.prompt_overflows(&mut agent).await);
        let learned = rig.secondary.violations().len();
        assert!(rig.prompt_overflows(&mut agent).await);
        assert!(learned > 0 && rig.secondary.violations().len() == learned, "{profile:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn stored_reasoning_is_forgotten_with_its_session_and_stays_off_a_disk_that_is_not_to_be_used()
 {
    for is_stored in [true, false] {
        let rig = Rig::new(Profile::Chat, &[("storage.enabled", &json!(is_stored).to_string())]);
        let (home, mut agent) = (&rig.world.home, rig.subscriber());
        rig.on("work", Script::new().bash_loop(2, 100));
        rig.reach_limit();
        rig.world.run(&mut agent, "work").await;
        assert!(rig.served()[2].mentions("Working out reply 1"));
        assert_eq!(!home.files_holding("Working out").is_empty(), is_stored);
        home.run(&["forget", agent.session()]).ok();
        assert!(home.files_holding("Working out").is_empty());
    }
}
