//! The report from Claude Code's transcripts, before the first `run`.

use serde_json::{Value, json};

use crate::usage::{ago, assert_near, dollars, list, new_home, number, recent, report};

/// A reply of so many minutes ago, with 100 tokens of output.
fn reply(minutes: i64, read: u64, written: u64) -> Value {
    let usage = json!({
        "input_tokens": 0, "output_tokens": 100,
        "cache_read_input_tokens": read, "cache_creation_input_tokens": written,
    });
    json!({
        "type": "assistant", "timestamp": ago(minutes), "sessionId": "first", "cwd": "/code/shop",
        "requestId": format!("req_{minutes}"),
        "message": { "id": format!("msg_{minutes}"), "model": "claude-opus-5-6", "usage": usage },
    })
}

fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

/// The cache expires before the third reply, and the model changes before the fourth.
fn session() -> Vec<Value> {
    let prompt = json!({ "type": "user", "message": { "content": "Fix the cart" } });
    let mut switched = reply(29, 0, 320_000);
    switched["message"]["model"] = "claude-sonnet-5-6".into();
    vec![
        prompt,
        reply(41, 0, 100_000),
        reply(40, 100_000, 200_000),
        reply(30, 0, 310_000),
        switched,
    ]
}

#[test]
fn each_token_has_one_cause_at_its_own_price() {
    let home = new_home();
    home.write(".claude/projects/shop/first.jsonl", lines(&session()));
    let report = recent(&home);
    for (cause, expected) in [
        ("rereading", 0.1 * 0.2),
        ("new-input", 0.31 * 5.0 + 0.01 * 2.5),
        ("output", 0.0003 * 20.0 + 0.0001 * 10.0),
        ("miss-expired", 0.3 * 5.0),
        ("miss-model-changed", 0.31 * 2.5),
    ] {
        assert_near(dollars(&report, cause), expected, 1e-9);
    }
    assert_eq!([&report["source"], &report["events"][0]["cause"]], ["transcripts", "miss-expired"]);
    assert_eq!(report["events"][0]["time"], json!(ago(30)));
    assert_eq!(report["events"][0]["label"]["title"], "Fix the cart");
    assert!(list(&report["remedies"]).iter().any(|it| it["command"] == "/model"));
    assert!(!home.paths.ledger().exists() && home.gateway_pid().is_none());
}

#[test]
fn a_reply_counts_once_over_its_lines_and_in_a_fork() {
    let home = new_home();
    // The first line of a reply may lack part of its output, and of what it wrote to the cache.
    let mut early = reply(40, 100_000, 0);
    early["message"]["usage"]["output_tokens"] = 1.into();
    let parent = [reply(41, 0, 100_000), early, reply(40, 100_000, 500)];
    let (mut own, mut subagent) = (reply(39, 100_500, 500), reply(38, 0, 20_000));
    own["sessionId"] = "second".into();
    subagent["agentId"] = "helper".into();
    home.write(".claude/projects/shop/first.jsonl", lines(&parent));
    home.write(".claude/projects/shop/first/subagents/helper.jsonl", lines(&[subagent]));
    home.write(".claude/projects/shop/second.jsonl", lines(&parent) + &lines(&[own]));

    let all = recent(&home);
    assert_eq!([&all["total"]["requests"], &all["total"]["sessions"]], [4, 2]);
    let tokens = &all["total"]["tokens"];
    assert_eq!([&tokens["output"], &tokens["cache_write_5m"]], [400, 121_000]);
    assert_near(dollars(&all, "subagents"), 0.02 * 5.0 + 0.0001 * 20.0, 1e-9);
    assert_eq!(report(&home, &["--session", "second"])["total"]["requests"], 1);
}

#[test]
fn a_relay_that_gives_every_reply_one_id_loses_none() {
    let home = new_home();
    let mut replies = [reply(41, 0, 1_000), reply(40, 1_000, 500), reply(40, 1_000, 500)];
    for reply in &mut replies {
        (reply["requestId"], reply["message"]["id"]) = (Value::Null, "same".into());
    }
    home.write(".claude/projects/shop/first.jsonl", lines(&replies));
    assert_eq!(recent(&home)["total"]["requests"], 2);
}

#[test]
fn the_way_a_file_is_saved_changes_nothing_and_damage_is_counted() {
    let mut values = session();
    // This line is longer than the buffer through which files are read.
    values[2]["message"]["content"] = "word ".repeat(40_000).into();
    let text = lines(&values);
    let windows = format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n"));
    let damage = "{\"cut\nnot JSON\n{\"type\":\"assistant\",\"message\":{\"usage\":7}}\n";
    let read = |contents: &[u8]| {
        let home = new_home();
        home.write(".claude/projects/shop/first.jsonl", contents);
        let report = recent(&home);
        [report["by_cause"].clone(), report["skipped"]["damaged_lines"].clone()]
    };
    let [expected, _] = read(text.as_bytes());
    for (contents, damaged) in [
        (windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), 0),
        (windows.into_bytes(), 0),
        (text.trim_end().into(), 0),
        (format!("{text}{{\"type\":\"assi").into_bytes(), 0),
        (format!("{damage}{text}").into_bytes(), 3),
    ] {
        assert_eq!(read(&contents), [expected.clone(), damaged.into()]);
    }
}

#[test]
fn a_subscribers_period_starts_with_the_first_request_after_the_last_period() {
    let home = new_home();
    let mut replies = [400, 200, 90, 10].map(|minutes| reply(minutes, 0, 50_000));
    for reply in &mut replies {
        reply["message"]["usage"]["cache_creation"] =
            json!({ "ephemeral_1h_input_tokens": 50_000 });
    }
    home.write(".claude/projects/shop/first.jsonl", lines(&replies));
    let report = report(&home, &[]);
    assert_eq!(
        [&report["period"]["since"], &report["total"]["requests"]],
        [&json!(ago(90)), &json!(2)]
    );
    assert_eq!([&report["limit"], &report["total"]["share"]], [&Value::Null; 2]);
}

#[test]
fn a_model_with_no_price_is_left_out_aloud_and_a_title_is_masked() {
    let home = new_home();
    let key = format!("sk-ant-api03-{}", "madeUp123".repeat(10));
    let text = lines(&session()).replace("claude-sonnet-5-6", "homemade");
    home.write(".claude/projects/shop/first.jsonl", text.replace("Fix the cart", &key));
    let report = recent(&home);
    assert_eq!(report["total"]["unpriced_requests"], 1);
    assert!(number(&report["total"]["dollars"]) > 0.0 && !report.to_string().contains("madeUp"));
    let screen = home.run(&["usage", "--days", "2"]).ok();
    assert!(screen.contains("Left out: 1 request with no price"), "{screen}");
}
