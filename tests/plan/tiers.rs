//! OpenAI's service tiers, through the gateway: what a key is charged, and what a plan counts.

use axum::Router;
use serde_json::{Value, json};
use sim::{CodexAgent, CodexConfig};
use testkit::{Home, net};

/// The stats after one request for the tier `asked`, whose reply names the tier `served`. Its
/// prompt of 100k tokens costs $0.20 at the standard prices.
async fn stats(config: CodexConfig, asked: Option<&str>, served: &'static str) -> Value {
    let reply = move |_: axum::body::Bytes| async move {
        let usage = json!({ "input_tokens": 100_000, "output_tokens": 0 });
        let response = json!({ "output": [], "usage": usage, "service_tier": served });
        let event = json!({ "type": "response.completed", "response": response });
        let headers =
            [("content-type", "text/event-stream"), ("x-codex-primary-used-percent", "10")];
        (headers, format!("data: {event}\n\n"))
    };
    let upstream = net::serve(Router::new().fallback(reply)).await;
    let home = Home::new(&format!("http://{upstream}"));
    home.serve();
    let mut agent = CodexAgent::new("", CodexConfig { model: "gpt-6.2-sol".into(), ..config });
    agent.prompt("hello");
    let mut body: Value = serde_json::from_str(&agent.next_body()).unwrap();
    body["service_tier"] = json!(asked);
    let mut request = net::http().post(format!("{}/v1/responses", home.url()));
    for (name, value) in agent.next_headers() {
        if name != "content-encoding" {
            request = request.header(name, value);
        }
    }
    let response = request.body(body.to_string()).send().await.unwrap();
    response.error_for_status().unwrap().bytes().await.unwrap();
    home.run(&["stop"]).ok();
    let mut stats = Value::Null;
    testkit::eventually("the ledger's row", || {
        stats = serde_json::from_str(&home.run(&["stats", "--json"]).ok()).unwrap();
        stats["total"]["dollars"].as_f64() > Some(0.0)
    });
    stats
}

fn cents(dollars: &Value) -> f64 {
    (dollars.as_f64().unwrap() * 100.0).round()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_pays_for_the_tier_that_the_reply_names() {
    for (asked, served, expected) in [
        (Some("priority"), "default", 20.0),
        (None, "priority", 40.0),
        (Some("fast"), "auto", 40.0),
        (Some("ultrafast"), "ultrafast", 60.0),
        (Some("flex"), "flex", 10.0),
    ] {
        let stats = stats(CodexConfig::default(), asked, served).await;
        assert_eq!(cents(&stats["total"]["dollars"]), expected, "{asked:?}, {served}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plan_counts_the_tier_that_was_asked_for_at_its_own_factor() {
    for (asked, expected) in
        [(None, [20.0, 20.0]), (Some("priority"), [40.0, 50.0]), (Some("ultrafast"), [60.0, 160.0])]
    {
        let stats = stats(CodexConfig::chatgpt(), asked, "default").await;
        let on_plan = &stats["plans"][0]["total"]["weighted"]["used"];
        assert_eq!([cents(&stats["total"]["dollars"]), cents(on_plan)], expected, "{asked:?}");
    }
}
