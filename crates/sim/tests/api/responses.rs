//! The Responses side.

use pauseless_sim::{Aim, Chain, CodexAgent, CodexConfig, Fault, Kind, Outcome, Script, TooLong};
use serde_json::{Value, json};

use crate::support::{Answer, Api, MINUTE, edited, with};

const LABELS: &str = "internal_chat_message_metadata_passthrough";

/// A thread in the middle of a tool loop, and the body that it would send next.
pub async fn thread(config: CodexConfig) -> (Api, CodexAgent, Value) {
    let api = Api::new(&[]);
    api.sim.on("work", Script::new().bash_loop(30, 4_000).answer("done"));
    let mut agent = CodexAgent::new(api.sim.openai_url(), config);
    agent.prompt("work");
    for _ in 0..2 {
        agent.step().await;
    }
    let body = serde_json::from_str(&agent.next_body()).unwrap();
    (api, agent, body)
}

/// With the agent's headers, and `more`. The answer's body is that of a stream's last event.
pub async fn post(api: &Api, agent: &CodexAgent, body: &Value, more: &[(&str, &str)]) -> Answer {
    let headers = agent.next_headers();
    let headers = headers.iter().map(|(name, value)| (*name, &**value)).chain(more.iter().copied());
    let request = api.http.post(format!("{}/responses", agent.base_url)).body(body.to_string());
    let response = headers.fold(request, |it, (k, v)| it.header(k, v)).send().await.unwrap();
    api.read(response).await
}

pub fn input(body: &mut Value) -> &mut Vec<Value> {
    body["input"].as_array_mut().unwrap()
}

fn first<'a>(body: &'a mut Value, kind: &str) -> &'a mut Value {
    input(body).iter_mut().find(|item| item["type"] == kind).unwrap()
}

pub fn user(text: &str) -> Value {
    json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]})
}

#[tokio::test]
async fn malformed_requests_are_refused() {
    let (api, agent, body) = thread(CodexConfig::default()).await;
    type Change = fn(&mut Value);
    let cases: [(Change, &str); 16] = [
        (|it| it["temperature"] = 1.into(), "temperature: Extra inputs"),
        (|it| it["reasoning"]["depth"] = 1.into(), "depth: Extra inputs"),
        (|it| it["previous_response_id"] = "resp_1".into(), "Previous response not found"),
        (|it| first(it, "message")["name"] = "x".into(), "name: Extra inputs"),
        (|it| first(it, "message")["type"] = "note".into(), "Invalid value: 'note'"),
        (|it| first(it, "message")["id"] = "ours_1".into(), "begins with 'msg'"),
        (|it| first(it, "message")["content"][0]["type"] = "output_text".into(), "'output_text'"),
        (|it| it["input"][2]["id"] = it["input"][1]["id"].clone(), "Duplicate item"),
        (|it| _ = it["input"][2]["content"].as_array_mut().unwrap().pop(), "expected 2 entries"),
        (|it| it["input"][1][LABELS]["content_item_kinds"][0] = "user.text".into(), "not match"),
        (|it| _ = input(it).pop(), "No tool output found"),
        (|it| first(it, "custom_tool_call")["call_id"] = "other".into(), "No tool call found"),
        (|it| first(it, "custom_tool_call_output")["call_id"] = Value::Null, "call_id"),
        (|it| first(it, "reasoning")["id"] = "rs_other".into(), "could not be verified"),
        (|it| first(it, "reasoning")["encrypted_content"] = "e30=".into(), "could not be verified"),
        (|it| input(it).insert(6, json!({"type": "compaction_trigger"})), "must be last"),
    ];
    for (change, expected) in cases {
        post(&api, &agent, &edited(&body, change), &[]).await.is_error(400, expected);
    }
    post(&api, &agent, &body, &[("version", "1")]).await.is_error(400, "header is repeated");
    let goal = json!({"type": "function_call_output", "name": "goal_objective", "output": "ship"});
    let with_goal = edited(&body, |it| input(it).push(goal));
    assert_eq!(post(&api, &agent, &with_goal, &[]).await.record.error, None);
}

