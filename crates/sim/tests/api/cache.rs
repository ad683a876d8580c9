use pauseless_sim::{Kind, Usage};
use serde_json::{Value, json};

use crate::compaction::summarizing;
use crate::support::*;

fn long(letter: &str) -> Value {
    text(&letter.repeat(4000))
}

/// 1,000 tokens of system prompt and 1,000 of messages, each with a breakpoint.
fn cached(ttl: &str) -> Value {
    let fields = json!({"system": [marked(long("s"), ttl)], "tools": []});
    with(&body([user([marked(long("u"), ttl)])]), fields)
}

async fn read(api: &Api, body: &Value) -> u64 {
    api.ok(body).await.record.usage.cache_read
}

#[tokio::test]
async fn refuses_misplaced_markers() {
    let api = Api::new(&[]);
    let marks =
        |ttls: &[&str]| body([user(Value::from_iter(ttls.iter().map(|t| marked(text("a"), t))))]);
    api.ok(&marks(&["1h", "1h", "5m", "5m"])).await;
    let automatic = json!({"cache_control": {"type": "ephemeral"}});
    let thinking = marked(json!({"type": "thinking", "thinking": "", "signature": ""}), "5m");
    for (body, expected) in [
        (marks(&["5m"; 5]), "A maximum of 4 blocks"),
        (with(&marks(&["5m"; 4]), automatic), "A maximum of 4 blocks"),
        (marks(&["5m", "1h"]), "must not come after"),
        (marks(&["2h"]), "cache_control"),
        (body([user("a"), assistant([thinking]), user("b")]), "cache_control: Extra inputs"),
        (edited(&hello(), |b| b["tools"][1] = marked(b["tools"][1].take(), "5m")), "defer_loading"),
    ] {
        api.refuses(&body, expected).await;
    }
}

#[tokio::test]
async fn writes_at_breakpoints_and_bills_by_lifetime() {
    let api = Api::new(&[]);
    let body = edited(&cached("1h"), |b| {
        b["messages"] = json!([user([marked(long("u"), "5m"), long("v")])])
    });
    let record = api.ok(&body).await.record;
    let output = record.usage.output;
    let written =
        Usage { input: 1000, cache_read: 0, cache_write_5m: 1000, cache_write_1h: 1000, output };
    assert_eq!(record.usage, written);
    let expected = (4000.0 + 5000.0 + 8000.0 + 20.0 * output as f64) / 1e6;
    assert!((api.sim.dollars() - expected).abs() < 1e-9);

    let record = api.ok(&body).await.record;
    assert_eq!(record.usage, Usage { input: 1000, cache_read: 2000, output, ..Usage::default() });
    assert!((record.dollars - (4400.0 + 20.0 * output as f64) / 1e6).abs() < 1e-9);

    let below_minimum = with(&body, json!({"model": "claude-opus-4-6"}));
    assert_eq!(api.ok(&below_minimum).await.record.usage.input, 3000);
}

#[tokio::test]
async fn an_entry_lasts_from_its_last_use() {
    for (ttl, configured, minutes) in
        [("5m", None, 5), ("1h", None, 60), ("1h", Some(2 * MINUTE), 2)]
    {
        let api = Api::new(&[]);
        api.sim.configure(|config| config.cache_lifetime = configured);
        api.ok(&cached(ttl)).await;
        for (wait, expected) in [(minutes - 1, 2000), (minutes - 1, 2000), (minutes, 0)] {
            api.sim.clock().advance(wait * MINUTE);
            assert_eq!(read(&api, &cached(ttl)).await, expected, "{ttl} after {wait} min");
        }
    }
}

#[tokio::test]
async fn an_entry_is_seen_from_the_response_but_ages_from_the_request() {
    for (wait, expected) in [(0, 0), (2, 2000), (5, 0)] {
        let api = Api::new(&[]);
        let body = cached("5m");
        api.sim.configure(|config| config.reply_latency = 2 * MINUTE);
        tokio::join!(api.ok(&body), async {
            api.sim.wait_for(1, |_| true).await;
            api.sim.configure(|config| config.reply_latency = Default::default());
            api.sim.clock().advance(wait * MINUTE);
            assert_eq!(read(&api, &body).await, expected, "after {wait} min");
            api.sim.clock().advance(2 * MINUTE);
        });
    }
}

