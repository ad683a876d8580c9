//! A setting is visibly saved, or visibly refused.

use std::time::Duration;

use serde_json::json;
use sim::{Aim, Config, Fault, Sim};
use testkit::{World, eventually};

use crate::dashboard::page::sessions::session;
use testkit::Browser;

fn stored(world: &World, name: &str) -> String {
    world.home.run(&["config", "get", name]).ok().trim().to_owned()
}

#[test]
#[ignore = "needs Chromium"]
fn a_refusal_follows_the_user_and_a_mistake_in_the_file_is_not_blamed_on_a_field() {
    let world = World::start(Config::default(), &[]);
    let mut browser = Browser::signed_in(&world.home);
    browser.go_to("#/settings/handoffs");
    browser.step(json!(["focus", "[id='handoff.min_prompts']"]));
    browser.key("x");
    browser.follow("Storage");
    browser.sees("Fewest prompts is not saved: ");
    browser.sees_no("u32");
    browser.set("Keep a conversation for", "90d");
    browser.sees_at("Keep a conversation for", "Saved");
    assert_eq!(browser.step(json!(["value", "Keep a conversation for"])), "90d");
    browser.is_sound_in_every_look();
    browser.follow("Go to it");
    browser.sees_at("Fewest prompts", "Not saved: ");
    browser.follow("Sessions");
    browser.press("Discard");
    browser.sees_no("is not saved");

    let good = std::fs::read_to_string(&world.home.paths.settings).unwrap();
    std::fs::write(&world.home.paths.settings, format!("{good}\n[idle]\nflor = 1\n")).unwrap();
    browser.follow("Settings");
    browser.sees("The settings file needs attention");
    browser.set("Threshold", "300k");
    browser.sees_at("Threshold", "Not saved: the settings file has a mistake");
    assert_eq!(browser.step(json!(["count", "[aria-invalid=true]"])), 0);
    browser.is_sound_in_every_look();

    std::fs::write(&world.home.paths.settings, good).unwrap();
    browser.sees_no("needs attention");
    browser.step(json!(["focus", "[id='compaction.threshold']"]));
    browser.key("Enter");
    browser.sees_at("Threshold", "Saved");
    browser.sees_no("Not saved");
    world.home.set(&[("compaction.threshold", "0.5M")]);
    browser.sees_no("Saved");
    assert_eq!(browser.step(json!(["value", "Threshold"])), "0.5M");
}

#[test]
#[ignore = "needs Chromium"]
fn arrow_keys_store_nothing_on_their_way_and_a_running_test_shows_no_old_result() {
    let world = World::start(Config::default(), &[]);
    let secondary = Sim::start(Config::default()).unwrap();
    host::secrets::set(&world.home.paths, &format!("overflow {}", secondary.url()), "key").unwrap();
    let url = format!("{}/v1", secondary.url());
    world.home.set(&[("overflow.provider", "anthropic"), ("overflow.url", &url)]);
    let mut browser = Browser::signed_in(&world.home);
    browser.go_to("#/settings/overflow");
    browser.step(json!(["focus", "#overflow-mode"]));
    for shown in ["on", "off"] {
        browser.key("ArrowDown");
        browser.sees_at("Use the secondary", "Enter saves this");
        assert_eq!(browser.step(json!(["value", "Use the secondary"])), shown);
        assert_eq!(stored(&world, "overflow.mode"), "auto");
    }
    browser.key("Enter");
    browser.sees_at("Use the secondary", "Saved");
    assert_eq!(stored(&world, "overflow.mode"), "off");
    browser.key("ArrowUp");
    browser.key("Escape");
    assert_eq!(browser.step(json!(["value", "Use the secondary"])), "off");

    browser.press("Test it for Claude Code");
    browser.sees("Passed");
    secondary.inject(Aim::Any, Fault::Unanswered);
    let asked = secondary.records().len();
    browser.press("Test it for Claude Code");
    browser.sees("Waiting for two short replies");
    browser.sees_no("Passed");
    eventually("the request", || secondary.records().len() > asked);
    drop(secondary);
    browser.sees("Failed");

    browser.set("Daily cap for the secondary", "0.01");
    browser.sees_at("Daily cap for the secondary", "Saved");
    browser.press("Test it for Claude Code");
    browser.sees("daily cap of $0.01");
    browser.is_sound_in_every_look();
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_shorter_storage_time_deletes_at_once() {
    let world = World::start(Config::default(), &[("compaction.threshold", "30k")]);
    let mut agent = session(&world, "/code/shop", "Fix the cart").await;
    world.run(&mut agent, "Go on").await;
    world.home.hook("SessionEnd", agent.session(), json!({ "reason": "other" }));
    world.gateway().tick().await;
    world.sim.clock().advance(Duration::from_hours(48));
    world.wait(Duration::from_mins(2)).await;
    assert_ne!(world.home.files_holding("the needle is here").len(), 0);

    let mut browser = Browser::signed_in(&world.home);
    browser.go_to("#/settings/storage");
    browser.set("Keep a conversation for", "1d");
    browser.press("Cancel");
    browser.sees_at("Keep a conversation for", "Not saved: it deletes stored text");
    browser.set("Keep a conversation for", "24h");
    browser.press("Delete");
    let found = || world.home.client().get::<serde_json::Value>("/archive?query=needle").unwrap();
    eventually("the text to go", || found()["hits"] == json!([]));
    browser.follow("Sessions");
    browser.sees(&format!("Session {:.8}", agent.session()));
}
