//! Stored checkpoints, views and archives are found by these digests, and a stored view must go
//! upstream as the same bytes. A line of `golden/*.txt` that changes orphans what users have stored,
//! so it may change only together with a migration.

use std::fmt::Write;
use std::path::Path;

use bytes::Bytes;
use conversation::view::{InsertedMessages, Layout, ViewedRequest};
use conversation::{Api, Digest, History};
use pauseless_claude::Messages;
use serde_json::{Value, json};

#[test]
fn every_shape_of_request_keeps_its_digests() {
    let reports = requests().map(|(name, body)| report(name, &body));
    assert_golden("requests", &reports.concat());
}

/// These bodies were recorded from Claude Code 2.1.358. The vendor's own texts in them are replaced
/// by placeholders, and the lists of tools are shortened.
#[test]
fn recorded_requests_keep_their_digests() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/recordings");
    let golden = std::fs::read_to_string(golden_file("recordings")).unwrap();
    let names = golden.lines().filter_map(|line| line.strip_prefix("== "));
    let reports = names.map(|name| {
        let recording = std::fs::read(folder.join(name)).unwrap();
        report(name, &serde_json::from_slice::<Value>(&recording).unwrap())
    });
    assert_golden("recordings", &reports.collect::<String>());
}

/// All that is stored of a request, and the bytes that stored views make of it.
fn report(name: &str, body: &Value) -> String {
    let history = History::read(&Messages, Bytes::from(body.to_string()), None).unwrap();
    let count = history.message_count();
    let mut out = format!("== {name}\nroot {}\n", hex(history.root()));
    for (place, messages) in history.places() {
        _ = writeln!(out, "place {messages} {} {:x}", hex(place), history.binding(messages));
    }
    for turn in history.turns() {
        _ = writeln!(out, "turn {} {}", turn.start, hex(turn.key));
    }
    for (key, messages) in history.chain(count) {
        _ = writeln!(out, "archive {messages:?} {}", hex(key));
    }
    for media in history.media(count) {
        _ = writeln!(out, "media {media:x}");
    }
    let Some(first) = history.turns().first() else { return out };
    let last = history.turns()[history.turns().len() - 1];
    for (form, stored) in [("text", STORED_TEXT), ("signed", STORED_SIGNED)] {
        let inserted: InsertedMessages = serde_json::from_str(stored).unwrap();
        for (place, sent, drop_thinking) in
            [(count, count, false), (count, count, true), (last.start, last.start, true)]
        {
            let layout = Layout { cut: first.start, start_index: place, drop_thinking };
            let headers = &Default::default();
            let view = ViewedRequest {
                headers,
                history: &history,
                inserted: &inserted,
                layout,
                count: sent,
            };
            let bytes = Messages.forward_request(view).body.joined();
            let digest = hex(Digest::of(&[&bytes]));
            _ = writeln!(out, "view {form} {place} {drop_thinking} {} {digest}", bytes.len());
        }
    }
    out
}

fn assert_golden(name: &str, actual: &str) {
    let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.txt"));
    std::fs::write(&copy, actual).unwrap();
    let expected = std::fs::read_to_string(golden_file(name)).unwrap();
    assert!(!expected.is_empty() && actual == expected, "{name}.txt differs from {copy:?}");
}

fn golden_file(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{name}.txt"))
}

fn hex(digest: Digest) -> String {
    format!("{:032x}", u128::from_be_bytes(digest.0))
}

