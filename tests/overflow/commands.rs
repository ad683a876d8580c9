//! `pauseless overflow …`, through the real binary.

use std::time::Duration;

use serde_json::{Value, json};
use sim::{Aim, Config, Fault, Profile, Script, Sim};
use testkit::{Home, Ran};

use crate::overflow::{KEY, Rig};

fn setup(home: &Home, flags: &str, input: &str) -> Ran {
    Ran::of(home.command(&["overflow", "setup"]).args(flags.split_whitespace()), input)
}

#[test]
fn setup_test_and_remove() {
    let secondary = Sim::start(Config { profile: Profile::Chat, ..Config::default() }).unwrap();
    let home = Home::new("http://127.0.0.1:1");
    assert!(home.run(&["overflow", "on"]).failed().contains("overflow setup"));
    assert!(home.run(&["overflow", "test"]).failed().contains("overflow setup"));
    assert!(home.run(&["overflow", "status"]).ok().contains("not set up"));

    let flags = format!(
        "--url {}/v1 --model a/B --window 64k --prices 1 2 --daily-cap 3 --key-stdin",
        secondary.url()
    );
    assert!(setup(&home, &flags, &format!("\u{feff}{KEY}\r\n")).ok().contains("a/B (64k window)"));
    let no_call = home.run(&["overflow", "test"]);
    assert!(no_call.code == Some(1) && no_call.stdout.contains("FAILED  Tool call"), "{no_call:?}");
    secondary.inject(Aim::Any, Fault::Unauthorized);
    assert!(home.run(&["overflow", "test"]).stdout.contains("refuses the key in the keychain"));
    secondary.on("weather", Script::new().call("get_weather", json!({ "city": "Paris" })));
    assert_eq!(home.run(&["overflow", "test"]).ok().matches("\nok ").count(), 5);
    assert_eq!(secondary.records()[0].header("authorization"), Some(&*format!("Bearer {KEY}")));

    let status: Value = serde_json::from_str(&home.run(&["status", "--json"]).ok()).unwrap();
    assert!(
        status["overflow"]["spent_today"].as_f64().unwrap() > 0.0
            && status["overflow"]["daily_cap"] == 3.0
    );
    assert_eq!(home.files_holding(KEY).len(), 1);
    setup(&home, "--provider openrouter --key-stdin", KEY).ok();
    assert_eq!(home.run(&["overflow", "remove"]).ok().matches("Deleted the key").count(), 2);
    assert!(home.files_holding(KEY).is_empty() && !home.run(&["status"]).ok().contains("Overflow"));
}

#[test]
fn the_test_has_a_deadline_and_stays_within_the_cap() {
    let rig = Rig::new(Profile::Chat, &[("overflow.daily_cap", "0.01")]);
    let home = &rig.world.home;
    assert!(home.run(&["overflow", "test"]).stdout.contains("more than is left of the daily cap"));
    assert!(rig.secondary.records().is_empty());
    home.set(&[("overflow.daily_cap", "1")]);
    rig.secondary.configure(|config| config.reply_latency = Duration::from_secs(3_600));
    let silent = home.run(&["overflow", "test", "--timeout", "1"]);
    assert!(
        silent.code == Some(1) && silent.stdout.contains("not answer within 1 s"),
        "{silent:?}"
    );
}

#[test]
fn the_key_may_be_in_the_gateways_environment() {
    let secondary = Sim::start(Config { profile: Profile::Messages, ..Config::default() }).unwrap();
    let home = Home::new("http://127.0.0.1:1");
    setup(&home, &format!("--url {}/v1/messages --key-env MY_KEY", secondary.url()), "").ok();
    assert!(home.run(&["overflow", "test"]).stdout.contains("has no variable MY_KEY"));
    home.run(&["stop"]).ok();
    Ran::of(home.command(&["overflow", "test"]).env("MY_KEY", KEY), "");
    assert_eq!(secondary.records()[0].header("x-api-key"), Some(KEY));
}

#[test]
fn setup_and_doctor_ask_the_running_gateway_for_the_key_and_their_remedy_works() {
    for (flags, name) in [("--provider mistral --model m", "Mistral AI"), ("--agent codex", "")] {
        let home = Home::new("http://127.0.0.1:1");
        home.serve();
        // As with a service, the shell has the variable and the gateway does not.
        let mut command = home.command(&["overflow", "setup", "--key-env", "MY_KEY"]);
        let complaint = Ran::of(command.args(flags.split(' ')).env("MY_KEY", KEY), "").failed();
        assert!(
            complaint.contains("settings are saved, but the gateway has no variable MY_KEY"),
            "{complaint}"
        );
        let doctor = || home.run(&["doctor"]).stdout;
        assert!(
            doctor().contains("PROBLEM  overflow: the gateway has no variable MY_KEY"),
            "{}",
            doctor()
        );

        let remedy = complaint.split('`').find(|it| it.starts_with("printenv")).unwrap();
        let remedy = remedy.replace("pauseless", &Home::binary().to_string_lossy());
        let said = Ran::of(home.program("sh").args(["-c", &remedy]).env("MY_KEY", KEY), "").ok();
        assert!(said.contains(&format!("Checked: the gateway reads the key for {name}")), "{said}");
        assert!(
            doctor().contains("from the keychain") && !doctor().contains("overflow: the gateway")
        );
        let settings = std::fs::read_to_string(&home.paths.settings).unwrap();
        assert!(
            !settings.contains("MY_KEY") && settings.contains("\"m\"") != name.is_empty(),
            "{settings}"
        );
    }
}

