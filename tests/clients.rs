//! A third client, which speaks one of the two APIs and implements only what the traits require.

use std::ffi::OsString;
use std::path::Path;

use client::start::Setup;
use client::{AppSpec, Caller, ClientApp, Clients, MetaKeys};
use control::session::{Command, Conversation, SessionCommand};
use conversation::{Api, Class, ConversationId, Dialect, History, Spec, Tap};
use engine::cost::SummarySizes;
use http::HeaderMap;
use serde_json::{Value, json};
use sim::{AgentConfig, CodexConfig, Config};
use testkit::World;

#[tokio::test]
async fn a_third_client_on_messages_is_claimed_identified_and_summarised() {
    is_served(&ON_MESSAGES, "/v1/messages", "claude-opus-5-6").await;
}

#[tokio::test]
async fn a_third_client_on_responses_is_claimed_identified_and_summarised() {
    is_served(&ON_RESPONSES, "/v1/responses", "gpt-6.3-astra").await;
}

#[test]
fn a_part_that_a_client_lacks_is_refused_by_name() {
    let third: &dyn ClientApp = &ON_MESSAGES;
    for (error, feature) in [
        (third.overflow().err(), "overflow"),
        (third.installer().err(), "`enable`"),
        (third.trial().err(), "`doctor --live`"),
        (third.forker().err(), "writing handoffs"),
    ] {
        assert_eq!(
            error.unwrap().to_string(),
            format!("pauseless does not support {feature} for Third")
        );
    }
}

async fn is_served(third: &'static Third, path: &str, model: &str) {
    // Forced overflow must leave a client that has no adapter on its own upstream.
    let settings = [
        ("overflow.mode", "on"),
        ("overflow.url", "http://127.0.0.1:1/v1"),
        ("overflow.api", "chat"),
        ("overflow.model", "m"),
    ];
    let mut world = World::start(Config { window: Some(100_000), ..Config::default() }, &settings);
    world.clients =
        Clients { all: Vec::leak([world.clients.all, &[third]].concat()), ..world.clients };
    world.restart();

    let (api, mut messages) = (third.0.api, Vec::new());
    for turn in (0..).take_while(|_| world.swaps() == 0) {
        assert!(turn < 30, "no summary was swapped in");
        let prompt = format!("Prompt number {turn}. {}", "Some more words. ".repeat(1_500));
        messages.push(serde_json::from_str(&api.user_message(&prompt)).unwrap());
        messages.extend(send(&world, api, path, model, &messages).await);
        world.settle().await;
    }

    let session: Conversation = world.home.client().get("/sessions/third-1").unwrap();
    assert_eq!(
        (&*session.client, session.swaps, session.pauses),
        ("third", 1, 0),
        "{:?}",
        world.event_kinds()
    );
    assert!(session.label.heading().is_some_and(|title| title.starts_with("Prompt number 0.")));
    let swapped = world.last();
    assert!(swapped.holds_text_summary && swapped.mentions("<relayed-words>"));
    assert!(session.sent_tokens < session.held_tokens / 2, "{}", session.context());
    let command = Command::new("third-1", SessionCommand::Summary);
    world.home.client().post::<control::Answer>("/command", &command).unwrap();

    // The vendors' own clients keep their requests.
    world.home.set(&[("overflow.mode", "off")]);
    world.run(&mut world.agent(AgentConfig::default()), "Hello.").await;
    world.run(&mut world.codex(CodexConfig::default()), "Hello.").await;
    let mut clients: Vec<_> =
        world.home.status().conversations.into_iter().map(|it| it.client).collect();
    clients.sort();
    assert_eq!(clients, ["claude", "codex", "third"]);
}

