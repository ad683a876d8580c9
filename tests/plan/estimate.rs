//! `estimate` on a rollout: its service tiers, on a key and on a plan.

use serde_json::{Value, json};
use testkit::Home;

/// One request of 100k tokens, all written to the cache, on a model whose input costs $2 a million.
fn rollout(tier: Option<&str>) -> String {
    let usage = json!({ "input_tokens": 100_000, "output_tokens": 0 });
    let settings = json!({ "service_tier": tier });
    [
        ("session_meta", json!({ "id": "a" })),
        ("event_msg", json!({ "type": "thread_settings_applied", "thread_settings": settings })),
        ("token_usage_record", json!({ "model": "gpt-6.2-sol", "usage": usage })),
    ]
    .map(|(kind, payload)| {
        json!({ "timestamp": "2027-01-01T00:00:00Z", "type": kind, "payload": payload }).to_string()
    })
    .join("\n")
}

#[test]
fn a_tier_has_the_apis_factor_on_a_key_and_the_plans_on_a_plan() {
    let home = Home::new("http://127.0.0.1:1");
    // A key pays a quarter more for a write, and a plan does not.
    for (tier, expected) in [
        (None, [250.0, 200.0]),
        (Some("priority"), [500.0, 500.0]),
        (Some("ultrafast"), [750.0, 1_600.0]),
    ] {
        home.write("project/a.jsonl", rollout(tier));
        let mills = ["key", "plan"].map(|billing| {
            let report = home.run(&["estimate", "a.jsonl", "--json", "--billing", billing]).ok();
            let report: Value = serde_json::from_str(&report).unwrap();
            (report["without"]["dollars"].as_f64().unwrap() * 1e3).round()
        });
        assert_eq!(mills, expected, "{tier:?}");
    }
    let text = home.run(&["estimate", "a.jsonl", "--billing", "plan"]).ok();
    assert!(text.contains("On a ChatGPT plan"), "{text}");
}
