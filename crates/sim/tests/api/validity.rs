use pauseless_sim::{Kind, Script};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn needs_a_credential_a_version_and_the_oauth_beta() {
    let mut api = Api::new(&[]);
    let bare = || api.http.post(format!("{}/v1/messages", api.sim.url())).json(&hello());
    let answer = api.send(bare()).await;
    let error = json!({"type": "authentication_error", "message": "x-api-key header is required"});
    assert_eq!(
        answer.body,
        json!({"type": "error", "error": error, "request_id": answer.record.id})
    );
    let keyed = || bare().header("x-api-key", "key");
    api.send(keyed()).await.is_error(400, "anthropic-version");
    api.send(keyed().header("anthropic-version", "1999")).await.is_error(400, "anthropic-version");
    let sampling = with(&hello(), json!({"temperature": 1}));
    api.ok(&sampling).await;
    let newer = keyed().header("anthropic-version", "2026-10-21").json(&sampling);
    api.send(newer).await.is_error(400, "temperature");

    api.credential = ("authorization", "Bearer token");
    api.post(&hello()).await.is_error(401, "OAuth");
    api.subscribe();
    api.ok(&hello()).await;
}

#[tokio::test]
async fn gated_fields_need_their_beta() {
    let after_hello = |message: Value| json!({"messages": [user("hello"), message]});
    let addition =
        |tool: Value| after_hello(system([json!({"type": "tool_addition", "tool": tool})]));
    let scoped = json!({"cache_control": {"type": "ephemeral", "scope": "global"}});
    let binding = json!({"prefix_mismatch_behavior": "error"});
    let mut api = Api::new(&[]);
    for (beta, fields) in [
        ("context-management-2025-06-27", json!({"context_management": {"edits": []}})),
        ("dangerous-tool-use-2026-09-03", json!({"safeguards": []})),
        ("message-threads-2026-08-12", json!({"thread": {"type": "create"}})),
        ("cache-diagnosis-2026-04-07", json!({"diagnostics": {}})),
        (BINDING, json!({"thinking": {"type": "adaptive", "block_binding": binding}})),
        ("prompt-caching-scope-2026-01-05", json!({"system": [with(&text("a"), scoped)]})),
        (
            "thinking-display-updates-2026-08-18",
            json!({"thinking": {"type": "adaptive", "display": "updates"}}),
        ),
        (
            "per-turn-control-2026-07-01",
            after_hello(with(&system("a"), json!({"output_config": {"effort": "low"}}))),
        ),
        (
            "mid-conversation-system-clear-at-2026-08-21",
            after_hello(with(&system("a"), json!({"clear_at": "next_user_message"}))),
        ),
        (
            "mid-conversation-tool-changes-2026-07-01",
            addition(json!({"type": "tool_reference", "name": "WebFetch"})),
        ),
        (
            "inline-tools-2026-09-15",
            addition(json!({"type": "tool_definition", "definition": tool("New")})),
        ),
    ] {
        let body = with(&hello(), fields);
        api.betas.clear();
        api.refuses(&body, "Extra inputs are not permitted").await;
        api.betas.push(beta);
        api.ok(&body).await;
    }
}

#[tokio::test]
async fn refuses_malformed_bodies() {
    let api = Api::new(&[]);
    let extra = |value: Value| with(&value, json!({"x": 1}));
    for (body, expected) in [
        (extra(hello()), "x: Extra inputs"),
        (body([extra(user("a"))]), "messages.0.x: Extra inputs"),
        (body([user([extra(text("a"))])]), "messages.0.content.0.text.x: Extra inputs"),
        (with(&hello(), json!({"tools": [extra(tool("A"))]})), "tools.0.x: Extra inputs"),
        (with(&hello(), json!({"output_config": {"x": 1}})), "x: Extra inputs"),
        (with(&hello(), json!({"max_tokens": null})), "max_tokens: Field required"),
        (with(&hello(), json!({"max_tokens": 128_001})), "max_tokens: at most"),
        (body(json!([])), "at least one message"),
        (body([user(json!([]))]), "non-empty content"),
        (body([user("")]), "text content blocks must be non-empty"),
        (body([user(" \n")]), "must contain non-whitespace text"),
        (body([user([json!({"type": "novel"})])]), "does not match any of the expected tags"),
        (body([user([call("a")])]), "not allowed"),
        (body([user(vec![image(); 601])]), "too many images"),
        (body([user("a"), assistant("b")]), "does not support assistant message prefill"),
    ] {
        api.refuses(&body, expected).await;
    }
    api.ok(&body([user(vec![image(); 600])])).await;
    api.post(&with(&hello(), json!({"model": "claude-none"}))).await.is_error(404, "claude-none");
    let lone_surrogate = hello().to_string().replace("hello", r"\ud800");
    api.send(api.request("/v1/messages").body(lone_surrogate))
        .await
        .is_error(400, "not valid JSON");
}

