use pauseless_sim::{Chain, Kind};
use serde_json::{Value, json};

use crate::support::*;
use crate::thinking::MISMATCH;

pub fn summarizing(body: &Value) -> Value {
    with(body, json!({"compaction": {"type": "summarize"}}))
}

/// `body` with its first `covered` messages replaced.
fn swapped(body: &Value, covered: usize, summary: &Value) -> Value {
    edited(body, |body| drop(messages(body).splice(..covered, [summary.clone()])))
}

/// A history of five messages, and the summary of its first three, made after they were answered.
async fn summarized(api: &Api) -> (Value, Value) {
    let mut body = hello();
    api.converse(&mut body, "two").await;
    let request = summarizing(&body);
    api.converse(&mut body, "three").await;
    (body, api.ok(&request).await.message())
}

#[tokio::test]
async fn refuses_what_cannot_be_summarized() {
    let mut api =
        Api::new(&[COMPACT, "context-management-2025-06-27", "message-threads-2026-08-12"]);
    let instructed =
        |n| json!({"compaction": {"type": "summarize", "instructions": "é".repeat(n)}});
    let request = summarizing(&hello());
    api.ok(&with(&request, instructed(16_384))).await;
    for (fields, expected) in [
        (json!({"context_management": {"edits": []}}), "context_management"),
        (json!({"stop_sequences": ["x"]}), "stop_sequences"),
        (json!({"output_config": {"format": {"type": "json_schema"}}}), "output_config.format"),
        (json!({"output_config": {"task_budget": {"remaining": 1}}}), "task_budget.remaining"),
        (json!({"tool_choice": {"type": "any"}}), "tool_choice"),
        (json!({"max_tokens": 0}), "max_tokens is 0"),
        (json!({"thread": {"type": "create"}}), "thread"),
        (instructed(16_385), "at most 16384"),
        (json!({"model": "claude-haiku-4-5"}), "compaction: Extra inputs are not permitted"),
        (json!({"messages": [user("a"), assistant([call("a")])]}), "compaction_incomplete_turn"),
        (json!({"messages": []}), "compaction_nothing_to_summarize"),
    ] {
        api.refuses(&with(&request, fields), expected).await;
    }
    api.betas.clear();
    api.refuses(&request, "compaction: this parameter requires anthropic-beta: compact-2026-09-04")
        .await;
    api.sim.configure(|config| config.compaction = false);
    api.refuses(&request, "compaction: Extra inputs are not permitted").await;
}

#[tokio::test]
async fn replies_with_one_block_and_bills_its_iteration() {
    let api = Api::new(&[COMPACT]);
    let Answer { body, record, .. } = api.ok(&summarizing(&hello())).await;
    assert_eq!((record.kind, &body["stop_reason"]), (Kind::SignedSummary, &json!("compaction")));
    assert_eq!(body["content"].as_array().unwrap().len(), 1);
    assert!(!body["content"][0]["content"].as_str().unwrap().contains("hello"));
    assert_eq!([&body["usage"]["input_tokens"], &body["usage"]["output_tokens"]], [0, 0]);
    assert_eq!(body["usage"]["iterations"][0]["output_tokens"], record.usage.output);
    assert!((490..=510).contains(&record.usage.output));

    let short = api.ok(&with(&summarizing(&hello()), json!({"max_tokens": 100}))).await.body;
    assert_eq!((&short["content"], &short["stop_reason"]), (&json!([]), &json!("max_tokens")));
}

#[tokio::test]
async fn a_block_comes_back_first_alone_and_unaltered() {
    let mut api = Api::new(&[COMPACT, "context-management-2025-06-27"]);
    let summary = api.ok(&summarizing(&hello())).await.message();
    let block = &summary["content"][0];
    let replay = |block: Value| body([assistant([block]), user("next")]);
    api.ok(&replay(marked(block.clone(), "5m"))).await;
    api.ok(&body([user([block.clone(), text("next")])])).await;
    api.ok(&with(&replay(block.clone()), json!({"model": "claude-sonnet-4-6"}))).await;
    let threshold = json!({"context_management": {"edits": [{"type": "compact_20260112"}]}});
    for (body, expected) in [
        (body([user("a"), summary.clone(), user("b")]), "compaction_block_misplaced"),
        (body([summary.clone(), summary.clone(), user("b")]), "compaction_block_ambiguous"),
        (replay(with(block, json!({"signature": "c2ln"}))), "compaction_signature_invalid"),
        (replay(with(block, json!({"content": "other"}))), "compaction_content_mismatch"),
        (replay(with(block, json!({"encrypted_content": null}))), "compaction_content_mismatch"),
        (replay(with(block, json!({"tool_changes": []}))), "compaction_tool_changes_mismatch"),
        (with(&replay(block.clone()), threshold), "compact_20260112"),
        (body([summary.clone(), system("state")]), "must follow a 'user' message"),
        (summarizing(&body([summary.clone()])), "compaction_nothing_to_summarize"),
    ] {
        api.refuses(&body, expected).await;
    }
    api.betas.clear();
    api.refuses(&replay(block.clone()), "Input tag 'compaction'").await;
}

