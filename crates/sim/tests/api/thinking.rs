use pauseless_sim::{Part, Reply};
use serde_json::{Value, json};

use crate::support::*;

pub const MISMATCH: &str =
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";

/// Three replies with thinking, at messages 1, 3 and 5.
async fn three_turns(api: &Api, model: &str) -> Value {
    let mut body = with(&hello(), json!({"model": model}));
    for prompt in ["two", "three", "four"] {
        api.converse(&mut body, prompt).await;
    }
    body
}

fn stripped(body: &Value, replies: &[usize]) -> Value {
    edited(body, |body| {
        for &reply in replies {
            body["messages"][reply]["content"].as_array_mut().unwrap().remove(0);
        }
    })
}

fn on_mismatch(body: &Value, behavior: &str) -> Value {
    edited(body, |b| b["thinking"]["block_binding"] = json!({"prefix_mismatch_behavior": behavior}))
}

#[tokio::test]
async fn is_bound_to_the_system_prompt_the_tools_and_earlier_messages() {
    let api = Api::new(&[]);
    let body = three_turns(&api, "claude-opus-5-6").await;
    for changed in [
        with(&body, json!({"system": "Be long."})),
        edited(&body, |body| body["tools"][0]["description"] = "new".into()),
        edited(&body, |body| body["messages"][2] = user("other")),
        edited(&body, |body| messages(body).insert(1, system("late"))),
        edited(&body, |body| drop(messages(body).drain(..2))),
    ] {
        api.refuses(&changed, MISMATCH).await;
    }
    for same in [
        with(
            &body,
            json!({"system": [text("x-anthropic-billing-header: cch=1;"), text("Be brief.")]}),
        ),
        with(&body, json!({"max_tokens": 4000, "tools": [tool("Bash")]})),
        edited(&body, |body| body["messages"][2] = user([marked(text("two"), "5m")])),
        edited(&body, |body| body["messages"][2] = user([json!({"text": "two", "type": "text"})])),
    ] {
        assert_eq!(api.ok(&same).await.record.thinking_kept, 3);
    }
}

#[tokio::test]
async fn is_bound_to_a_deferred_tool_once_it_is_referenced() {
    let api = Api::new(&[]);
    let mut body = loading("WebFetch");
    api.converse(&mut body, "more").await;
    body["tools"][1]["description"] = "new".into();
    api.refuses(&body, MISMATCH).await;
}

#[tokio::test]
async fn may_lose_its_ends_but_not_its_middle_and_cannot_come_back() {
    let api = Api::new(&[]);
    let body = three_turns(&api, "claude-opus-5-6").await;
    for replies in [&[1][..], &[5], &[1, 3], &[1, 3, 5]] {
        api.ok(&stripped(&body, replies)).await;
    }
    api.refuses(&stripped(&body, &[3]), MISMATCH).await;

    let mut restored = stripped(&body, &[1, 3, 5]);
    api.converse(&mut restored, "five").await;
    api.ok(&restored).await;
    restored["messages"][5] = body["messages"][5].clone();
    api.refuses(&restored, MISMATCH).await;
}

#[tokio::test]
async fn adjacent_blocks_go_together() {
    let api = Api::new(&[]);
    let thought = |text: &str| Part::Thinking(text.into());
    api.sim.set_model(move |_| {
        Some(Reply::new(vec![thought("a"), thought("b"), Part::Text("c".into())]))
    });
    let mut body = hello();
    api.converse(&mut body, "more").await;
    api.ok(&body).await;
    api.refuses(&stripped(&body, &[1]), MISMATCH).await;
    api.ok(&stripped(&body, &[1, 1])).await;
}

#[tokio::test]
async fn a_forgery_is_refused_whatever_the_setting() {
    let api = Api::new(&[BINDING]);
    let body = on_mismatch(&three_turns(&api, "claude-opus-5-6").await, "drop_block");
    for (field, value) in [("signature", ""), ("signature", "c2ln"), ("thinking", "reworded")] {
        let forged = edited(&body, |body| body["messages"][1]["content"][0][field] = value.into());
        let message = api.post(&forged).await.body["error"]["message"].take();
        assert_eq!(message, "messages.1.content.0: Invalid `signature` in `thinking` block");
    }
    let off = edited(&body, |body| body["thinking"]["type"] = "disabled".into());
    api.refuses(&off, "block_binding: Extra inputs are not permitted").await;
}

#[tokio::test]
async fn a_mismatch_depends_on_the_setting_the_model_and_the_account() {
    let api = Api::new(&[BINDING]);
    let mismatched = async |model| {
        edited(&three_turns(&api, model).await, |body| body["messages"][4] = user("other"))
    };
    let report = |kind| json!([{"type": kind, "path": "messages.5.content.0", "reason": "prefix_binding_mismatch"}]);
    let (newest, recent) =
        (mismatched("claude-opus-5-6").await, mismatched("claude-opus-5-5").await);

    let mut dropping = on_mismatch(&newest, "drop_block");
    assert_eq!(api.ok(&dropping).await.body["input_transformations"], report("thinking_dropped"));
    api.converse(&mut dropping, "five").await;
    let record = api.ok(&dropping).await.record;
    assert_eq!((record.thinking_kept, record.thinking_dropped), (3, 1));

    api.refuses(&recent, MISMATCH).await;
    api.sim.configure(|config| config.new_account = false);
    assert_eq!(
        api.ok(&recent).await.body["input_transformations"],
        report("thinking_mismatch_allowed")
    );
    api.refuses(&on_mismatch(&recent, "error"), MISMATCH).await;
    api.refuses(&newest, MISMATCH).await;
    assert_eq!(
        api.ok(&mismatched("claude-opus-5").await).await.body["input_transformations"],
        json!([])
    );
}

#[tokio::test]
async fn another_models_or_accounts_thinking_is_dropped() {
    let mut api = Api::new(&[]);
    let body = three_turns(&api, "claude-sonnet-5-5").await;
    let switched = with(&body, json!({"model": "claude-opus-5-6"}));
    assert_eq!(api.ok(&switched).await.record.thinking_dropped, 3);
    api.credential.1 = "key#refreshed";
    assert_eq!(api.ok(&body).await.record.thinking_dropped, 0);
    api.credential.1 = "other";
    assert_eq!(api.ok(&body).await.record.thinking_dropped, 3);
}

#[tokio::test]
async fn stripping_inside_a_tool_loop_stops_only_budgeted_thinking() {
    let api = Api::new(&[]);
    let adaptive = body([user("go"), assistant([call("a")]), user([result("a")])]);
    assert_eq!(api.ok(&adaptive).await.body["content"][0]["type"], "thinking");
    let budgeted = with(&adaptive, json!({"thinking": {"type": "enabled", "budget_tokens": 1024}}));
    assert_eq!(api.ok(&budgeted).await.body["content"][0]["type"], "text");
}
