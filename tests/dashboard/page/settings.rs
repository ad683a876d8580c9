use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use sim::{AgentConfig, Aim, Config, Fault, Script, Sim};
use testkit::{World, eventually};

use testkit::Browser;
use testkit::laptop::Mac;

/// For each section, its fields: the label, what is typed, the setting, and what it then holds.
type Field = (&'static str, &'static str, &'static str, &'static str);
const SECTIONS: [(&str, &[Field]); 7] = [
    (
        "Compaction",
        &[
            ("Compact in the background", "false", "compaction.enabled", "false"),
            ("Threshold", "300K", "compaction.threshold", "300K"),
            ("Least time between summaries", " 30m ", "compaction.min_interval", "30m"),
            ("Your words kept verbatim", "4k", "compaction.verbatim", "4k"),
            (
                "Instructions for every summary",
                "List each ticket.",
                "compaction.instructions",
                "List each ticket.",
            ),
            ("Form of a summary", "text", "compaction.form", "text"),
            ("Notices in the agent", "all", "compaction.notices", "all"),
            ("Status line", "true", "compaction.status_line", "true"),
            (
                "Excluded folders",
                "/a b\n\n/\"c\"d\n",
                "compaction.exclude",
                r#"["/a b","/\"c\"d"]"#,
            ),
        ],
    ),
    (
        "Idle",
        &[
            ("When a session is idle", "warm-only", "idle.mode", "warm-only"),
            ("Keep-warm reads", "3", "idle.keep_warm", "3"),
            ("Smallest context to summarise", "100k", "idle.floor", "100k"),
            ("Daily cap for idle work", "2.5", "idle.daily_cap", "2.5"),
            ("Desktop notification", "true", "idle.notify", "true"),
        ],
    ),
    (
        "Handoffs",
        &[
            ("Write handoffs", "false", "handoff.enabled", "false"),
            ("Commit the file", "false", "handoff.commit", "false"),
            ("Fewest prompts", "5", "handoff.min_prompts", "5"),
            ("Fewest changed files", "7", "handoff.min_files", "7"),
            ("Model", "claude-haiku-5-5", "handoff.model", "claude-haiku-5-5"),
            ("Model for Codex", "gpt-6.3-astra", "handoff.codex_model", "gpt-6.3-astra"),
            ("Daily cap for handoffs", "1.5", "handoff.daily_cap", "1.5"),
            ("Desktop notification", "false", "handoff.notify", "false"),
        ],
    ),
    (
        "Overflow",
        &[
            ("Daily cap for the secondary", "7.5", "overflow.daily_cap", "7.5"),
            ("Models to try first", "claude-sonnet-5", "overflow.chain", r#"["claude-sonnet-5"]"#),
            ("On a spend cap too", "true", "overflow.on_spend_cap", "true"),
            ("Excluded folders", "/secret", "overflow.exclude", r#"["/secret"]"#),
        ],
    ),
    (
        "Lid mode",
        &[
            ("Only while", "working", "awake.while", "working"),
            ("Time limit", "8h", "awake.limit", "8h"),
            ("Battery floor", "30%", "awake.battery_floor", "30%"),
        ],
    ),
    (
        "Hotspot",
        &[
            ("Only with the lid shut", "false", "hotspot.needs_lid_shut", "false"),
            ("Only with a session open", "false", "hotspot.needs_session", "false"),
            ("Check every", "10s", "hotspot.check_every", "10s"),
            ("Failed checks before a join", "4", "hotspot.misses", "4"),
            ("Retry after", "2m", "hotspot.retry_after", "2m"),
            ("Give up after", "1h", "hotspot.give_up_after", "1h"),
        ],
    ),
    (
        "Storage",
        &[
            ("Keep a conversation for", "12h", "storage.keep", "12h"),
            ("Largest archive", "500MB", "storage.max_size", "500MB"),
            ("Keep text on disk", "false", "storage.enabled", "false"),
        ],
    ),
];

#[test]
#[ignore = "needs Chromium"]
fn every_field_changes_its_setting() {
    let mac = Mac::start();
    mac.serve();
    let mut browser = Browser::signed_in(&mac);
    browser.follow("Settings");
    for (section, fields) in SECTIONS {
        browser.follow(section);
        for (label, typed, name, stored) in fields {
            browser.step(json!(["seesIn", "region", section, label]));
            browser.set(label, typed);
            browser.step(json!(["seesIn", "group", format!("{label} setting"), "Saved"]));
            assert_eq!(mac.run(&["config", "get", name]).ok().trim(), *stored);
        }
        browser.is_sound();
    }
    let offered: Value = mac.client().get("/settings").unwrap();
    let offered = offered["values"].as_object().unwrap().keys().map(String::as_str);
    let tried = SECTIONS.iter().flat_map(|(_, fields)| *fields).map(|field| field.2);
    assert_eq!(BTreeSet::from_iter(offered), BTreeSet::from_iter(tried));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_bad_value_is_refused_beside_its_field_and_a_good_one_needs_no_restart() {
    let world = World::start(Config::default(), &[]);
    let mut browser = Browser::signed_in(&world.home);
    browser.follow("Settings");
    browser.set("Threshold", "lots");
    browser.step(json!(["seesIn", "group", "Threshold setting", "is not a threshold"]));
    assert_eq!(browser.step(json!(["count", "[aria-invalid=true]"])), 1);
    assert_eq!(world.home.run(&["config", "get", "compaction.threshold"]).ok(), "auto\n");
    browser.is_sound_in_every_look();

    browser.set("Threshold", "20k");
    browser.step(json!(["seesIn", "group", "Threshold setting", "Saved"]));
    world.sim.on("build", Script::new().bash_loop(14, 10_000).answer("Built."));
    world.run(&mut world.agent(AgentConfig::default()), "build it").await;
    assert_eq!(world.swaps(), 1);

    browser.press("Reset Threshold");
    eventually("the default", || {
        world.home.run(&["config", "get", "compaction.threshold"]).ok() == "auto\n"
    });
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn overflow_is_tested_switched_and_reported_and_its_key_stays_away() {
    const KEY: &str = "planted-secondary-key";
    let world = World::start(Config::default(), &[]);
    let mut browser = Browser::signed_in(&world.home);
    browser.follow("Settings");
    browser.follow("Overflow");
    browser.sees("the Gemini API, Mistral AI");
    browser.sees("pauseless overflow setup --agent codex");
    browser.is_sound_in_every_look();
    browser.set("Use the secondary", "on");
    browser.step(json!(["seesIn", "group", "Use the secondary setting", "overflow setup"]));

    let secondary = Sim::start(Config::default()).unwrap();
    host::secrets::set(&world.home.paths, &format!("overflow {}", secondary.url()), KEY).unwrap();
    let url = format!("{}/v1", secondary.url());
    world.home.set(&[("overflow.provider", "anthropic"), ("overflow.url", &url)]);
    browser.press("Test it for Claude Code");
    browser.sees("Passed");
    assert!(!browser.evaluate("document.body.innerText").to_string().contains("Claude-opus"));
    assert!(!secondary.records().is_empty());
    assert!(
        !browser.step(json!(["evaluate", "document.body.innerHTML"])).to_string().contains(KEY)
    );
    browser.is_sound_in_every_look();

    let mut agent = world.agent(AgentConfig::subscriber());
    world.run(&mut agent, "Before the limit").await;
    let limit = Fault::PlanLimit { claim: "five_hour", resets_in: Duration::from_mins(30) };
    world.sim.inject(Aim::Any, limit);
    world.run(&mut agent, "After it").await;
    browser.follow("Sessions");
    browser.follow("Before the limit");
    browser.sees_in("Context of each request", "Overflow");
    browser.sees_in("Cache misses", "Overflow moved it to another provider");
    browser.sees("This session is answered by claude-opus");
    browser.is_sound_in_every_look();
    browser.follow("Sessions");
    browser.sees("1 session,");
    browser.follow("Overview");
    browser.sees_in("Needs attention", "is reached");
    browser.is_sound();
    browser.follow("Open its settings");
    browser.sees_in("Overflow", "limit of subscription");
    browser.is_sound_in_every_look();
    browser.set("Use the secondary", "off");
    eventually("the mode", || world.home.run(&["config", "get", "overflow.mode"]).ok() == "off\n");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_handoff_names_its_session_shows_a_failed_attempt_and_keeps_its_title() {
    let settings = [("handoff.min_prompts", "1"), ("handoff.notify", "false")];
    let mut world = World::start(Config::default(), &settings);
    world.home.write(".gitconfig", "[user]\nname = A\nemail = a@example.com\n");
    testkit::Ran::of(world.home.program("git").args(["init", "-b", "trunk"]), "").ok();
    world.home.run(&["handoff", "init"]).ok();
    world.home.install("claude", "echo 'out of luck' >&2; exit 1");
    let mut agent = world.agent(AgentConfig::subscriber());
    let (session, transcript) = (agent.session().to_owned(), world.home.write("t.jsonl", ""));
    let facts = json!({
        "source": "startup", "prompt": "hello", "reason": "other",
        "transcript_path": transcript, "session_title": "the lexer",
    });
    world.home.hook("SessionStart", &session, facts.clone());
    world.home.hook("UserPromptSubmit", &session, facts.clone());
    world.run(&mut agent, "hello").await;
    world.home.hook("SessionEnd", &session, facts);

    let mut browser = Browser::signed_in(&world.home);
    browser.sees_in("Needs attention", "out of luck");
    browser.follow("Open its settings");
    for text in ["1 attempt failed", "the lexer", "trunk · Claude Code", "It is tried again at"] {
        browser.sees_in("Recent jobs", text);
    }
    browser.is_sound_in_every_look();

    let reply = json!({ "is_error": false, "result": "Task: Mend the lexer\n\nIt is mended." });
    world.home.install("claude", &format!("cat >/dev/null; printf '%s' '{reply}'"));
    world.sim.clock().advance(Duration::from_mins(10));
    browser.sees_in("Recent jobs", "Written");
    browser.follow("Sessions");
    browser.sees("1 session, 0 open");

    world.gateway().tick().await;
    world.restart();
    browser.step(json!(["open", world.home.run(&["dashboard", "--no-open"]).ok().trim()]));
    browser.sees("Where the saving comes from");
    browser.go_to("#/settings/handoffs");
    browser.sees_in("Recent jobs", "Mend the lexer");
    browser.follow("the lexer");
    browser.sees("Context sent");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_change_that_deletes_asks_and_a_slip_is_pointed_out() {
    let world = World::start(Config::default(), &[("compaction.threshold", "20k")]);
    world.sim.on("build", Script::new().bash_loop(14, 10_000).answer("Built."));
    world.run(&mut world.agent(AgentConfig::default()), "build it").await;
    let stored = || world.home.run(&["config", "get", "storage.max_size"]).ok();
    let mut browser = Browser::signed_in(&world.home);
    browser.follow("Settings");
    browser.set("Excluded folders", "project");
    browser.sees("can never match");
    browser.set("Excluded folders", "/no/such");
    browser.sees("There is no folder /no/such");

    browser.follow("Storage");
    for (answer, size) in [("Cancel", "2GB\n"), ("Delete", "1kB\n")] {
        browser.set("Largest archive", "1kB");
        browser.sees("This deletes the oldest");
        browser.is_sound();
        browser.press(answer);
        eventually("the setting", || stored() == size);
    }
    std::fs::write(&world.home.paths.settings, "").unwrap();
    browser.sees("empty or missing");
    browser.is_sound_in_every_look();
}