#[tokio::test]
async fn each_vendor_refuses_the_others_credential() {
    let (mut api, agent, body) = thread(CodexConfig::default()).await;
    post(&api, &agent, &body, &[("x-api-key", "key")]).await.is_error(401, "Anthropic's");
    let mut misled = agent.clone();
    misled.base_url = api.sim.chatgpt_url();
    post(&api, &misled, &body, &[]).await.is_error(401, "ChatGPT account");
    api.credential = ("x-api-key", "sk-proj-key");
    api.post(&crate::support::hello()).await.is_error(401, "OpenAI's");
}

#[tokio::test]
async fn reasoning_is_dropped_and_reported_where_its_prefix_or_account_changed() {
    let (api, mut agent, body) = thread(CodexConfig::default()).await;
    let reasons = async |agent: &CodexAgent, body: &Value| {
        let answer = post(&api, agent, body, &[]).await;
        let dropped = answer.body["response"]["input_transformations"].as_array().unwrap().iter();
        (answer.record.thinking_kept, Value::from_iter(dropped.map(|it| it["reason"].clone())))
    };
    assert_eq!(reasons(&agent, &body).await, (2, json!([])));
    let changed = edited(&body, |it| first(it, "custom_tool_call_output")["output"] = "x".into());
    assert_eq!(reasons(&agent, &changed).await, (1, json!(["prefix_mismatch"])));
    agent.config.login = CodexConfig::chatgpt().login;
    assert_eq!(reasons(&agent, &body).await, (0, vec!["organization_mismatch"; 2].into()));
    api.sim.configure(|config| config.openai.foreign_reasoning_dropped = false);
    post(&api, &agent, &body, &[]).await.is_error(400, "could not be verified");
}

#[tokio::test]
async fn a_trigger_gets_one_item_that_stands_for_the_history() {
    let (api, mut agent, mut body) = thread(CodexConfig::default()).await;
    let asked = edited(&body, |it| input(it).push(json!({"type": "compaction_trigger"})));
    let output = post(&api, &agent, &asked, &[]).await.body["response"]["output"].take();
    let [item] = &output.as_array().unwrap()[..] else { panic!("{output}") };

    let cut = input(&mut body).len();
    agent.step().await;
    let mut swapped: Value = serde_json::from_str(&agent.next_body()).unwrap();
    input(&mut swapped).splice(2..cut, [item.clone()]);
    assert_eq!(Chain::of_body(&swapped), Some(agent.chain()));
    for survives in [true, false] {
        api.sim.configure(|config| config.openai.reasoning_survives_compaction = survives);
        let record = post(&api, &agent, &swapped, &[]).await.record;
        assert_eq!((record.thinking_kept, record.chain), (survives.into(), agent.chain()));
    }
    agent.config.login = CodexConfig::chatgpt().login;
    api.sim.configure(|config| config.openai.items_cross_accounts = false);
    post(&api, &agent, &swapped, &[]).await.is_error(400, "input[2] could not be verified");
}

#[tokio::test]
async fn the_window_is_enforced_in_each_form_and_the_client_compacts_before_its_next_turn() {
    for too_long in TooLong::ALL {
        let (api, mut agent, body) = thread(CodexConfig::default()).await;
        api.sim.configure(|config| (config.window, config.too_long) = (Some(3_000), too_long));
        let answer = post(&api, &agent, &body, &[]).await.body;
        let (error, sequence) = match too_long {
            TooLong::Status => (&answer["error"], Value::Null),
            TooLong::Failed => (&answer["response"]["error"], json!(2)),
            TooLong::FailedAtOnce => (&answer["response"]["error"], json!(0)),
        };
        assert_eq!(error["code"], "context_length_exceeded");
        assert_eq!(answer["sequence_number"], sequence);
        assert!(matches!(agent.step().await.outcome, Outcome::Failed(_)));
        api.sim.configure(|config| config.window = None);
        assert_eq!(agent.run("hello").await[0].outcome, Outcome::Compacted);
    }
}

