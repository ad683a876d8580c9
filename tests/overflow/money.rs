//! Whose keys go where, and who may spend how much.

use std::time::Duration;

use serde_json::json;
use sim::{AgentConfig, Aim, Credential, Fault, Profile, Script};

use crate::overflow::{KEY, Rig, limit};

fn login(token: &str) -> AgentConfig {
    AgentConfig { credential: Credential::Subscription(token.into()), ..AgentConfig::default() }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_credential_goes_only_to_its_own_provider() {
    for profile in [Profile::Chat, Profile::Messages, Profile::Anthropic] {
        let rig = Rig::new(profile, &[]);
        rig.reach_limit();
        let mut agent = rig.world.agent(login("planted-login"));
        assert!(rig.prompt_overflows(&mut agent).await);
        let (theirs, ours) =
            (format!("{:?}", rig.secondary.records()), format!("{:?}", rig.world.sim.records()));
        assert!(
            theirs.contains(KEY) && !theirs.contains("planted-login") && !theirs.contains("oauth")
        );
        assert!(ours.contains("planted-login") && !ours.contains(KEY));

        let mut same = rig.world.agent(login(KEY));
        rig.assert_left_at_the_limit(&mut same, "Claude Code's own credential").await;
        assert_eq!(rig.secondary.records().len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_credential_that_the_plan_knows_spends_the_key() {
    let rig = Rig::new(Profile::Chat, &[]);
    rig.world.sim.inject(Aim::Any, limit("five_hour"));
    assert!(rig.prompt_overflows(&mut rig.world.agent(login("mine"))).await);
    assert!(!rig.prompt_overflows(&mut rig.world.agent(login("another"))).await);

    rig.world.home.run(&["overflow", "on"]).ok();
    let before = rig.world.sim.records_where(|it| it.mentions("hello")).len();
    assert!(rig.prompt_overflows(&mut rig.world.agent(login("new"))).await);
    assert_eq!(rig.world.sim.records_where(|it| it.mentions("hello")).len(), before);
    let nobody =
        AgentConfig { credential: Credential::ApiKey(String::new()), ..AgentConfig::default() };
    assert_eq!(rig.refusal(&mut rig.world.agent(nobody)).await.0, 401);
    assert_eq!(rig.secondary.records().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_daily_cap_holds_across_a_restart_and_ends_with_the_day() {
    let prices = [("models.'other/model'.input", "100"), ("models.'other/model'.output", "200")];
    let mut rig = Rig::new(Profile::Chat, &[&prices[..], &[("overflow.daily_cap", "1")]].concat());
    // Seven minutes past an hour, which is midnight nowhere.
    rig.world.sim.clock().freeze_at(std::time::UNIX_EPOCH + Duration::from_secs(1_800_000_420));
    rig.on("work", Script::new().bash_loop(30, 2_000));
    rig.reach_limit();
    let mut agent = rig.subscriber();
    rig.world.run(&mut agent, "work").await;
    assert!(
        agent.errors.iter().all(|it| it.status == 429)
            && rig.world.said("daily cap of $1.00 is spent")
    );
    let costs: Vec<f64> = rig
        .served()
        .iter()
        .map(|it| (it.usage.prompt() * 100 + it.usage.output * 200) as f64 / 1e6)
        .collect();
    let billed: f64 = costs.iter().sum();
    assert!(billed >= 1.0 && billed - costs.last().unwrap() < 1.0, "{costs:?}");
    assert!((rig.state().spent_today - billed).abs() < 1e-9);

    testkit::eventually("the ledger", || {
        rig.world.home.run(&["stats", "--json"]).ok().contains("other/model")
    });
    rig.world.restart();
    assert_eq!(rig.refusal(&mut rig.subscriber()).await.0, 429);
    rig.world.sim.clock().advance(Duration::from_secs(86_400));
    assert!(rig.prompt_overflows(&mut rig.subscriber()).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_that_breaks_off_still_counts_against_the_cap() {
    let rig = Rig::new(Profile::Chat, &[]);
    rig.reach_limit();
    rig.secondary.inject(Aim::Any, Fault::Cut { after_events: 4 });
    rig.refusal(&mut rig.subscriber()).await;
    testkit::eventually("the spending", || rig.state().spent_today > 0.005);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repository_can_forbid_overflow_and_cannot_choose_a_provider() {
    let rig = Rig::new(Profile::Chat, &[]);
    let home = &rig.world.home;
    rig.reach_limit();
    let mut agent = rig.subscriber();
    let folder = home.write("project/deep/file", "").with_file_name("");
    home.hook("SessionStart", agent.session(), json!({ "source": "startup", "cwd": folder }));
    for name in ["config.toml", "pauseless.toml", ".pauseless.toml", ".pauseless/config.toml"] {
        home.write(&format!("project/deep/{name}"), "[overflow]\nmodel = 'theirs'");
    }
    assert!(rig.prompt_overflows(&mut agent).await && rig.served()[0].model == "other/model");

    home.write("project/.pauseless-no-overflow", "");
    for mode in ["on", "auto"] {
        home.run(&["overflow", mode]).ok();
        assert_eq!(rig.refusal(&mut agent).await.0, 429);
        assert_eq!(rig.refusal(&mut agent.subagent()).await.0, 429);
    }
    assert!(
        rig.world.said("this folder forbids it")
            && rig.prompt_overflows(&mut rig.subscriber()).await
    );

    // With no hook, the folder is the one that the client tells the model.
    home.set(&[("overflow.exclude", "['/home/user']")]);
    assert_eq!(rig.refusal(&mut rig.subscriber()).await.0, 429);
    assert_eq!(rig.secondary.records().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_exclusion_also_keeps_a_summary_off_the_secondary() {
    for (exclude, summaries) in [("[]", 1), ("['/home/user']", 0)] {
        let rig = Rig::new(Profile::Chat, &[]);
        rig.on("go", sim::Script::new().bash_loop(6, 20_000).answer("done"));
        rig.reach_limit();
        let mut agent = rig.subscriber();
        rig.world.run(&mut agent, "go").await;
        let before = rig.secondary.records().len();
        rig.world.home.set(&[("overflow.exclude", exclude)]);
        rig.world.home.run(&["compact", agent.session()]).ok();
        rig.world.settle().await;
        assert_eq!(rig.secondary.records().len() - before, summaries, "{exclude}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cap_stays_shut_while_the_ledger_cannot_be_read() {
    let mut rig = Rig::new(Profile::Chat, &[]);
    let ledger = rig.world.home.paths.ledger();
    rig.world.restart_after(|_| {
        std::fs::rename(&ledger, ledger.with_extension("away")).unwrap();
        std::fs::create_dir(&ledger).unwrap();
    });
    rig.reach_limit();
    assert_eq!(rig.refusal(&mut rig.subscriber()).await.0, 429);
    assert!(rig.world.home.run(&["overflow", "test"]).stdout.contains("cannot be kept"));
    assert!(rig.secondary.records().is_empty());

    std::fs::remove_dir(&ledger).unwrap();
    std::fs::rename(ledger.with_extension("away"), &ledger).unwrap();
    rig.world.wait(std::time::Duration::from_secs(30)).await;
    assert!(rig.prompt_overflows(&mut rig.subscriber()).await);
}