#[tokio::test]
async fn the_prompt_must_fit_the_window_but_max_tokens_need_not() {
    let api = Api::new(&[]);
    let counted = api.send(api.request("/v1/messages/count_tokens").json(&hello())).await;
    let size = counted.body["input_tokens"].as_u64().unwrap();
    api.sim.configure(|config| config.window = Some(size));
    assert_eq!(api.ok(&hello()).await.record.usage.prompt(), size);
    api.sim.configure(|config| config.window = Some(size - 1));
    let expected = format!("prompt is too long: {size} tokens > {} maximum", size - 1);
    api.refuses(&hello(), &expected).await;
}

#[tokio::test]
async fn tool_calls_pair_with_results_after_merging() {
    let api = Api::new(&[]);
    let two_calls = |rest: &[Value]| {
        body([&[user("go"), assistant([call("a")]), assistant([call("b")])], rest].concat())
    };
    api.ok(&two_calls(&[user([result("b")]), user([result("a"), text("and")])])).await;
    let unanswered = "`tool_use` ids were found without `tool_result` blocks immediately after";
    let both = || user([result("a"), result("b")]);
    for (body, expected) in [
        (two_calls(&[user([result("a")])]), unanswered),
        (two_calls(&[user("first"), both()]), unanswered),
        (two_calls(&[]), unanswered),
        (two_calls(&[both(), user([result("a")])]), "each tool_use must have a single result"),
        (two_calls(&[both(), user([result("c")])]), "unexpected `tool_use_id`"),
        (two_calls(&[both(), assistant([call("a")]), user([result("a")])]), "must be unique"),
        (body([user([result("a")])]), "unexpected `tool_use_id`"),
        (
            body([user("go"), assistant([call("a.b")]), user([result("a.b")])]),
            "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'",
        ),
    ] {
        api.refuses(&body, expected).await;
    }
}

#[tokio::test]
async fn system_messages_stand_between_a_user_and_an_assistant() {
    let api = Api::new(&["per-turn-control-2026-07-01"]);
    let (u, a, s) = (|| user("u"), || assistant("a"), || system("s"));
    let effort = || with(&system(json!([])), json!({"output_config": {"effort": "high"}}));
    api.ok(&body([u(), s(), s(), a(), u(), s()])).await;
    let anywhere = api.ok(&body([effort(), u(), effort(), u(), a(), effort(), u()])).await;
    assert_eq!(anywhere.record.effort.as_deref(), Some("high"));
    api.refuses(&body([s(), u()]), "must follow a 'user' message").await;
    api.refuses(&body([u(), a(), s()]), "must follow a 'user' message").await;
    let expected = "messages.1: role 'system' must precede an 'assistant' message or end the array";
    api.refuses(&body([u(), s(), u()]), expected).await;
    for model in ["claude-sonnet-5", "claude-sonnet-4-6", "claude-opus-4-7"] {
        api.refuses(&with(&body([u(), s()]), json!({"model": model})), "not supported").await;
    }
}

#[tokio::test]
async fn deferred_tools_are_loaded_by_reference() {
    let api = Api::new(&[]);
    api.refuses(&loading("Gone"), "Tool reference 'Gone' not found in available tools").await;
    let all_deferred = edited(&hello(), |body| body["tools"][0]["defer_loading"] = true.into());
    api.refuses(&all_deferred, "At least one tool").await;

    api.sim.on("fetch", Script::new().call("WebFetch", json!({})));
    assert_eq!(api.ok(&body([user("fetch")])).await.record.unloaded_calls, ["WebFetch"]);
    let loaded = api.ok(&edited(&loading("WebFetch"), |b| messages(b).push(user("fetch")))).await;
    assert_eq!(loaded.body["content"][1]["name"], "WebFetch");
    assert!(loaded.record.unloaded_calls.is_empty());
    assert!(loaded.record.loaded_tools.contains("WebFetch"));
}

#[tokio::test]
async fn auto_mode_can_have_its_own_call_reviewed() {
    let api = Api::new(&["dangerous-tool-use-2026-09-03"]);
    let open = with(&body([user("go"), assistant([call("a")])]), json!({"max_tokens": 0}));
    api.refuses(&open, "without `tool_result`").await;
    let review = api.ok(&with(&open, json!({"safeguards": []}))).await;
    assert_eq!(review.record.kind, Kind::Side);
    assert_eq!(
        review.body["safeguard_results"][0]["status"]["tool_uses"]["a"]["outcome"],
        "not_flagged"
    );
}
