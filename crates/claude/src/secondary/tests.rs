use std::collections::HashMap;

use client::overflow::ReplyReader;
use config::overflow::Provider as Preset;
use conversation::{Cause, Excess};
use http::StatusCode;
use serde_json::{Value, json};
use wire::sse;

use super::failure::read_error;
use super::*;
use crate::api::error;

#[derive(Default)]
struct Provider {
    quirks: ProviderQuirks,
    originals: HashMap<ReplyKey, String>,
}

impl Provider {
    fn preset(preset: Preset) -> Self {
        Self { quirks: ProviderQuirks::of(Some(preset)), ..Self::default() }
    }

    fn translate(&self, protocol: Protocol, model: &str, body: impl ToString) -> Translated {
        let (quirks, originals) =
            (&self.quirks, &|key: &ReplyKey| self.originals.get(key).cloned());
        let to = Recipient { protocol, model, window: 100_000, quirks, originals };
        translate(body.to_string().into(), to).unwrap()
    }

    /// Whether a Chat request is tried again after this error.
    fn has_adapted(&mut self, body: &Value, status: u16, message: &str) -> bool {
        let error = error::worded(StatusCode::from_u16(status).unwrap(), message);
        self.quirks.adapt_to(&error, &self.translate(Protocol::Chat, "m", body))
    }

    fn ask(&self, protocol: Protocol, model: &str, body: impl ToString) -> (Value, Sent) {
        let Translated { body, sent } = self.translate(protocol, model, body);
        (serde_json::from_slice(&body).unwrap(), sent)
    }

    fn chat(&self, body: impl ToString) -> Value {
        self.ask(Protocol::Chat, "m", body).0
    }

    /// The client's message for a provider's events, which must not depend on how they are cut.
    fn reply(&mut self, protocol: Protocol, events: &[Value]) -> Result<Value, Broken> {
        let stream: String =
            events.iter().map(|it| format!(": hm\r\ndata: {it}\r\n\r\n")).collect();
        let mut run = |streams: bool, size: usize| {
            let mut request = history();
            request["stream"] = streams.into();
            let mut translator = Translator::new(Some(self.ask(protocol, "m", request).1));
            stream.as_bytes().chunks(size).try_for_each(|chunk| translator.push(chunk))?;
            translator.end()?;
            self.originals.extend(translator.take_originals());
            Ok(translator.take())
        };
        let whole: Value = serde_json::from_slice(&run(false, 4_096)?).unwrap();
        let blocks = whole["content"].as_array().unwrap();
        let mut streamed = vec![String::new(); blocks.len()];
        sse::Reader::default().push(&run(true, 1)?, |data| {
            let event: Value = serde_json::from_slice(data).unwrap();
            let piece = event["delta"]["text"].as_str().or(event["delta"]["partial_json"].as_str());
            piece
                .into_iter()
                .for_each(|it| streamed[event["index"].as_u64().unwrap() as usize] += it);
        });
        for (block, streamed) in blocks.iter().zip(streamed) {
            match block.get("input") {
                Some(input) => {
                    assert_eq!(*input, serde_json::from_str::<Value>(&streamed).unwrap())
                }
                None => assert_eq!(block["text"], streamed),
            }
        }
        Ok(whole)
    }
}

fn long_name() -> String {
    format!("mcp__{}__search", "server".repeat(12))
}

fn history() -> Value {
    let tool = |name: &str, deferred| json!({ "name": name, "input_schema": {}, "defer_loading": deferred });
    let image = json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AAAA" } });
    json!({
        "model": "claude-opus-5-6", "max_tokens": 128_000, "stream": true,
        "thinking": { "type": "adaptive", "display": "updates" },
        "metadata": { "user_id": "me" }, "safeguards": [], "context_management": {},
        "system": [{ "type": "text", "text": "x-anthropic-billing-header: a" }, { "type": "text", "text": "Be \"brief\"." }],
        "tools": [
            tool("Read", false), tool("Fetch", true), tool("Unused", true), tool(&long_name(), true),
            tool("Gone", false), { "type": "web_search_20250305", "name": "web_search" },
        ],
        "messages": [
            { "role": "assistant", "content": [{ "type": "compaction", "content": "So far.", "signature": "s" }] },
            { "role": "assistant", "content": [
                { "type": "thinking", "thinking": "secret", "signature": "s" },
                { "type": "text", "text": " \n" },
                { "type": "tool_use", "id": "a", "name": "Read", "input": { "path": "é\n" } },
                { "type": "tool_use", "id": "b", "name": "Read", "input": {} },
            ] },
            { "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": "a", "content": [image] },
                { "type": "tool_result", "tool_use_id": "b", "is_error": true, "content": [{ "type": "tool_reference", "tool_name": "Fetch" }] },
            ] },
            { "role": "system", "output_config": { "effort": "max" }, "content": [
                { "type": "text", "text": "Late rule.", "cache_control": { "type": "ephemeral", "ttl": "1h" } },
                { "type": "tool_addition", "tool": { "type": "tool_reference", "name": long_name() } },
                { "type": "tool_removal", "tool": { "type": "tool_reference", "name": "Gone" } },
            ] },
        ],
    })
}

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta, "finish_reason": null }], "usage": null })
}

