//! Servers that differ from the documentation, and the token that continues a reply.

use pauseless_sim::{
    Agent, AgentConfig, Aim, CodexAgent, CodexConfig, Fault, Kind, Outcome, Personality, Script,
    Stop, TooLong, UsageReport,
};
use serde_json::{Value, json};

use crate::responses::{self, input, post, thread};
use crate::support::*;

fn play_as(api: &Api, personality: Personality) {
    api.sim.configure(|config| config.personality = personality);
}

#[tokio::test]
async fn a_lenient_server_answers_what_it_does_not_know_as_a_turn_and_drops_a_signed_block() {
    let api = Api::new(&[COMPACT]);
    let asked = with(&hello(), json!({"compaction": {"type": "summarize"}}));
    let signed = api.ok(&asked).await.message();
    play_as(&api, Personality::lenient());
    let warm = with(&hello(), json!({"max_tokens": 0, "model": "local", "unheard_of": 1}));
    for (body, kind) in [(&asked, Kind::SignedSummary), (&warm, Kind::KeepWarm)] {
        let Answer { record, body: reply, headers } = api.ok(body).await;
        assert_eq!((record.kind, record.is_ignored), (kind, true));
        assert_eq!(record.model, body["model"]);
        assert!(reply["content"][1]["text"].as_str().unwrap().starts_with("Done"), "{reply}");
        assert!(!headers.keys().any(|name| name.as_str().contains("request")), "{headers:?}");
    }
    let with_block = api.ok(&body([signed, user("go on")])).await.record;
    let without = api.ok(&body([user("go on")])).await.record;
    assert!(with_block.dropped_summary && !without.dropped_summary);
    assert_eq!((with_block.chain, with_block.usage), (without.chain, without.usage));
}

#[tokio::test]
async fn a_lenient_server_ignores_prewarm_and_calls_a_reply_that_the_window_cut_completed() {
    let (api, agent, body) = thread(CodexConfig::default()).await;
    play_as(&api, Personality::lenient());
    let prewarm = with(&body, json!({"prompt_cache_options": {"prewarm": true}, "unheard_of": 1}));
    let answer = post(&api, &agent, &prewarm, &[]).await;
    assert!(answer.record.is_ignored && answer.record.usage.output > 0);
    assert!(!answer.headers.contains_key("content-type"));

    let summary =
        edited(&body, |it| input(it).push(responses::user("<pauseless-summary-request>")));
    let window = answer.record.usage.prompt() + 100;
    api.sim.configure(|config| config.window = Some(window));
    let Answer { record, body: last, .. } = post(&api, &agent, &summary, &[]).await;
    assert_eq!((record.stop, &last["type"]), (Some(Stop::MaxTokens), &json!("response.completed")));
    assert_eq!(last["response"]["usage"]["total_tokens"], window);
}

#[tokio::test]
async fn the_reply_to_an_ignored_request_shows_its_content_and_is_held_until_a_hang_up() {
    let api = Api::new(&[]);
    play_as(&api, Personality::lenient());
    api.sim.hold_summaries();
    let asked = with(&hello(), json!({"compaction": {"type": "summarize"}, "stream": true}));
    let mut reply = api.request("/v1/messages").json(&asked).send().await.unwrap();
    while !str::from_utf8(&reply.chunk().await.unwrap().unwrap()).unwrap().contains("text_delta") {}
    assert_eq!(api.sim.summaries_under_way(), 1);
    drop(reply);
    let hung_up = async {
        while api.sim.summaries_under_way() > 0 {
            tokio::time::sleep(MINUTE / 6_000).await;
        }
    };
    tokio::time::timeout(MINUTE, hung_up).await.unwrap();
}

#[tokio::test]
async fn both_clients_finish_a_tool_loop_before_each_personality() {
    let unusable = UsageReport::UNUSABLE.map(|usage| Personality { usage, ..Default::default() });
    let alternating = Personality { alternating_roles: true, ..Personality::llama_cpp() };
    for personality in
        [Personality::lenient(), Personality::chatgpt(), alternating].iter().chain(&unusable)
    {
        let api = Api::new(&[]);
        play_as(&api, *personality);
        let script = Script::new().tool_search("WebFetch").parallel_loop(2, 2, 4_000);
        api.sim.on("work", script.answer("done"));
        let claude = Agent::new(api.sim.url(), AgentConfig::default()).run("work").await;
        let codex =
            CodexAgent::new(api.sim.chatgpt_url(), CodexConfig::chatgpt()).run("work").await;
        for step in [claude.last().unwrap(), codex.last().unwrap()] {
            assert_eq!(step.outcome, Outcome::Answered("done".into()), "{personality:?}");
            let record = api.sim.record(step.request_id.as_ref().unwrap()).unwrap();
            let told = match personality.usage {
                UsageReport::Exact => record.usage.prompt(),
                UsageReport::Missing | UsageReport::Zero => 0,
                UsageReport::Tiny => 7,
                UsageReport::Inflated => record.usage.prompt() * 1_000,
            };
            assert_eq!((step.usage.prompt(), record.chain), (told, step.chain), "{personality:?}");
        }
    }
}

