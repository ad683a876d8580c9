//! Finding sessions, and text in them.

use serde_json::json;
use sim::{AgentConfig, Config, Script};
use testkit::World;

use testkit::Browser;

#[tokio::test]
#[ignore = "needs Chromium"]
async fn sessions_are_named_counted_and_filtered_beyond_the_rows_that_are_shown() {
    let world = World::start(Config::default(), &[]);
    let start = async |folder: &str, name: Option<&str>, prompt: &str| {
        let branch = format!("ref: refs/heads/{}\n", name.unwrap_or("main"));
        let head = world.home.write(&format!("{folder}/.git/HEAD"), branch);
        let mut agent = world.agent(AgentConfig::default());
        let facts =
            json!({ "source": "startup", "cwd": head.ancestors().nth(2), "session_title": name });
        world.home.hook("SessionStart", agent.session(), facts);
        world.run(&mut agent, prompt).await;
        agent
    };
    let first =
        start("work/api", None, &("Mend the lexer. ".repeat(20) + "Mind the wombat.")).await;
    for task in ["Look for the quokka", "One", "Two", "Three"] {
        world.run(&mut first.subagent(), task).await;
    }
    for number in 0..51 {
        start("work/shop", None, &format!("Task {number}")).await;
    }
    start("play/api", Some("parser"), "Write a grammar").await;

    let mut browser = Browser::signed_in(&world.home);
    browser.sees_in("By repository", "work/api");
    browser.sees_in("By repository", "play/api");
    browser.follow("Sessions");
    browser.sees("53 sessions, 53 open");
    browser.sees("play/api · parser · Claude Code");
    browser.is_sound_in_every_look();
    for (words, shown) in [
        ("grammar", "parser"),
        ("WOMBAT main", "Mend the lexer"),
        ("quokka", "Look for the quokka"),
    ] {
        browser.set("Filter sessions", words);
        browser.sees("1 of 53 sessions, 1 open");
        browser.sees(shown);
    }
    browser.follow("Look for the quokka");
    browser.sees("Subagent: Look for the quokka");
    browser.step(json!(["back"]));
    browser.sees("1 of 53 sessions");
    assert_eq!(browser.step(json!(["value", "Filter sessions"])), "quokka");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_rewound_branch_is_found_and_each_page_of_it_is_read_from_the_top() {
    let world = World::start(Config::default(), &[("compaction.threshold", "30k")]);
    world.sim.on("Build", Script::new().bash_loop(16, 10_000).answer("Built."));
    let mut agent = world.agent(AgentConfig::default());
    world.run(&mut agent, "Hello").await;
    let lines: String = (0..1_500).map(|line| format!("line {line}\n")).collect();
    world.run(&mut agent, &format!("Build the quokka\n{lines}")).await;
    assert!(agent.rewind());
    world.run(&mut agent, "Build the wombat").await;
    assert!(world.swaps() >= 2);

    let mut browser = Browser::signed_in(&world.home);
    browser.go_to(&format!("#/sessions/{}", agent.session()));
    for words in ["wombat", "quokka"] {
        browser.set("Search the archive", words);
        browser.press("Search");
        browser.sees_in("Archive", &format!("Build the {words}"));
    }
    browser.step(json!(["clickText", "Build the quokka"]));
    browser.sees_in("Archive", "1 to ");
    let text = "document.querySelector('[aria-label=Archive] pre')";
    assert_ne!(browser.evaluate(&format!("{text}.scrollTop = 1e5; {text}.scrollTop")), 0);
    browser.press("Read on");
    browser.sees_in("Archive", "From its start");
    assert_eq!(browser.evaluate(&format!("{text}.scrollTop")), 0);

    browser.follow("Overview");
    browser.sees("Where the saving comes from");
    browser.step(json!(["back"]));
    browser.sees_in("Archive", "From its start");
    assert_eq!(browser.step(json!(["value", "Search the archive"])), "quokka");
    browser.is_sound_in_every_look();
}