fn piece(index: Value, id: Value, name: Value, arguments: &str) -> Value {
    let mut piece =
        json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } });
    piece.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    delta(json!({ "tool_calls": [piece] }))
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })
}

#[test]
fn a_history_becomes_a_chat_request() {
    let mut request = Provider::default().chat(history());
    let tools = request["tools"].take();
    let names: Vec<_> = tools
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["function"]["name"].as_str().unwrap())
        .collect();
    assert!(matches!(names[..], ["Read", "Fetch", short] if short.len() == 64), "{names:?}");
    let call = |id, arguments| json!({ "id": id, "type": "function", "function": { "name": "Read", "arguments": arguments } });
    let expected = json!({
        "model": "m", "max_tokens": 32_000, "tools": null, "reasoning_effort": "high",
        "stream": true, "stream_options": { "include_usage": true },
        "messages": [
            { "role": "system", "content": "Be \"brief\"." },
            { "role": "user", "content": "<conversation-summary>\nSo far.\n</conversation-summary>" },
            { "role": "assistant", "content": "", "tool_calls": [call("a", r#"{"path":"é\n"}"#), call("b", "{}")] },
            { "role": "tool", "tool_call_id": "a", "content": "[The image follows in the next message.]" },
            { "role": "tool", "tool_call_id": "b", "content": "Error: [The tool Fetch is loaded, and can be called now.]" },
            { "role": "user", "content": [
                { "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } },
                { "type": "text", "text": "<system-reminder>\nLate rule.\n</system-reminder>" },
            ] },
        ],
    });
    assert_eq!(request, expected);
}

#[test]
fn only_claude_gets_markers_thinking_and_effort() {
    let ask = |model| Provider::default().ask(Protocol::Messages, model, history()).0;
    let (plain, claude) = (ask("qwen"), ask("anthropic/claude-opus-5.6"));
    let fields: Vec<_> = plain.as_object().unwrap().keys().collect();
    assert_eq!(fields, ["model", "max_tokens", "system", "messages", "tools", "stream"]);
    assert_eq!([&plain, &claude].map(|it| it.to_string().matches("cache_control").count()), [0, 3]);
    assert_eq!(claude["thinking"], json!({ "type": "adaptive" }));
    assert_eq!(claude["output_config"], json!({ "effort": "max" }));
}

#[test]
fn half_a_character_is_mended_and_all_else_is_kept() {
    let request =
        r#"{"messages":[{"role":"user","content":"\ud83d \ud83d\ude00 \\ud83d \ude00\ud83d"}]}"#;
    let sent = Provider::default().chat(request);
    assert_eq!(sent["messages"][0]["content"], "\u{fffd} 😀 \\ud83d \u{fffd}\u{fffd}");
}

#[test]
fn parallel_calls_come_apart_however_a_server_numbers_them() {
    let null = Value::Null;
    let (read, a, b) = (json!("Read"), json!("functions.Read:0"), json!("functions.Read:1"));
    let one =
        |index: Value, id: &Value, name: &Value, text| piece(index, id.clone(), name.clone(), text);
    let interleaved = [
        one(json!(0), &a, &read, "{\"n\""),
        one(json!(1), &a, &read, "{\"n\""),
        one(json!(0), &null, &null, ":1}"),
        one(json!(1), &null, &null, ":2}"),
    ];
    let in_turn = |index: Value| {
        [
            one(index.clone(), &a, &read, "{\"n\""),
            one(index.clone(), &a, &read, ":1}"),
            one(index.clone(), &b, &read, "{\"n\""),
            one(index, &null, &null, ":2}"),
        ]
    };
    for pieces in [interleaved, in_turn(json!(0)), in_turn(null.clone())] {
        let events =
            [&[delta(json!({ "content": "\n\n" }))], &pieces[..], &[finish("stop")]].concat();
        let reply = Provider::default().reply(Protocol::Chat, &events).unwrap();
        let [first, second] = &reply["content"].as_array().unwrap()[..] else { panic!("{reply}") };
        assert_eq!((&first["input"]["n"], &second["input"]["n"]), (&json!(1), &json!(2)));
        assert_eq!((&first["name"], &reply["stop_reason"]), (&read, &json!("tool_use")));
        let id = first["id"].as_str().unwrap();
        assert!(id != second["id"] && id.len() <= 40 && !id.contains(['.', ':']), "{reply}");
    }
}

#[test]
fn a_call_is_mended_marked_or_dropped() {
    let short = Provider::default().chat(history())["tools"][2]["function"]["name"].take();
    for (arguments, reason, input, stop) in [
        ("", "tool_calls", json!({}), "tool_use"),
        (r#""{\"a\":1}""#, "tool_calls", json!({ "a": 1 }), "tool_use"),
        ("{a", "tool_calls", json!({ "invalid_json": "{a" }), "tool_use"),
        ("{\"a", "length", Value::Null, "max_tokens"),
        ("", "content_filter", Value::Null, "refusal"),
    ] {
        let events = [piece(json!(0), json!("x"), short.clone(), arguments), finish(reason)];
        let reply = Provider::default().reply(Protocol::Chat, &events).unwrap();
        assert_eq!((&reply["content"][0]["input"], &reply["stop_reason"]), (&input, &json!(stop)));
        assert!(input.is_null() || reply["content"][0]["name"] == long_name());
    }
}

#[test]
fn reasoning_in_tags_stays_out_of_the_text() {
    for (said, text) in
        [("<think>é</think>\n\nHi <think>", "Hi <think>"), ("<th", "<th"), ("<thing>", "<thing>")]
    {
        let mut events: Vec<_> = said.chars().map(|c| delta(json!({ "content": c }))).collect();
        events.push(finish("stop"));
        let reply = Provider::default().reply(Protocol::Chat, &events).unwrap();
        assert_eq!(reply["content"], json!([{ "type": "text", "text": text }]));
    }
}

#[test]
fn reasoning_goes_back_to_the_model_and_never_to_the_client() {
    let block = |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let thinking = json!({ "type": "thinking", "thinking": "because", "signature": "forged" });
    let messages = vec![
        block(0, thinking.clone()),
        json!({ "type": "content_block_stop", "index": 0 }),
        block(1, json!({ "type": "server_tool_use", "id": "x" })),
        block(2, json!({ "type": "text", "text": "Hi" })),
        json!({ "type": "message_stop" }),
    ];
    let chat = vec![
        delta(json!({ "reasoning_content": "because" })),
        delta(json!({ "content": "Hi" })),
        finish("stop"),
    ];
    for (protocol, events, place, expected) in [
        (Protocol::Messages, messages, "/messages/0/content/0", thinking),
        (Protocol::Chat, chat, "/messages/0/reasoning_content", json!("because")),
    ] {
        let mut provider = Provider::default();
        let reply = provider.reply(protocol, &events).unwrap();
        assert_eq!(reply["content"], json!([{ "type": "text", "text": "Hi" }]));
        let next = json!({ "messages": [{ "role": "assistant", "content": reply["content"] }] });
        assert_eq!(provider.ask(protocol, "m", next).0.pointer(place), Some(&expected));
        let verdict = json!({ "max_tokens": 64, "messages": [] });
        assert_eq!(
            [&provider, &Provider::default()].map(|it| it.chat(&verdict)["max_tokens"].take()),
            [4_160, 64]
        );
    }
}

/// The history after these replies, each with the results of its calls.
fn after(replies: &[&Value]) -> Value {
    let mut messages = vec![json!({ "role": "user", "content": "Go." })];
    for reply in replies {
        let ids = reply["content"].as_array().unwrap().iter().filter_map(|block| block.get("id"));
        let results =
            ids.map(|id| json!({ "type": "tool_result", "tool_use_id": id, "content": "ok" }));
        messages.push(json!({ "role": "assistant", "content": reply["content"] }));
        messages.push(json!({ "role": "user", "content": results.collect::<Value>() }));
    }
    json!({ "messages": messages })
}

fn whole_call(id: &str) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": "Read", "arguments": "{}" } })
}

#[test]
fn ids_and_opaque_fields_go_back_as_they_came() {
    let signature = json!({ "google": { "thought_signature": "é/+=" } });
    let detail = |text| json!([{ "type": "reasoning.text", "index": 0, "text": text }]);
    let sealed = json!({ "type": "reasoning.encrypted", "index": 0, "data": "x" });
    let events = [
        delta(json!({ "reasoning_details": detail("be") })),
        delta(json!({ "reasoning_details": detail("cause"), "token_ids": [1] })),
        delta(json!({ "reasoning_details": [sealed], "tool_calls": [whole_call("a.\":0")] })),
        delta(json!({ "tool_calls": [{ "extra_content": signature }] })),
        delta(json!({ "tool_calls": [whole_call("b")] })),
        finish("stop"),
    ];
    let mut provider = Provider::preset(Preset::Gemini);
    let reply = provider.reply(Protocol::Chat, &events).unwrap();
    assert!(!reply.to_string().contains("signature"));
    let messages = provider.chat(after(&[&reply]))["messages"].take();
    let mut first = whole_call("a.\":0");
    first["extra_content"] = signature;
    let details = [&detail("because")[0], &sealed];
    assert_eq!(
        messages[1],
        json!({ "role": "assistant", "reasoning_details": details, "tool_calls": [first, whole_call("b")] })
    );
    assert_eq!(
        messages[2],
        json!({ "role": "tool", "tool_call_id": "a.\":0", "name": "Read", "content": "ok" })
    );
}

#[test]
fn whole_calls_with_no_id_come_apart() {
    let call = delta(json!({ "tool_calls": [whole_call("")] }));
    let mut provider = Provider::default();
    let reply = provider.reply(Protocol::Chat, &[call.clone(), call, finish("stop")]).unwrap();
    let messages = provider.chat(after(&[&reply]))["messages"].take();
    assert_ne!(messages[2]["tool_call_id"], messages[3]["tool_call_id"]);
    assert_eq!(messages[3]["tool_call_id"], reply["content"][1]["id"]);
}

#[test]
fn what_a_provider_refuses_of_its_own_is_left_out() {
    let mut call = whole_call("call_0");
    call["extra_content"] = "signed".into();
    let events = [delta(json!({ "tool_calls": [call] })), finish("stop")];
    for (complaint, gone, is_stored) in [
        ("Duplicate tool call id", "\"call_0\"", false),
        ("extra_content: Extra inputs are not permitted", "signed", false),
        ("Corrupted thought signature", "signed", true),
    ] {
        let mut provider = Provider::default();
        let replies = [(); 2].map(|()| provider.reply(Protocol::Chat, &events).unwrap());
        assert_ne!(replies[0]["content"][0]["id"], replies[1]["content"][0]["id"]);
        let history = after(&replies.each_ref());
        assert!(provider.chat(&history).to_string().contains(gone));
        assert!(provider.has_adapted(&history, 400, complaint));
        assert!(!provider.has_adapted(&history, 400, complaint), "{complaint}");

        let (_, sent) = provider.ask(Protocol::Chat, "m", &history);
        assert_eq!(!sent.reduced.is_empty(), is_stored);
        provider.originals.extend(sent.reduced);
        provider.quirks = provider.quirks.lasting();
        assert!(!provider.chat(&history).to_string().contains(gone), "{complaint}");
    }
}

#[test]
fn calls_made_elsewhere_get_mistrals_ids_and_order_of_roles() {
    let call =
        |id| json!({ "content": [{ "type": "tool_use", "id": id, "name": "Read", "input": {} }] });
    let mut history = after(&[&call("toolu_a_123456789"), &call("toolu_b_123456789"), &call("c")]);
    for (index, text) in [(2, "<system-reminder>Mind.</system-reminder>"), (6, "Stop.")] {
        let content = history["messages"][index]["content"].as_array_mut().unwrap();
        content.push(json!({ "type": "text", "text": text }));
    }
    let messages = Provider::preset(Preset::Mistral).chat(history)["messages"].take();
    let roles: Vec<_> =
        messages.as_array().unwrap().iter().map(|it| it["role"].as_str().unwrap()).collect();
    assert_eq!(roles.join(" "), "user assistant tool assistant tool assistant tool assistant user");
    assert_eq!(messages[2]["content"], "ok\n\n<system-reminder>Mind.</system-reminder>");
    let ids = [2, 4, 6].map(|index| {
        assert_eq!(messages[index]["tool_call_id"], messages[index - 1]["tool_calls"][0]["id"]);
        messages[index]["tool_call_id"].as_str().unwrap()
    });
    assert!(ids.iter().all(|id| id.len() == 9) && HashSet::from(ids).len() == 3, "{ids:?}");
}

#[test]
fn usage_is_split_by_cache_or_else_estimated() {
    let said = [delta(json!({ "content": "12345678" })), finish("stop")];
    let usage = json!({ "prompt_tokens": 90, "completion_tokens": 5, "prompt_tokens_details": { "cached_tokens": 70 } });
    let counts = |events: &[Value]| {
        let usage = Provider::default().reply(Protocol::Chat, events).unwrap()["usage"].take();
        ["input_tokens", "cache_read_input_tokens", "output_tokens"]
            .map(|it| usage[it].as_u64().unwrap())
    };
    assert_eq!(
        counts(&[&said[..], &[json!({ "choices": [], "usage": usage })]].concat()),
        [20, 70, 5]
    );
    let gemini = json!({ "prompt_tokens": 90, "completion_tokens": 5, "total_tokens": 400 });
    assert_eq!(counts(&[&said[..], &[json!({ "usage": gemini })]].concat()), [90, 0, 310]);
    assert!(matches!(counts(&said), [1_500..1_700, 0, 2]));
}

#[test]
fn a_reply_that_is_not_whole_never_looks_whole() {
    let hi = delta(json!({ "content": "Hi" }));
    for (last, expected) in [
        (hi.clone(), Broken::CutOff),
        (finish("error"), Broken::CutOff),
        (
            json!({ "error": { "message": "GPU lost" } }),
            Broken::Said(StatusCode::INTERNAL_SERVER_ERROR, "GPU lost".into()),
        ),
        (json!("<html>"), Broken::Garbled),
    ] {
        assert_eq!(Provider::default().reply(Protocol::Chat, &[hi.clone(), last]), Err(expected));
    }
}

#[test]
fn every_providers_too_long_is_put_in_anthropics_words() {
    let expected = Excess { tokens: 50_000, window: 200_000 };
    let nested =
        json!({ "error": { "message": "maximum context length is 32,768 tokens, got 40,000" } });
    for (body, tokens, window) in [
        (
            json!({ "error": { "message": "Provider returned error", "metadata": { "raw": nested.to_string() } } }),
            40_000,
            32_768,
        ),
        (
            json!({ "error": { "message": "request (9000 tokens) exceeds the available context size (8192 tokens)" } }),
            9_000,
            8_192,
        ),
        (
            json!([{ "error": { "message": "The input token count (150000) exceeds the maximum number of tokens allowed (131072)." } }]),
            150_000,
            131_072,
        ),
        (
            json!({ "message": "Prompt contains 140000 tokens and 0 draft tokens, too large for model with 131072 maximum context length" }),
            140_000,
            131_072,
        ),
        (json!({ "message": "Input is too long for requested model." }), 50_000, 45_000),
        (
            json!({ "message": "exceeded model token limit: 45000 (requested: 52000)" }),
            52_000,
            45_000,
        ),
    ] {
        for status in [StatusCode::BAD_REQUEST, StatusCode::FORBIDDEN] {
            let error = read_error(status, body.to_string().as_bytes(), expected);
            assert_eq!(error.cause, Cause::TooLong(Some(Excess { tokens, window })));
        }
    }
}

#[test]
fn a_request_has_adapted_once_to_each_complaint() {
    let mut provider = Provider::default();
    let mut complain = |status, message| provider.has_adapted(&history(), status, message);
    assert!(!complain(429, "too many images") && !complain(400, "temperature is not supported"));
    for (status, message) in [
        (400, "Unrecognized request argument: reasoning_effort"),
        (500, "image input is not supported"),
        (400, "reasoning_content is missing in assistant tool call message"),
    ] {
        assert!(complain(status, message) && !complain(status, message), "{message}");
    }
    assert!(complain(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."));
    assert!(complain(400, "max_completion_tokens is too large"));
    let request = provider.chat(history());
    assert_eq!(
        (request.get("reasoning_effort"), &request["max_completion_tokens"]),
        (None, &json!(16_000))
    );
    assert!(
        request["messages"][5]["content"].is_string()
            && request["messages"][2]["reasoning_content"].is_string()
    );
}

#[test]
fn the_output_limit_in_an_error_is_not_taken_for_the_window() {
    let message = "'max_tokens' is too large: 32000. This model's maximum context length is 131072 \
        tokens and your request has 100500 input tokens";
    let expected = Excess { tokens: 100_000, window: 200_000 };
    let error = read_error(StatusCode::BAD_REQUEST, message.as_bytes(), expected);
    assert_eq!(error.message, "prompt is too long: 131073 tokens > 131072 maximum");
}

#[test]
fn one_bad_image_is_not_held_against_the_next() {
    for (message, lasts) in [("image exceeds 5 MB", false), ("image input is not supported", true)]
    {
        let mut provider = Provider::default();
        assert!(provider.has_adapted(&history(), 400, message));
        let quirks = provider.quirks;
        assert_eq!((quirks.takes_media(), quirks.lasting().takes_media()), (false, !lasts));
    }
}