#[tokio::test]
async fn too_long_comes_in_unlisted_words_as_a_status_or_as_an_event() {
    let (api, agent, body) = thread(CodexConfig::default()).await;
    api.sim.configure(|config| (config.window, config.too_long) = (Some(1), TooLong::Failed));
    let streamed = with(&hello(), json!({"stream": true}));
    for status in [400, 413, 422] {
        play_as(&api, Personality { unlisted_too_long: Some(status), ..Default::default() });
        for answer in [api.post(&streamed).await, post(&api, &agent, &body, &[]).await] {
            answer.is_error(status, "Die Anfrage");
            assert!(answer.record.is_too_long && answer.body["error"]["code"] == status);
        }
    }
    play_as(&api, Personality { errors_in_stream: true, ..Default::default() });
    let answer = api.post(&streamed).await;
    answer.is_error(400, "prompt is too long");
    assert!(answer.headers["content-type"].as_bytes().starts_with(b"text/event-stream"));
    assert_eq!(api.post(&hello()).await.headers["content-type"], "application/json");

    api.sim.configure(|config| config.window = None);
    api.sim.inject(Aim::Any, Fault::PlanLimit { claim: "five_hour", resets_in: MINUTE });
    let answer = post(&api, &agent, &body, &[]).await;
    assert_eq!(answer.body["response"]["error"]["code"], "usage_limit_reached");
    assert!(!answer.headers.contains_key("x-codex-primary-reset-at"));
}

#[tokio::test]
async fn where_roles_must_alternate_a_users_message_follows_only_a_reply() {
    let (api, agent, items) = thread(CodexConfig::default()).await;
    play_as(&api, Personality { alternating_roles: true, ..Default::default() });
    api.refuses(&body([user("a"), user("b")]), "must alternate").await;
    let called = body([user("a"), assistant([call("c")]), user([result("c")]), user("b")]);
    api.refuses(&called, "must alternate").await;
    api.ok(&edited(&called, |it| messages(it).insert(3, assistant("Read.")))).await;
    let after_output = edited(&items, |it| input(it).push(responses::user("b")));
    post(&api, &agent, &after_output, &[]).await.is_error(400, "must alternate");
}

#[tokio::test]
async fn llama_cpp_tells_its_name_and_window_and_refuses_codexs_compaction() {
    let (api, mut agent, _) = thread(CodexConfig::default()).await;
    let get = async |path| api.send(api.http.get(format!("{}{path}", api.sim.url()))).await;
    assert_eq!(get("/props").await.record.status, 404);
    assert!(api.sim.violations().is_empty());
    play_as(&api, Personality::llama_cpp());
    api.sim.configure(|config| config.window = Some(2));
    assert_eq!(get("/props").await.body["default_generation_settings"]["n_ctx"], 2);
    let models = get("/v1/models").await;
    assert_eq!(models.body["data"][0]["meta"]["n_ctx"], 2);
    assert_eq!(models.headers["server"], "llama.cpp");
    api.refuses(&hello(), "exceeds the available context size (2 tokens)").await;
    let Outcome::Failed(error) = agent.compact().await.outcome else { panic!("it compacted") };
    assert_eq!(error.message, "Cannot determine type of 'item'");
}

#[tokio::test]
async fn chatgpt_labels_no_stream_names_its_limit_and_sets_cookies_until_they_come_back() {
    let (api, agent, body) = thread(CodexConfig::chatgpt()).await;
    play_as(&api, Personality::chatgpt());
    let headers = post(&api, &agent, &body, &[]).await.headers;
    assert!(!headers.contains_key("content-type") && headers["x-codex-active-limit"] == "premium");
    let set = headers.get_all("set-cookie").iter().map(|it| it.to_str().unwrap());
    let cookies: Vec<_> = set.map(|it| it.split_once(';').unwrap().0).collect();
    assert_eq!(cookies.len(), 2);
    let answer = post(&api, &agent, &body, &[("cookie", &cookies.join("; "))]).await;
    assert!(answer.record.error.is_none() && !answer.headers.contains_key("set-cookie"));
    post(&api, &agent, &body, &[("cookie", "__cflb=other")]).await.is_error(400, "another account");
}

#[tokio::test]
async fn a_resumption_token_continues_only_the_request_that_it_was_issued_for() {
    let api = Api::new(&["resumption-2026-10-08", "context-management-2025-06-27"]);
    let enabled = |token: &Value| json!({"resumption": {"type": "enabled", "token": token}});
    let paused = with(&hello(), enabled(&Value::Null));
    Api::new(&[]).refuses(&paused, "resumption: Extra inputs").await;
    api.sim.inject_times(Aim::Ordinary, Fault::CutOff, 1);
    let answer = api.ok(&paused).await;
    let continued = edited(&paused, |it| messages(it).push(answer.message()));
    api.refuses(&continued, "resumption_token_required").await;
    let continued = with(&continued, enabled(&answer.body["stop_details"]["resumption"]["token"]));
    api.ok(&continued).await;
    let rewritten = edited(&continued, |it| messages(it)[0] = user("A summary."));
    api.refuses(&rewritten, "resumption_request_changed").await;

    api.sim.inject(Aim::Ordinary, Fault::CutOff);
    let config = AgentConfig { resumption: true, ..AgentConfig::default() };
    let mut agent = Agent::new(api.sim.url(), config);
    assert_eq!((agent.run("hello").await.len(), agent.run("again").await.len()), (2, 1));
    assert_eq!(agent.errors, []);
}