fn requests() -> [(&'static str, Value); 9] {
    let marker = json!({ "type": "ephemeral", "ttl": "1h" });
    let text = |text: &str| json!({ "type": "text", "text": text });
    let marked = |mut block: Value| {
        block["cache_control"] = marker.clone();
        block
    };
    let user = |content: Value| json!({ "role": "user", "content": content });
    let assistant = |content: Value| json!({ "role": "assistant", "content": content });
    let system = |content: Value| json!({ "role": "system", "content": content });
    let effort = |content: Value| json!({ "role": "system", "content": content, "output_config": { "effort": "high" } });
    let thinking = json!({ "type": "thinking", "thinking": "", "signature": "c2lnbmVk" });
    let call = |id: &str, name: &str, input: Value| json!({ "type": "tool_use", "id": id, "name": name, "input": input });
    let result = |id: &str, content: Value| json!({ "type": "tool_result", "tool_use_id": id, "content": content });
    let media = |kind: &str, data: &str| json!({ "type": kind, "source": { "type": "base64", "media_type": "x/y", "data": data } });

    let reminder = text("<system-reminder>\nCLAUDE.md says: use tabs.\n</system-reminder>");
    let opening = user(json!([reminder, text("Fix the parser, s'il vous plaît. 世界")]));
    let environment = effort(json!("# Environment\nlinux"));
    let listing = call("toolu_1", "Bash", json!({ "timeout": 5, "command": "ls" }));
    let first_turn =
        [opening.clone(), environment.clone(), assistant(json!([text("Which  one?\n")]))];
    let after = |rest: &[Value]| [&first_turn[..], rest].concat();
    let command = |name: &str| {
        [
            text("<local-command-caveat>Do not answer.</local-command-caveat>"),
            text(&format!("<command-name>/{name}</command-name>\n<command-args></command-args>")),
            text("<local-command-stdout>Done</local-command-stdout>"),
        ]
    };
    let mut failed = result("toolu_1", json!("no such file"));
    failed["is_error"] = true.into();

    [
        ("first turn", vec![opening.clone(), effort(json!([marked(text("# Environment"))]))]),
        (
            "tool loop",
            after(&[
                user(json!("The JSON one.")),
                assistant(json!([thinking, listing])),
                user(json!([failed])),
                assistant(json!([thinking, text("Again."), call("toolu_2", "Read", json!({}))])),
                user(json!([marked(result("toolu_2", json!([text("fn main() {}")])))])),
            ]),
        ),
        (
            "subagent",
            vec![
                opening.clone(),
                environment.clone(),
                assistant(json!([thinking, listing])),
                user(json!([result("toolu_1", json!("a.rs"))])),
                system(json!([marked(text("The date has changed."))])),
            ],
        ),
        ("title", vec![user(json!([text("Name this session.")]))]),
        (
            "the client's compaction",
            after(&[
                user(json!("Go on.")),
                assistant(json!([thinking, marked(listing.clone())])),
                user(json!([
                    result("toolu_1", json!([text("a.rs")])),
                    text("CRITICAL: Respond with TEXT ONLY. Sum it up."),
                ])),
            ]),
        ),
        (
            "after the client's compaction",
            vec![
                user(json!("This session is being continued from a previous conversation.\nSo far…")),
                effort(json!([])),
                assistant(json!([text("Ready.")])),
                user(json!([&[reminder.clone()][..], &command("compact"), &[text("Next.")]].concat())),
                system(json!([marked(text("# Environment\nlinux"))])),
            ],
        ),
        (
            "tool search, and a change of model and effort",
            after(&[
                user(json!("Fetch it.")),
                assistant(json!([call("toolu_3", "ToolSearch", json!({ "query": "select:WebFetch" }))])),
                user(json!([
                    result("toolu_3", json!([{ "type": "tool_reference", "tool_name": "WebFetch" }])),
                    text("Tool loaded."),
                ])),
                assistant(json!("Loaded.")),
                user(json!([&command("model")[..], &[text("Now?")]].concat())),
                system(json!("The model has changed.")),
                assistant(json!([text("Yes.")])),
                user(json!([&command("effort")[..], &[marked(text("And now?"))]].concat())),
                effort(json!([])),
            ]),
        ),
        ("thread", vec![user(json!([marked(result("toolu_1", json!("a.rs")))]))]),
        (
            "media, and a message in mid-turn",
            after(&[
                user(json!([media("image", "aW1hZ2U="), text("See this."), text("[Image removed]")])),
                assistant(json!([{ "type": "redacted_thinking", "data": "eA==" }, listing])),
                user(json!([
                    result("toolu_1", json!([media("document", "cGRm"), text("Read.")])),
                    text("<system-reminder>\nThe user sent a new message while you were working:\nStop.\n</system-reminder>"),
                ])),
                assistant(json!([thinking])),
                user(json!([marked(text("Well?"))])),
            ]),
        ),
    ]
    .map(|(name, messages)| {
        let body = json!({
            "model": "claude-sonnet-5-6",
            "messages": messages,
            "system": [text("x-anthropic-billing-header: 1"), marked(text("You are an agent."))],
            "tools": [{ "name": "Bash", "input_schema": {} }, { "name": "WebFetch", "defer_loading": true }],
            "max_tokens": 128_000,
            "stream": true,
        });
        (name, body)
    })
}

/// Inserted messages as version 0.1.1 stores them.
const STORED_TEXT: &str = r#"{"lead":["{\"role\":\"user\",\"content\":[{\"type\":\"text\",\"text\":\"A summary.\"}]}","{\"role\":\"system\",\"content\":[{\"type\":\"text\",\"text\":\"linux\"}]}"],"insertion":[],"tools":[],"has_system_message":true,"signed":false}"#;
const STORED_SIGNED: &str = r#"{"lead":["{\"role\":\"assistant\",\"content\":[{\"type\":\"compaction\",\"content\":\"A summary.\",\"signature\":\"c2ln\"}]}"],"insertion":["{\"role\":\"user\",\"content\":[{\"type\":\"text\",\"text\":\"Restated.\"}]}"],"tools":["WebFetch"],"has_system_message":false,"signed":true}"#;