/// Sends one request as the third client, and returns the reply's messages.
async fn send(
    world: &World,
    api: &'static dyn Api,
    path: &str,
    model: &str,
    messages: &[Value],
) -> Vec<Value> {
    let mut body = json!({ "model": model, "stream": true, api.fields().messages: messages });
    let mut request = testkit::net::http().post(format!("{}{path}", world.home.url()));
    let is_messages = api == &claude::Messages as &dyn Api;
    if is_messages {
        body["max_tokens"] = 8_000.into();
        request =
            request.header("x-api-key", "made-up-key").header("anthropic-version", "2023-06-01");
    } else {
        body["store"] = false.into();
        body["include"] = json!(["reasoning.encrypted_content"]);
        // Codex is known by this header, and other clients send it too.
        request = request.bearer_auth("made-up-key").header("originator", "third");
    }
    let response = request.header(SESSION_HEADER, "third-1").json(&body).send().await.unwrap();
    let (status, mut tap) = (response.status(), Tap::new(api, response.headers()));
    let bytes = response.bytes().await.unwrap();
    assert_eq!(status, 200, "{bytes:?}");
    if is_messages {
        tap.push(&bytes);
        return vec![json!({ "role": "assistant", "content": tap.finish().text })];
    }
    let data = str::from_utf8(&bytes).unwrap().lines().filter_map(|it| it.strip_prefix("data:"));
    let events = data.map(|data| serde_json::from_str::<Value>(data).unwrap());
    let done = events.filter(|event| event["type"] == "response.output_item.done");
    done.map(|mut event| event["item"].take()).collect()
}

struct Third(Spec);

impl Dialect for Third {
    fn spec(&self) -> &'static Spec {
        if self.0.api == ON_MESSAGES.0.api { &ON_MESSAGES.0 } else { &ON_RESPONSES.0 }
    }

    fn is_sender(&self, headers: &HeaderMap) -> bool {
        headers.contains_key(SESSION_HEADER)
    }

    fn conversation_id(&self, headers: &HeaderMap) -> Option<ConversationId> {
        ConversationId::part(headers.get(SESSION_HEADER)?.to_str().ok()?).map(ConversationId::main)
    }

    fn classify(&self, _: &HeaderMap, _: &History) -> Class {
        Class::Step { after_tool: false }
    }
}

impl ClientApp for Third {
    fn spec(&self) -> &'static AppSpec {
        &APP_SPEC
    }

    fn dialect(&self) -> &'static dyn Dialect {
        if self.0.api == ON_MESSAGES.0.api { &ON_MESSAGES } else { &ON_RESPONSES }
    }

    fn read_setup(&self, _: &Path, _: &[OsString]) -> anyhow::Result<Box<dyn Setup>> {
        anyhow::bail!("this client has no program to start")
    }
}

const fn spec(api: &'static dyn Api) -> Spec {
    Spec {
        api,
        client_id: "third",
        client_name: "Third",
        takes_unknown_senders: false,
        reserve_tokens: 0,
        max_fill: 1.0,
        default_window_tokens: 200_000,
        long_window_tokens: None,
        idle_floor_tokens: None,
        idle_compaction_silence: None,
        reports_compaction_late: false,
        max_hook_output_chars: 10_000,
        takes_our_summary: false,
        compacts_when_too_long: true,
        takes_second_opening: false,
        swapped_reply_headers: &[],
    }
}

static ON_MESSAGES: Third = Third(spec(&claude::Messages));
static ON_RESPONSES: Third = Third(spec(&codex::Responses));
static APP_SPEC: AppSpec = AppSpec {
    program: "third",
    resume_argument: "--resume",
    session_variable: "THIRD_SESSION",
    base_url_variable: None,
    config_variable: "THIRD_HOME",
    secret_variables: &[],
    login_variable: None,
    fork_variables: &[],
    shares_process: false,
    defers_compaction: false,
    summary_sizes: SummarySizes::TYPICAL,
    mcp: MetaKeys { always_load: None, caller: Caller::CallId("third/callId") },
};
const SESSION_HEADER: &str = "x-third-session";
