//! What the page says of an action or a figure is what has happened.

use std::time::Duration;

use config::models::Models;
use engine::cost::{Lifetime, RequestMetrics, Usage};
use jiff::Timestamp;
use serde_json::json;
use sim::{AgentConfig, Aim, Config, Fault, Script};
use store::ledger::{Entry, Ledger};
use testkit::World;

use crate::dashboard::page::sessions::{open, session};
use testkit::Browser;

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_summary_that_fails_says_so_until_another_is_tried() {
    let latency = Duration::from_secs(20);
    let world = World::start(Config { summary_latency: latency, ..Config::default() }, &[]);
    let mut agent = session(&world, "/code/shop", "Fix the cart").await;
    let mut browser = open(&world, "Fix the cart");
    world.sim.inject(Aim::Summary, Fault::Unauthorized);
    browser.press("Compact now");
    browser.sees("Summary failed");
    browser.sees_no("being written");
    browser.is_sound_in_every_look();
    browser.follow("Overview");
    browser.sees_in("Recent activity", "Summary failed");
    browser.sees_no("Summarising");
    browser.step(json!(["back"]));
    browser.sees("Summary failed");

    world.sim.configure(|config| config.summary_latency = latency);
    world.run(&mut agent, "Go on").await;
    browser.press("Compact now");
    browser.sees("A summary is being written");
    browser.sees_no("Summary failed");
    testkit::eventually("the request", || world.sim.summaries_under_way() > 0);
    world.sim.clock().advance(latency);
    browser.sees("A summary is ready");

    // It has cost more than it has yet saved.
    browser.follow("Overview");
    browser.sees_in("Net loss", "over an estimated");
    assert_eq!(browser.step(json!(["count", ".value.good"])), 0);
    browser.is_sound_in_every_look();
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn buttons_and_summaries_are_those_of_the_one_subagent_among_155_that_is_shown() {
    let world = World::start(Config::default(), &[]);
    world.sim.on("Deep", Script::new().bash_loop(8, 10_000).answer("Done."));
    let mut main = world.agent(AgentConfig::subscriber());
    world.run(&mut main, "Deep work on the cart").await;
    for number in 1..155 {
        world.run(&mut main.subagent(), &format!("Check module {number}")).await;
    }
    let mut subagent = main.subagent();
    world.run(&mut subagent, "Deep search for the quokka").await;

    let mut browser = Browser::signed_in(&world.home);
    browser.follow("Sessions");
    browser.sees("and 152 more");
    browser.follow("Deep work on the cart");
    browser.sees_in("Pauses", "with 155 subagents");
    let chart = "document.querySelector('.chart').getBoundingClientRect().top";
    assert!(browser.evaluate(chart).as_f64().unwrap() < 600.0);
    browser.step(json!(["clickText", "155 subagents"]));
    browser.sees("Check module 154");
    browser.is_sound_in_every_look();
    browser.set("Filter subagents", "QUOKKA");
    browser.follow("Deep search for the quokka");
    browser.sees_in("Swaps", "In 9 requests");

    browser.press("Compact now");
    browser.sees_in("Summaries", "Summary ready");
    browser.follow("Main conversation");
    browser.sees_in("Summaries", "None is stored for this conversation");
    browser.sees_no("A summary is ready");
    world.run(&mut main, "Go on").await;
    assert!(!world.last().holds_signed_block);
    world.run(&mut subagent, "Go on").await;
    assert!(world.last().holds_signed_block);

    browser.step(json!(["back"]));
    browser.press("Restore history");
    browser.sees("The next request carries the full history");
    browser.is_sound_in_every_look();
    world.run(&mut subagent, "Go on").await;
    assert!(!world.last().holds_signed_block);
    browser.sees_in("Summaries", "You asked for it");
    browser.follow("Main conversation");
    browser.sees_in("Summaries", "None is stored for this conversation");

    browser.go_to(&format!("#/sessions/{}/nobody", main.session()));
    browser.sees("This session has no such subagent");
}

#[test]
#[ignore = "needs Chromium"]
fn misses_are_counted_past_the_chart_and_dollars_name_what_they_leave_out() {
    let mut world = World::start(Config::default(), &[]);
    let now = Timestamp::try_from(world.sim.clock().now()).unwrap();
    world.restart_after(|home| {
        let ledger = Ledger::open(&home.paths).unwrap();
        for number in 0..3_100 {
            let model = if number < 3_098 { "claude-opus-5-6" } else { "homemade" };
            let read = if number == 7 { 0 } else { 50_000 };
            let (lifetime, bytes) = (Lifetime::Hour, 200_000);
            ledger.record(Entry {
                started: now - Duration::from_secs(3_100 - number),
                session: "long".into(),
                client: "claude".into(),
                model: model.into(),
                prices: Models::default().get(model, false).prices,
                usage: Usage::cached(50_000, read, lifetime),
                shape: Some(RequestMetrics {
                    lifetime: Some(lifetime),
                    client_limit: 900_000,
                    view: None,
                    head: 0,
                    client_bytes: bytes,
                    sent_bytes: bytes,
                }),
                ..Entry::default()
            });
        }
    });
    let mut browser = Browser::signed_in(&world.home);
    browser.sees_in("Net saving", "Leaves out 2 requests with no known price");
    browser.sees_in("By repository", "The dollars leave out");
    browser.is_sound_in_every_look();
    browser.go_to("#/sessions/long");
    browser.sees_in("Cache misses", "1 in 3,100 requests");
    browser.sees_in("Cache misses", "Nothing in the request explains it");
    browser.sees_in("Context of each request", "leaves out 100 earlier requests");
    browser.sees_in("Net saving", "Leaves out 2 requests");
}