#[tokio::test]
async fn looks_back_twenty_positions_with_runs_as_one() {
    let api = Api::new(&[]);
    api.ok(&cached("5m")).await;
    let extended = |more: Vec<Value>| {
        let all = [vec![user([long("u")])], more, vec![user([marked(text("end"), "5m")])]];
        with(&cached("5m"), json!({"messages": all.concat()}))
    };
    assert_eq!(read(&api, &extended(vec![user("a"); 18])).await, 2000);
    assert_eq!(read(&api, &extended(vec![user("b"); 19])).await, 1000);
    let run = |block: fn(&str) -> Value| Value::from_iter((0..30).map(|i| block(&format!("c{i}"))));
    assert_eq!(read(&api, &extended(vec![assistant(run(call)), user(run(result))])).await, 2000);
}

#[tokio::test]
async fn each_change_invalidates_its_own_part() {
    let mut api = Api::new(&["per-turn-control-2026-07-01"]);
    let base = cached("5m");
    api.ok(&base).await;
    let followed_by = |message| json!({"messages": [base["messages"][0], message]});
    let attribution = text("x-anthropic-billing-header: cch=2;");
    let effort = json!({"output_config": {"effort": "low"}});
    for (fields, expected) in [
        (json!({"tools": [tool("New")]}), 0),
        (json!({"model": "claude-sonnet-5-6"}), 0),
        (json!({"speed": "fast"}), 0),
        (json!({"system": [base["system"][0], attribution]}), 1000),
        (json!({"tool_choice": {"type": "none"}}), 1000),
        (json!({"thinking": {"type": "disabled"}}), 1000),
        (effort.clone(), 1000),
        (followed_by(user([image()])), 1000),
        (followed_by(with(&system(json!([])), effort)), 2000),
        (json!({"system": [attribution, base["system"][0]], "max_tokens": 500}), 2000),
    ] {
        assert_eq!(read(&api, &with(&base, fields.clone())).await, expected, "{fields}");
    }
    api.credential.1 = "other";
    assert_eq!(read(&api, &base).await, 0);
}

#[tokio::test]
async fn a_summary_reads_the_cache_by_a_switch() {
    let api = Api::new(&[COMPACT]);
    api.ok(&cached("5m")).await;
    assert_eq!(read(&api, &summarizing(&cached("5m"))).await, 2000);
    api.sim.configure(|config| config.unknowns.compaction_reads_cache = false);
    assert_eq!(read(&api, &summarizing(&cached("5m"))).await, 0);
}

#[tokio::test]
async fn zero_max_tokens_keeps_it_warm() {
    let api = Api::new(&[]);
    let warm = with(&cached("5m"), json!({"max_tokens": 0}));
    api.ok(&cached("5m")).await;
    api.sim.clock().advance(4 * MINUTE);
    let Answer { body, record, .. } = api.ok(&warm).await;
    assert_eq!((&body["content"], &body["stop_reason"]), (&json!([]), &json!("max_tokens")));
    assert_eq!(
        (record.kind, record.usage),
        (Kind::KeepWarm, Usage { cache_read: 2000, ..Usage::default() })
    );
    api.sim.clock().advance(4 * MINUTE);
    assert_eq!(read(&api, &cached("5m")).await, 2000);
    api.sim.clock().advance(6 * MINUTE);
    assert_eq!(api.ok(&warm).await.record.usage.cache_write(), 2000);

    for fields in [
        json!({"stream": true}),
        json!({"thinking": {"type": "enabled", "budget_tokens": 1024}}),
        json!({"output_config": {"format": {"type": "json_schema"}}}),
        json!({"tool_choice": {"type": "tool", "name": "Bash"}}),
    ] {
        api.refuses(&with(&warm, fields), "max_tokens is 0").await;
    }
}