#[tokio::test]
async fn the_tail_keeps_its_thinking_only_if_it_follows_unchanged() {
    let api = Api::new(&[COMPACT]);
    let (full, summary) = summarized(&api).await;
    let mut view = swapped(&full, 3, &summary);
    assert_eq!(api.ok(&view).await.record.thinking_kept, 1);
    api.refuses(&swapped(&full, 1, &summary), MISMATCH).await;
    api.refuses(&edited(&view, |view| messages(view).insert(1, user("restated"))), MISMATCH).await;
    api.refuses(&with(&view, json!({"system": "Be long."})), MISMATCH).await;

    messages(&mut view).push(system("restated"));
    api.converse(&mut view, "four").await;
    assert_eq!(api.ok(&view).await.record.thinking_kept, 2);
    let unswapped = edited(&view, |view| {
        messages(view).splice(..1, full["messages"].as_array().unwrap()[..3].iter().cloned());
    });
    api.refuses(&unswapped, &format!("messages.6.content.0: {MISMATCH}")).await;
}

#[tokio::test]
async fn a_summary_by_a_model_that_does_not_bind_invalidates_the_tail() {
    let api = Api::new(&[COMPACT]);
    let mut full = hello();
    let summary = api.ok(&with(&summarizing(&full), json!({"model": "claude-opus-5"}))).await;
    api.converse(&mut full, "two").await;
    api.refuses(&swapped(&full, 1, &summary.message()), MISMATCH).await;
}

#[tokio::test]
async fn summaries_chain_and_show_a_gap_or_a_wrong_splice() {
    let api = Api::new(&[COMPACT]);
    let (mut full, first) = summarized(&api).await;
    api.converse(&mut full, "four").await;
    let view = swapped(&full, 3, &first);
    let second = api.ok(&summarizing(&edited(&view, |view| messages(view).truncate(3)))).await;
    let record = api.ok(&swapped(&view, 3, &second.message())).await.record;
    assert_eq!((record.thinking_kept, Some(record.chain)), (1, Chain::of_body(&full)));
    assert_eq!(record.chain.items, 7);

    let as_text = |summary: &Value| user(summary["content"][0]["content"].clone());
    let foreign = summarized(&api).await.1;
    assert_eq!(Chain::of_body(&swapped(&full, 3, &as_text(&first))), Chain::of_body(&full));
    assert_ne!(Chain::of_body(&swapped(&full, 5, &as_text(&first))), Chain::of_body(&full));
    assert_ne!(Chain::of_body(&swapped(&full, 3, &as_text(&foreign))), Chain::of_body(&full));
}

#[tokio::test]
async fn a_late_swap_can_be_switched_off() {
    let api = Api::new(&[COMPACT]);
    let (mut full, summary) = summarized(&api).await;
    let in_time = swapped(&full, 3, &summary);
    api.converse(&mut full, "four").await;
    api.ok(&swapped(&full, 3, &summary)).await;
    api.sim.configure(|config| config.unknowns.late_swap = false);
    api.ok(&in_time).await;
    api.refuses(&swapped(&full, 3, &summary), MISMATCH).await;
}

#[tokio::test]
async fn other_accounts_and_subscriptions_can_be_switched_off() {
    let mut api = Api::new(&[COMPACT]);
    let replay = body([api.ok(&summarizing(&hello())).await.message(), user("next")]);
    api.subscribe();
    api.ok(&replay).await;
    api.ok(&summarizing(&hello())).await;
    api.sim.configure(|config| config.unknowns.cross_account_block = false);
    api.refuses(&replay, "compaction_signature_invalid").await;
    api.sim.configure(|config| config.unknowns.oauth_compaction = false);
    api.refuses(&summarizing(&hello()), "authentication method").await;
}

#[tokio::test]
async fn loaded_tools_outlast_a_block_by_a_switch_and_added_ones_by_a_beta() {
    let mut api = Api::new(&[COMPACT, "mid-conversation-tool-changes-2026-07-01"]);
    let loaded_after = async |api: &Api, history: &Value| {
        let replay = body([api.ok(&summarizing(history)).await.message(), user("next")]);
        api.ok(&replay).await.record.loaded_tools.contains("WebFetch")
    };
    assert!(loaded_after(&api, &loading("WebFetch")).await);
    api.sim.configure(|config| config.unknowns.tools_stay_loaded = false);
    assert!(!loaded_after(&api, &loading("WebFetch")).await);

    let addition =
        json!({"type": "tool_addition", "tool": {"type": "tool_reference", "name": "WebFetch"}});
    let added = body([user("a"), system([addition])]);
    assert!(!loaded_after(&api, &added).await);
    api.betas.push("inline-tools-2026-09-15");
    assert!(loaded_after(&api, &added).await);
}

#[tokio::test]
async fn a_text_summary_is_recognised_by_its_instruction() {
    let api = Api::new(&[]);
    for (instruction, kind) in [
        ("<pauseless-summary-request>Sum up.", Kind::TextSummary),
        ("CRITICAL: Respond with TEXT ONLY.", Kind::ClientCompaction),
    ] {
        let answer = api.ok(&body([user([text("hello"), text(instruction)]), system("s")])).await;
        let said = answer.body["content"][1]["text"].as_str().unwrap();
        assert_eq!(answer.record.kind, kind);
        assert!(said.starts_with("<summary>") && said.ends_with("</summary>"));
        assert_eq!(Chain::of_body(&body([user(said)])), Chain::of_body(&hello()));
    }
}