#[test]
fn each_agents_key_is_kept_and_removed_by_itself() {
    let openai = Sim::start(Config::default()).unwrap();
    openai.on("weather", Script::new().call("get_weather", json!({ "city": "Paris" })));
    let home = Home::new(&openai.url());
    // Claude Code's secondary may be at the very same host.
    setup(&home, &format!("--url {} --key-stdin", openai.openai_url()), "for-claude").ok();
    home.run(&["overflow", "off"]).ok();
    assert!(setup(&home, "--agent codex --model m", "").failed().contains("the same model"));
    assert!(
        setup(&home, "--agent codex --key-stdin", "sk-ant-api03-x")
            .failed()
            .contains("Claude Code")
    );
    assert!(setup(&home, "--agent codex --key-stdin", "sk-proj-for-codex").ok().contains("off; "));
    let both = home.run(&["overflow", "auto"]).ok();
    assert!(both.contains("Claude Code goes to") && both.contains("and Codex goes to"), "{both}");

    assert_eq!(
        home.run(&["overflow", "test", "--agent", "codex"]).ok().matches("\nok ").count(),
        5
    );
    assert!(
        openai
            .records()
            .iter()
            .all(|it| it.header("authorization") == Some("Bearer sk-proj-for-codex"))
    );
    home.run(&["overflow", "remove", "--agent", "codex"]).ok();
    assert_eq!(["for-claude", "for-codex"].map(|key| home.files_holding(key).len()), [1, 0]);
    let status: Value =
        serde_json::from_str(&home.run(&["overflow", "status", "--json"]).ok()).unwrap();
    assert!(
        status["secondaries"]["claude"].is_string() && status["secondaries"]["codex"].is_null()
    );
}

#[test]
fn a_bad_setup_changes_nothing_and_a_new_one_leaves_nothing_of_the_old() {
    let home = Home::new("http://127.0.0.1:1");
    setup(&home, "--provider Together --model old --key-env OLD_KEY --daily-cap 7", "").ok();
    home.set(&[("overflow.models.haiku", "old-small")]);
    let settings = || std::fs::read_to_string(&home.paths.settings).unwrap();
    let before = settings();
    for (flags, input, words) in [
        ("", "", "--provider"),
        ("--provider nope", "", "not one of: anthropic"),
        ("--provider bedrock --daily-cap lots --key-stdin", KEY, "dollars"),
        ("--provider bedrock --window 128", "", "not a window"),
        ("--provider bedrock --key-stdin", "\n", "no key"),
        ("--provider bedrock --key-stdin", "export KEY=planted", "one word"),
        ("--provider bedrock --key-env sk-planted", "", "never the key itself"),
    ] {
        let complaint = setup(&home, flags, input).failed();
        assert!(complaint.contains(words) && !complaint.contains("planted"), "{complaint}");
        assert!(settings() == before && home.files_holding("planted").is_empty());
    }
    assert!(
        setup(&home, "--provider bedrock --region eu-west-1", "")
            .ok()
            .contains("bedrock-runtime.eu-west-1.")
    );
    assert!(
        !settings().to_lowercase().contains("old") && settings().contains("daily_cap = 7"),
        "{}",
        settings()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn it_can_be_forced_on_and_off() {
    let rig = Rig::new(Profile::Chat, &[("compaction.notices", "false")]);
    let (home, mut agent) = (&rig.world.home, rig.subscriber());
    home.run(&["overflow", "on"]).ok();
    assert!(rig.prompt_overflows(&mut agent).await);
    assert!(home.hook("Stop", agent.session(), json!({})).to_string().contains("forced on"));
    home.client().post::<Value>("/overflow/mode", &json!({ "mode": "auto" })).unwrap();
    assert!(!rig.prompt_overflows(&mut agent).await);
    let resets = rig.reach_limit();
    assert!(rig.prompt_overflows(&mut agent).await);
    let mut status = home.command(&["overflow", "status"]);
    let status = Ran::of(status.envs(std::env::var_os("TZ").map(|zone| ("TZ", zone))), "").ok();
    assert!(status.contains(&format!("5-hour limit, for all models, resets {resets}")), "{status}");
    home.run(&["overflow", "off"]).ok();
    assert_eq!(rig.refusal(&mut agent).await.0, 429);
}
