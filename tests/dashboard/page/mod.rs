//! The dashboard in real Chromium. `scripts/e2e dashboard::page` runs these.

mod codex;
mod demo;
mod lid_and_hotspot;
mod listing;
mod outcomes;
mod saving;
mod sessions;
mod settings;
mod usage;

use serde_json::json;
use testkit::{Browser, Home};

#[test]
#[ignore = "needs Chromium"]
fn the_estimate_is_of_the_callers_transcripts_names_what_it_leaves_out_and_outlasts_back() {
    let home = Home::new("http://127.0.0.1:9");
    let transcript = include_str!("../../transcripts/session.jsonl");
    home.write("work/projects/p/past.jsonl", transcript.replace("\"claude-", "\"unknown-"));
    home.serve();
    let mut command = home.command(&["dashboard", "--no-open"]);
    let link = testkit::Ran::of(command.env("CLAUDE_CONFIG_DIR", home.root.join("work")), "").ok();
    let mut browser = Browser::start();
    browser.step(json!(["open", link.trim()]));
    browser.sees("pauseless run --agent codex");
    browser.press("Estimate my past sessions");
    browser.sees("with no known price for unknown-");
    browser.sees_no("$0.00");
    browser.follow("Settings");
    browser.sees("Threshold");
    browser.step(json!(["back"]));
    browser.sees("with no known price for unknown-");
    browser.is_sound_in_every_look();
}

#[test]
#[ignore = "needs Chromium"]
fn a_wrong_address_is_said_to_be_one_and_a_new_link_works_at_once_after_a_restart() {
    let mut world = testkit::World::start(sim::Config::default(), &[]);
    let mut browser = Browser::signed_in(&world.home);
    for address in [
        "#/overview/abc",
        "#/overview/0",
        "#/settings/%",
        "#/settings/constructor",
        "#/settings/idle/more",
        "#/sessions/a/b/c",
        "#/__proto__",
    ] {
        browser.go_to(address);
        browser.sees("There is no such page");
        browser.follow("Go to the overview");
        browser.sees("Start a session");
    }
    browser.go_to("#/sessions/nobody");
    browser.sees("Nothing is stored of this session");
    browser.is_sound();

    world.restart();
    browser.sees("Sign in from your terminal");
    // With no timer, nothing is read again unless the sign-in itself causes it.
    browser.evaluate(
        "for (let id = setTimeout(() => {}); id > 0; id--) clearTimeout(id); \
         window.setTimeout = () => 0; 0",
    );
    let link = world.home.run(&["dashboard", "--no-open"]).ok();
    browser.go_to(link.trim().split_once('#').unwrap().1);
    browser.sees("Start a session");
}

#[test]
#[ignore = "needs Chromium"]
fn a_new_user_signs_in_gets_an_estimate_and_signs_out() {
    let home = Home::new("http://127.0.0.1:9");
    home.write(".claude/projects/p/past.jsonl", include_str!("../../transcripts/session.jsonl"));
    home.serve();
    let mut browser = Browser::start();
    browser.step(json!(["open", home.url()]));
    browser.sees("Sign in from your terminal");
    browser.is_sound();

    // The browser is given this file, and no link.
    home.install("xdg-open", "true");
    home.run(&["dashboard"]).ok();
    let file = format!("file://{}/dashboard.html", home.paths.data.display());
    browser.step(json!(["open", file]));
    browser.sees("Start a session");
    assert_eq!(browser.step(json!(["evaluate", "location.hash + document.cookie"])), "");

    browser.press("Estimate my past sessions");
    let printed: serde_json::Value =
        serde_json::from_str(&home.run(&["estimate", "--json"]).ok()).unwrap();
    let dollars = [&printed, &printed["subagents"]].map(|it| it["without"]["dollars"].as_f64());
    let without: f64 = dollars.into_iter().flatten().sum();
    browser.step(json!(["seesIn", "group", "Estimate", format!("${without:.2}")]));
    browser.is_sound_in_every_look();

    browser.press("Sign out");
    browser.sees("Sign in from your terminal");
    browser.step(json!(["open", file]));
    browser.sees("This link has been used or has expired");
}
