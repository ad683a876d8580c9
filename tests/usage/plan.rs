//! The report on a plan, against the simulator's meter.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use sim::{Agent, AgentConfig, Config, Meter, Tariff};
use testkit::World;

use crate::usage::{assert_near, list, number, report, session, world};

/// A five-hour limit of so many dollars of input.
pub fn on_plan(five_hour: f64) -> (World, Meter, Tariff) {
    let tariff = Tariff { five_hour, weekly: five_hour * 8.0, ..Tariff::default() };
    let meter = Meter::new(tariff);
    let config = Config { meter: Some(meter.clone()), keep_bodies: false, ..Config::default() };
    (world(config, &[]), meter, tariff)
}

/// Four turns of `work`, a quarter of an hour apart.
pub async fn an_hours_work(world: &World) -> Agent {
    let mut agent = session(world, AgentConfig::subscriber(), "parser", 0).await;
    for _ in 0..4 {
        world.sim.clock().advance(Duration::from_mins(15));
        world.run(&mut agent, "work").await;
    }
    agent
}

fn share_charged(world: &World, tariff: Tariff) -> f64 {
    let records = world.sim.records();
    records.iter().map(|it| tariff.dollars(&it.model, it.usage)).sum::<f64>() / tariff.five_hour
}

fn time(value: &Value) -> f64 {
    value.as_str().unwrap().parse::<Timestamp>().unwrap().as_second() as f64
}

#[tokio::test]
async fn shares_agree_with_the_meter_and_the_pace_says_when_the_limit_is_reached() {
    let (world, _, tariff) = on_plan(2.5);
    an_hours_work(&world).await;
    let (report, used) = (report(&world.home, &[]), share_charged(&world, tariff));
    assert_eq!([&report["period"]["kind"], &report["limit"]], ["five-hours", "five-hour"]);
    assert_near(number(&report["total"]["share"]), used, 0.05);
    assert_eq!(report["unseen"], Value::Null);

    let (pace, start) = (&report["pace"][0], time(&report["period"]["since"]));
    assert_eq!(
        [&pace["outlook"], &pace["resets"]],
        [&"runs-out".into(), &report["period"]["until"]]
    );
    assert_near(time(&pace["reached_at"]) - start, 45.0 * 60.0 / used, 0.15);
    let text = world.home.run(&["usage"]).ok();
    assert!(
        text.contains("% of the five-hour limit") && text.contains("before its reset"),
        "{text}"
    );
}

#[tokio::test]
async fn a_limit_that_lasts_is_said_to_and_a_new_period_starts_empty() {
    let (world, ..) = on_plan(12.0);
    let mut agent = an_hours_work(&world).await;
    let before = report(&world.home, &[]);
    assert_eq!(before["pace"][0]["outlook"], "lasts");
    assert!(number(&before["pace"][0]["used_at_reset"]) > number(&before["pace"][0]["used"]));

    world.sim.clock().advance(Duration::from_hours(5));
    world.run(&mut agent, "hello").await;
    let after = report(&world.home, &[]);
    assert_eq!(after["total"]["requests"], 1);
    assert_eq!(
        [&after["by_cause"][0]["cause"], &after["pace"][0]["outlook"]],
        ["miss-expired", "unknown"]
    );
}

#[tokio::test]
async fn the_request_that_opens_a_period_belongs_to_it() {
    let (world, ..) = on_plan(4.0);
    // The provider serves the request three seconds after the gateway has seen it start.
    world.skew.store(-3, std::sync::atomic::Ordering::Relaxed);
    session(&world, AgentConfig::subscriber(), "parser", 1).await;
    assert_near(number(&report(&world.home, &[])["total"]["dollars"]), world.sim.dollars(), 1e-6);
}

#[tokio::test]
async fn use_on_another_device_is_named_and_is_not_among_the_causes() {
    let (world, meter, tariff) = on_plan(4.0);
    let mut agent = an_hours_work(&world).await;
    world.sim.clock().advance(Duration::from_mins(25));
    meter.charge(world.sim.clock().now(), tariff.five_hour * 0.3);
    world.run(&mut agent, "work").await;

    let whole = report(&world.home, &[]);
    assert_near(number(&whole["unseen"]["share"]), 0.3, 0.1);
    assert_near(number(&whole["total"]["share"]), share_charged(&world, tariff), 0.05);
    let text = world.home.run(&["usage"]).ok();
    assert!(text.contains("Not seen here"), "{text}");
    assert_eq!(report(&world.home, &["--session", "parser"])["unseen"], Value::Null);
}

#[tokio::test]
async fn what_a_key_pays_beside_the_plan_has_dollars_and_no_share() {
    let (world, ..) = on_plan(4.0);
    let mut agent = an_hours_work(&world).await;
    let on_plan = world.sim.dollars();
    session(&world, AgentConfig::default(), "keyed", 1).await;
    let on_key = world.sim.dollars() - on_plan;
    world.run(&mut agent, "hello").await;

    let report = report(&world.home, &[]);
    assert_near(number(&report["total"]["dollars_paid_otherwise"]), on_key, 1e-6);
    let stats: Value = serde_json::from_str(&world.home.run(&["stats", "--json"]).ok()).unwrap();
    let used = number(&stats["plans"][0]["total"]["five_hour"]["used"]);
    assert_near(number(&report["total"]["share"]), used, 1e-6);
    let keyed = list(&report["sessions"]).iter().find(|it| it["label"]["name"] == "keyed").unwrap();
    assert_eq!(keyed["share"], 0.0);
}
