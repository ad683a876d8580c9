//! A server and a client that others wrote: llama.cpp behind the gateway, and Anthropic's Python
//! SDK before it. `scripts/e2e` installs both.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use sim::{Config, Script};
use testkit::{Ran, World, eventually, free_address};

use crate::overflow::{FOREIGN, Rig};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn installed(name: &str) -> String {
    std::env::var(format!("PAUSELESS_TEST_{name}")).expect("run this through scripts/e2e")
}

/// What the SDK makes of the gateway's stream: the message, or the error.
fn sdk(world: &World, mut request: Value) -> Value {
    request["model"] = "claude-opus-5-6".into();
    let mut python = world.home.program(installed("PYTHON"));
    python.args([&format!("{FILES}/ask.py"), &world.home.url()]);
    serde_json::from_str(&Ran::of(&mut python, &request.to_string()).ok()).unwrap()
}

#[test]
#[ignore = "needs llama.cpp and Anthropic's SDK"]
fn llama_cpp_serves_a_tool_call_in_both_protocols() {
    let address = free_address();
    let mut server = Command::new(installed("LLAMA_SERVER"));
    server.args(["--model", &installed("MODEL"), "--port", &address.port().to_string()]);
    server.args([
        "--ctx-size",
        "2048",
        "--parallel",
        "1",
        "--threads",
        "1",
        "--temp",
        "0",
        "--jinja",
    ]);
    server.args(["--chat-template-file", &format!("{FILES}/template.jinja")]);
    let _server = Server(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    eventually("llama.cpp", || {
        let health = runtime.block_on(async {
            testkit::net::http().get(format!("http://{address}/health")).send().await
        });
        health.is_ok_and(|it| it.status().is_success())
    });

    for api in ["chat", "messages"] {
        let url = format!("http://{address}/v1");
        let settings = [
            ("overflow.provider", "llama.cpp"),
            ("overflow.url", &url),
            ("overflow.api", api),
            ("overflow.mode", "on"),
        ];
        let world = World::start(Config::default(), &settings);
        let ask = |content: Value| json!({ "max_tokens": 12, "messages": [{ "role": "user", "content": content }] });

        // The model cannot see, so the image has to give way.
        let image = json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AAAA" } });
        let story =
            sdk(&world, ask(json!([image, { "type": "text", "text": "Tell me a long story." }])));
        assert!(
            story["content"][0]["text"].as_str().is_some_and(|it| it.len() > 12),
            "{api}: {story}"
        );
        assert_eq!(
            (&story["stop_reason"], &story["usage"]["output_tokens"]),
            (&json!("max_tokens"), &json!(12))
        );

        let schema = json!({ "type": "object", "properties": { "city": { "enum": ["Paris"] } }, "required": ["city"] });
        let mut request = ask("What is the weather in Paris?".into());
        request["tools"] = json!([{ "name": "weather", "description": "The weather in a city", "input_schema": schema }]);
        (request["tool_choice"], request["max_tokens"]) = (json!({ "type": "any" }), 60.into());
        let reply = sdk(&world, request.clone());
        let call = reply["content"].as_array().and_then(|it| it.last()).unwrap_or(&reply);
        assert_eq!(
            (&call["name"], &call["input"]),
            (&json!("weather"), &json!({ "city": "Paris" })),
            "{api}: {reply}"
        );
        assert_eq!(reply["stop_reason"], "tool_use");

        let result =
            json!([{ "type": "tool_result", "tool_use_id": call["id"], "content": "Sunny." }]);
        request["messages"].as_array_mut().unwrap().extend([
            json!({ "role": "assistant", "content": [call] }),
            json!({ "role": "user", "content": result }),
            json!({ "role": "system", "content": "Be brief." }),
        ]);
        (request["tool_choice"], request["max_tokens"]) = (json!({ "type": "auto" }), 12.into());
        let answer = sdk(&world, request.clone());
        assert!(answer["usage"]["cache_read_input_tokens"].as_u64() > Some(20), "{api}: {answer}");

        let too_long = sdk(&world, ask("word ".repeat(3_000).into()));
        assert!(
            too_long["error"]["message"]
                .as_str()
                .is_some_and(|it| it.ends_with(" tokens > 2048 maximum")),
            "{api}: {too_long}"
        );
        assert!(world.served(sim::Kind::Ordinary).is_empty());

        world.home.run(&["overflow", "auto"]).ok();
        assert_eq!(sdk(&world, request)["model"], "claude-opus-5-6");
    }
}

#[test]
#[ignore = "needs Anthropic's SDK"]
fn the_sdk_reads_parallel_calls_and_a_broken_stream() {
    for profile in FOREIGN {
        let rig = Rig::new(profile, &[("overflow.mode", "on")]);
        let inputs = [json!({ "path": "é\n\"" }), json!({})];
        rig.on("work", Script::new().parallel(inputs.clone().map(|input| ("Read", input))));
        let request =
            json!({ "max_tokens": 99, "messages": [{ "role": "user", "content": "work" }] });
        let reply = sdk(&rig.world, request.clone());
        let calls =
            reply["content"].as_array().unwrap().iter().filter_map(|it| it.get("input").cloned());
        assert_eq!(calls.collect::<Vec<_>>(), inputs);
        assert_eq!(reply["usage"]["input_tokens"], rig.served()[0].usage.input);

        rig.secondary.inject(sim::Aim::Any, sim::Fault::Cut { after_events: 6 });
        assert!(
            sdk(&rig.world, request)["error"]["message"].as_str().unwrap().contains("broke off")
        );
    }
}

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/overflow/llama");
