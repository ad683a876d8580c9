//! The overview's card of where the money or the limit went.

use std::time::Duration;

use testkit::{Browser, Home};

use crate::usage::plan::{an_hours_work, on_plan};

const CARD: &str = "Where it went";

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_plans_period_has_its_chart_its_pace_and_a_way_to_the_dearest_session() {
    let (world, meter, _) = on_plan(4.0);
    let mut agent = an_hours_work(&world).await;
    world.sim.clock().advance(Duration::from_mins(25));
    meter.charge(world.sim.clock().now(), 0.6);
    agent.switch_model("claude-sonnet-5-6");
    world.run(&mut agent, "hello").await;
    world.run(&mut agent.subagent(), "work").await;

    let mut browser = Browser::signed_in(&world.home);
    for text in
        ["of the five-hour limit", "before its reset", "Not seen here", "The model changed at"]
    {
        browser.sees_in(CARD, text);
    }
    browser.step(serde_json::json!(["focus", "[aria-label^='Use by cause']"]));
    browser.key("Home");
    browser.is_sound_in_every_look();
    browser.press("Week");
    browser.sees_in(CARD, "of the weekly limit since");
    browser.is_sound_in_every_look();
    browser.follow("parser");
    browser.sees("Context of each request");
}

#[test]
#[ignore = "needs Chromium"]
fn a_new_user_gets_the_card_from_transcripts_on_request() {
    let home = Home::new("http://127.0.0.1:9");
    let reply = serde_json::json!({
        "type": "assistant", "timestamp": jiff::Timestamp::now(), "sessionId": "first",
        "message": { "model": "claude-opus-5-6", "usage": { "input_tokens": 100_000 } },
    });
    home.write(".claude/projects/shop/first.jsonl", reply.to_string());
    home.serve();
    let mut browser = Browser::signed_in(&home);
    browser.sees_in(CARD, "Choose a period");
    browser.press("Week");
    browser.sees_in(CARD, "$0.40");
    browser.sees_in(CARD, "From the agents' transcripts");
    browser.is_sound_in_every_look();
}
