use std::time::Duration;

use serde_json::json;
use sim::{Agent, AgentConfig, Config, Limits, Reply, Script};
use testkit::{World, eventually};

use testkit::Browser;

/// A session with hooks, in `folder`, whose prompts each add about 20k tokens.
pub async fn session(world: &World, folder: &str, prompt: &str) -> Agent {
    let script = Script::new().bash("echo the needle is here").bash_loop(8, 10_000);
    world.sim.on("", script.answer("Done."));
    let mut agent = world.agent(AgentConfig::subscriber());
    world.home.hook("SessionStart", agent.session(), json!({ "source": "startup", "cwd": folder }));
    world.run(&mut agent, prompt).await;
    agent
}

pub fn open(world: &World, title: &str) -> Browser {
    let mut browser = Browser::signed_in(&world.home);
    browser.follow("Sessions");
    browser.follow(title);
    browser.sees("Full history");
    browser
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_swap_appears_with_no_reload_and_the_figures_are_those_of_stats() {
    let limits = Limits { five_hour: 0.42, ..Limits::default() };
    let world =
        World::start(Config { limits, ..Config::default() }, &[("compaction.threshold", "30k")]);
    let mut agent = session(&world, "/code/shop", "Fix the cart").await;
    let mut subagent = agent.subagent();
    world.run(&mut subagent, "Find its tests").await;
    let mut browser = open(&world, "Fix the cart");
    browser.step(json!(["evaluate", "window.loadedOnce = true"]));

    world.run(&mut agent, "Go on").await;
    browser.sees("Summary in force");
    browser.sees_in("Context of each request", "Swap");
    browser.sees_in("What fills the context", "Carried text");
    browser.sees_in("Cache misses", "A swap or a restore");
    browser.step(json!(["clickText", "Reached the threshold"]));
    browser.sees_in("Summaries", "Simulated summary");
    browser.set("Search the archive", "NEEDLE");
    browser.press("Search");
    browser.step(json!(["click", "button", "Result the needle is here"]));
    browser.press("Message after");
    browser.press("Back to hits");
    browser.step(json!(["focus", ".chart"]));
    browser.step(json!(["press", "End"]));
    browser.sees("From the cache");
    browser.is_sound_in_every_look();
    browser.follow("Find its tests");
    browser.sees_in("Cache misses", "Every request found");

    browser.follow("Sessions");
    browser.sees("1 session, 1 open");
    browser.is_sound_in_every_look();
    browser.set("Filter sessions", "elsewhere");
    browser.sees("No session matches");

    browser.follow("Overview");
    browser.sees_in("Recent activity", "Context down");
    browser.sees_in("Plan limits", "42% used");
    let stats: serde_json::Value =
        serde_json::from_str(&world.home.run(&["stats", "--json"]).ok()).unwrap();
    let dollars = |name: &str| format!("${:.2}", stats["total"][name].as_f64().unwrap().abs());
    let is_loss = stats["total"]["saved_dollars"].as_f64().unwrap() < 0.0;
    let net = if is_loss { "Net loss" } else { "Net saving" };
    browser.sees_in(net, &dollars("saved_dollars"));
    browser.sees_in(net, &dollars("twin_dollars"));
    browser.sees_in("Where the saving comes from", &dollars("summary_dollars"));
    browser.sees_in("By repository", &dollars("dollars"));
    browser.is_sound_in_every_look();
    assert_eq!(browser.step(json!(["evaluate", "window.loadedOnce"])), true);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn each_button_of_a_session_has_its_effect() {
    let world = World::start(Config::default(), &[("idle.floor", "10k"), ("idle.keep_warm", "0")]);
    let mut agent = session(&world, "/code/shop", "Fix the cart").await;
    let mut browser = open(&world, "Fix the cart");

    world.wait(Duration::from_mins(59)).await;
    browser.press("Decline summary");
    browser.sees_in("Summaries", "Declined");
    world.wait(Duration::from_mins(70)).await;
    world.run(&mut agent, "Go on").await;
    assert!(!world.last().holds_signed_block);
    browser.sees_in("Context of each request", "Idle");
    browser.sees_in("Cache misses", "The cache had expired");

    browser.press("Compact now");
    browser.sees("A summary is ready");
    world.run(&mut agent, "Go on").await;
    browser.sees_no("A summary is ready");
    assert!(world.last().holds_signed_block);

    browser.press("Restore history");
    browser.sees("The next request carries the full history");
    world.run(&mut agent, "Go on").await;
    browser.sees_no("The next request carries");
    assert!(!world.last().holds_signed_block);

    browser.press("Forget session");
    browser.is_sound();
    browser.step(json!(["press", "Escape"]));
    assert_ne!(world.home.files_holding("the needle is here").len(), 0);
    browser.press("Forget session");
    browser.press("Forget it");
    browser.sees_in("Forgotten", "Claude Code's own transcript stays");
    browser.follow("Sessions");
    browser.sees("No session yet");
    eventually("the text to go", || world.home.files_holding("the needle is here").is_empty());
    browser.is_sound();
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn forgetting_names_the_fork_that_keeps_text_and_offers_to_forget_it_too() {
    let world = World::start(Config::default(), &[("compaction.threshold", "30k")]);
    let mut parent = session(&world, "/code/shop", "Fix the cart").await;
    world.run(&mut parent, "Go on").await;
    let mut fork = parent.fork();
    world.run(&mut fork, "Try another way").await;
    let mut browser = Browser::signed_in(&world.home);
    browser.step(json!(["open", format!("{}/#/sessions/{}", world.home.url(), parent.session())]));
    browser.press("Forget session");
    browser.press("Forget it");
    browser.sees_in("Forgotten", "stay, because 1 fork shares them");
    browser.sees_in("Forgotten", &format!("Fix the cart ({:.8})", fork.session()));
    browser.is_sound_in_every_look();
    assert_ne!(world.home.files_holding("the needle is here").len(), 0);

    browser.press("Forget this fork too");
    browser.press("Forget it");
    browser.sees_in("Forgotten", "cost records of session \"Fix the cart\"");
    browser.sees_in("Forgotten", &format!("{:.8}). If it goes on", fork.session()));
    assert_eq!(browser.step(json!(["count", "button.careful"])), 0);
    assert_eq!(world.home.files_holding("the needle is here").len(), 0);
    browser.is_sound();
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn turning_storage_off_lists_the_text_that_stays_and_offers_to_delete_it() {
    let mut world = World::start(Config::default(), &[("compaction.threshold", "30k")]);
    let mut agent = session(&world, "/code/shop", "Fix the cart").await;
    world.run(&mut agent, "Go on").await;
    world.home.hook("SessionEnd", agent.session(), json!({ "reason": "other" }));
    world.gateway().tick().await;
    world.restart();
    let mut browser = Browser::signed_in(&world.home);
    browser.follow("Settings");
    browser.follow("Storage");
    browser.set("Keep text on disk", "false");
    browser.sees_in("Text on disk", "The text of 1 session is still on the disk");
    browser.is_sound_in_every_look();
    browser.follow("Sessions");
    browser.sees("Fix the cart");

    browser.follow("Settings");
    browser.follow("Storage");
    browser.press("Delete the text");
    browser.press("Delete it");
    browser.sees_in("Text on disk", "No conversation text is on the disk");
    for text in ["the needle is here", "Fix the cart"] {
        assert_eq!(world.home.files_holding(text).len(), 0);
    }
    browser.is_sound();
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_question_is_searched_in_all_sessions_and_leads_to_the_one_that_answers_it() {
    let world = World::start(Config::default(), &[("compaction.threshold", "30k")]);
    for prompt in ["Round the cart's prices to cents", "Mend the lexer"] {
        let mut agent = session(&world, "/code/shop", prompt).await;
        world.run(&mut agent, "Go on").await;
    }
    let mut browser = Browser::signed_in(&world.home);
    browser.follow("Sessions");
    browser.set("Search the archive", "Where was the needle?");
    browser.press("Search");
    browser.sees_in("Search all sessions", "Bash echo the needle is here");
    browser.is_sound_in_every_look();

    browser.set("Search the archive", "How did we round the price yesterday?");
    browser.press("Search");
    browser.sees_in("Search all sessions", "Lacks: yesterday");
    browser.step(json!(["evaluate", "document.querySelector('.hits a').click()"]));
    browser.sees("Context sent");
    assert_eq!(
        browser.step(json!(["evaluate", "document.title"])),
        "Round the cart's prices to cents · pauseless"
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn markup_stays_text() {
    const MARKUP: &str = "x <img src=x class=planted onerror=alert(1)>";
    let world = World::start(Config::default(), &[("compaction.threshold", "30k")]);
    world.sim.set_model(|request| {
        let goal = format!("{MARKUP} {}", request.chain());
        request.kind.is_summary().then(|| Reply::summary(request.kind, &goal))
    });
    let mut agent = session(&world, &format!("/code/{MARKUP}"), MARKUP).await;
    let mut browser = open(&world, MARKUP);
    world.run(&mut agent, "Go on").await;

    browser.step(json!(["clickText", "Reached the threshold"]));
    browser.sees_in("Summaries", MARKUP);
    browser.set("Search the archive", "alert(1)");
    browser.press("Search");
    browser.sees_in("Archive", MARKUP);
    assert_eq!(browser.step(json!(["count", ".planted"])), 0);
    browser.follow("Overview");
    browser.sees_in("By repository", MARKUP);
    assert_eq!(browser.step(json!(["count", ".planted"])), 0);
    browser.is_sound();
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_pin_is_added_as_text_and_removed_and_one_that_is_refused_stays_in_its_field() {
    let world = World::start(Config::default(), &[]);
    session(&world, "/code/shop", "Fix the cart").await;
    let mut browser = open(&world, "Fix the cart");
    browser.set("Words to pin", "We use <b>SQS</b>.\nNot Redis.");
    browser.press("Pin");
    browser.sees_in("Pins", "1. We use <b>SQS</b>.");
    assert_eq!(
        world.home.run(&["pins", "--session", "Fix"]).ok(),
        "1. We use <b>SQS</b>.\n   Not Redis.\n"
    );
    browser.is_sound_in_every_look();
    browser.press("Unpin");
    browser.sees_no("1. We use");
    assert_eq!(
        world.home.run(&["pins", "--session", "Fix"]).ok().trim(),
        "This session has no pins."
    );

    browser.set("Words to pin", &"x".repeat(5_000));
    browser.press("Pin");
    browser.sees_in("Pins", "shorten this one");
    assert_eq!(browser.evaluate("document.querySelector('.pinning textarea').value.length"), 5_000);
}