#[tokio::test]
async fn the_cache_has_its_key_its_lifetime_and_its_prices() {
    let (api, agent, body) = thread(CodexConfig::default()).await;
    let send = async |body: &Value| post(&api, &agent, body, &[]).await;
    let usage = send(&body).await.body["response"]["usage"].take();
    let [read, written] = ["cached_tokens", "cache_write_tokens"]
        .map(|name| usage["input_tokens_details"][name].as_u64().unwrap());
    assert!(read > 2_000 && written > 1_000 && usage["input_tokens"] == read + written);
    for fields in [
        json!({"prompt_cache_key": "other"}),
        json!({"reasoning": {"effort": "high"}}),
        json!({"text": {"verbosity": "high"}}),
        json!({"model": "gpt-6.2-sol"}),
        json!({"prompt_cache_options": {"ttl": "12h"}}),
    ] {
        assert_eq!(send(&with(&body, fields.clone())).await.record.usage.cache_read, 0, "{fields}");
    }
    let later = |count| edited(&body, |it| input(it).extend(vec![user("and"); count]));
    assert_eq!(send(&later(21)).await.record.usage.cache_read, 0);
    assert_eq!(send(&later(20)).await.record.usage.cache_read, read + written);

    let prewarm = with(&body, json!({"prompt_cache_options": {"prewarm": true}}));
    for (minutes, body, is_warm) in [(29, &prewarm, true), (29, &body, true), (31, &body, false)] {
        api.sim.clock().advance(MINUTE * minutes);
        let record = send(body).await.record;
        assert_eq!(record.usage.cache_read > 0, is_warm);
        assert_eq!(record.usage.output == 0, record.kind == Kind::KeepWarm);
    }

    let large = edited(&body, |it| *input(it) = vec![user(&"word".repeat(300_000))]);
    let record = send(&large).await.record;
    let expected = record.usage.cache_write() as f64 * 8.0 * 1.25 * 2.0
        + record.usage.output as f64 * 40.0 * 1.5;
    assert!((record.dollars - expected / 1e6).abs() < 1e-9, "{}", record.dollars);
}

#[tokio::test]
async fn chatgpt_takes_no_cache_options_and_reports_its_limits() {
    let (api, mut agent, body) = thread(CodexConfig::chatgpt()).await;
    let last = api.sim.records().pop().unwrap();
    assert_eq!(last.header("content-encoding"), Some("zstd"));
    assert!(last.header("x-codex-turn-state").is_some());
    let prewarm = with(&body, json!({"prompt_cache_options": {"prewarm": true}}));
    post(&api, &agent, &prewarm, &[]).await.is_error(400, "Unsupported parameter");
    let marked = edited(&body, |it| {
        first(it, "message")["content"][0]["prompt_cache_breakpoint"] = json!({"mode": "explicit"});
    });
    post(&api, &agent, &marked, &[]).await.is_error(400, "prompt_cache_breakpoint");

    let own = edited(&body, |it| input(it).push(user("<pauseless-keep-warm>")));
    api.sim.configure(|config| config.limits.seven_day = 0.42);
    let answer = post(&api, &agent, &own, &[]).await;
    assert_eq!(answer.record.kind, Kind::KeepWarm);
    assert_eq!(answer.headers["x-codex-secondary-used-percent"], "42");
    api.sim.configure(|config| config.openai.own_requests = false);
    post(&api, &agent, &own, &[]).await.is_error(403, "not allowed");

    api.sim.inject_times(Aim::Any, Fault::PlanLimit { claim: "five_hour", resets_in: MINUTE }, 2);
    let answer = post(&api, &agent, &body, &[]).await;
    assert_eq!(answer.body["error"]["type"], "usage_limit_reached");
    assert_eq!(
        answer.headers["x-codex-primary-reset-at"],
        answer.body["error"]["resets_at"].to_string()
    );
    assert!(matches!(agent.step().await.outcome, Outcome::Failed(_)));
}

#[tokio::test]
async fn the_client_compacts_at_ninety_percent_and_the_script_goes_on() {
    let (api, mut agent, _) =
        thread(CodexConfig { window: Some(20_000), ..Default::default() }).await;
    let steps = agent.finish().await;
    assert_eq!((steps.len(), agent.pauses), (30, 1));
    assert_eq!(steps.last().unwrap().outcome, Outcome::Answered("done".into()));
    let compaction = &api.sim.records_where(|it| it.kind == Kind::ClientCompaction)[0];
    assert!((18_000..19_200).contains(&compaction.usage.prompt()), "{:?}", compaction.usage);
    assert_eq!(agent.chain().items, 1 + 2 * 30 + 1);
}
