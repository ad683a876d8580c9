//! `pauseless estimate` on Codex's rollouts.

use serde_json::{Value, json};
use testkit::Home;

/// Seconds from the start, whether a prompt sent it, and the context.
type Row = (i64, bool, u64);

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Records,
    /// As older versions write it.
    Counts,
}

fn line(second: i64, kind: &str, payload: Value) -> String {
    let time = jiff::Timestamp::from_second(second).unwrap();
    format!("{}\n", json!({ "timestamp": time, "type": kind, "payload": payload }))
}

fn meta(mut fields: Value) -> String {
    fields["cwd"] = "/work".into();
    line(0, "session_meta", fields)
}

/// `usable` is the window that Codex reports.
fn requests(form: Form, thread: &str, usable: u64, rows: &[Row]) -> String {
    let (mut text, mut total) = (String::new(), 0);
    for (index, &(t, is_prompt, context)) in rows.iter().enumerate() {
        let item = |t, item| line(t, "response_item", item);
        if is_prompt {
            text += &line(
                t,
                "event_msg",
                json!({ "type": "task_started", "model_context_window": usable }),
            );
            text += &line(t, "turn_context", json!({ "model": "gpt-6.3-astra" }));
            text += &item(t, json!({ "type": "message", "role": "user", "content": [] }));
        }
        let next = rows.get(index + 1).filter(|(_, is_prompt, _)| !is_prompt);
        text += &item(
            t + 2,
            match next {
                Some(_) => json!({ "type": "custom_tool_call", "input": "" }),
                None => json!({ "type": "message", "role": "assistant" }),
            },
        );
        let usage =
            json!({ "input_tokens": context, "cached_input_tokens": 9, "output_tokens": 100 });
        if form == Form::Records {
            let record = json!({ "thread_id": thread, "response_id": format!("resp_{t}"), "model": "gpt-6.3-astra", "usage": usage });
            text += &line(t + 2, "token_usage_record", record);
        }
        let end = next.map_or(t + 2, |(t, ..)| *t);
        text.extend(
            next.map(|_| item(end, json!({ "type": "custom_tool_call_output", "output": "" }))),
        );
        total += context;
        let info =
            json!({ "total_token_usage": { "input_tokens": total }, "last_token_usage": usage });
        text += &line(end, "event_msg", json!({ "type": "token_count", "info": info })).repeat(2);
    }
    text
}

fn rollout(form: Form, usable: u64, rows: &[Row]) -> String {
    meta(json!({ "id": "a", "source": "cli" })) + &requests(form, "a", usable, rows)
}

/// 300 requests that grow to 620k tokens.
fn long_session() -> Vec<Row> {
    (0..300).map(|n| (n * 20, n % 100 == 0, 20_000 + n as u64 * 2_000)).collect()
}

fn home() -> Home {
    Home::new("http://127.0.0.1:1")
}

fn report(home: &Home, args: &[&str]) -> Value {
    serde_json::from_str(&home.run(&[&["estimate", "--json"], args].concat()).ok()).unwrap()
}

fn bills(home: &Home, name: &str, contents: impl AsRef<[u8]>) -> [Value; 2] {
    home.write(&format!("project/{name}"), contents);
    let report = report(home, &[name]);
    assert_eq!(report["sessions"][0]["agent"], "codex", "{name}");
    [report["with"].clone(), report["without"].clone()]
}

#[test]
fn requests_have_openais_prices_cache_and_surcharge() {
    let home = home();
    let mills = |usable, rows: &[Row]| {
        let [_, without] = bills(&home, "a.jsonl", rollout(Form::Records, usable, rows));
        (without["dollars"].as_f64().unwrap() * 1_000.0).round() as u64
    };
    // Writes at $10 and reads at $0.40 a million. The cache outlasts 25 minutes, and not 35.
    let rows = [(0, true, 20_000), (1_500, true, 100_000), (3_600, true, 110_000)];
    assert_eq!(mills(258_400, &rows), 200 + (8 + 800) + 1_100);
    // Only a user who has raised the window gets past 272k, where all of a request costs double.
    assert_eq!(mills(828_400, &[(0, true, 20_000), (10, false, 300_000)]), 200 + 2 * (8 + 2_800));
}

#[test]
fn codex_alone_pauses_at_nine_tenths_of_its_window() {
    let [with, without] =
        bills(&home(), "a.jsonl", rollout(Form::Records, 258_400, &long_session()));
    assert_eq!((&with["pauses"], &without["pauses"]), (&json!(0), &json!(2)));
    assert_eq!(without["smallest_summary"], 246_000);
}

#[test]
fn a_session_gives_the_same_bills_however_it_is_saved() {
    let home = home();
    let text = rollout(Form::Records, 258_400, &long_session());
    let expected = bills(&home, "a.jsonl", &text);
    let windows = format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n"));
    for (name, contents) in [
        ("older.jsonl", rollout(Form::Counts, 258_400, &long_session()).into_bytes()),
        ("packed.jsonl.zst", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ("wide.JSONL", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("windows.txt", windows.into_bytes()),
        ("damaged.jsonl", format!("{{\"cut\n{text}{{\"timestamp\":").into_bytes()),
    ] {
        assert_eq!(bills(&home, name, contents), expected, "{name}");
    }
}

#[test]
fn forks_subagents_and_compactions_count_each_request_once() {
    let home = home();
    let rows = [(0, true, 20_000), (10, false, 30_000), (50, true, 40_000)];
    let save = |name: &str, text: String| {
        home.write(&format!(".codex/sessions/2027/01/01/{name}.jsonl"), text)
    };
    let compaction =
        json!({ "thread_id": "a", "response_id": "c", "usage": { "input_tokens": 31_000 } });
    let compaction = line(20, "token_usage_record", compaction) + &line(20, "compacted", json!({}));
    save("1", rollout(Form::Records, 258_400, &rows[..2]) + &compaction);
    let fork = meta(json!({ "id": "b", "history_base": { "thread_id": "a" } }));
    save("2", fork + &requests(Form::Records, "b", 258_400, &rows[2..]));
    let subagent = meta(json!({ "id": "c", "source": { "subagent": {} } }))
        + &meta(json!({ "id": "a", "source": "cli" }));
    save("3", subagent + &requests(Form::Records, "c", 258_400, &rows[2..]));
    // An older fork copies its parent's lines.
    let older = |rows| meta(json!({ "id": "d" })) + &requests(Form::Counts, "d", 258_400, rows);
    save("4", older(&rows[..2]));
    let packed = zstd::encode_all((meta(json!({ "id": "e" })) + &older(&rows)).as_bytes(), 1);
    home.write(".codex/archived_sessions/5.jsonl.zst", packed.unwrap());

    let report = report(&home, &[]);
    let counts =
        [&report["requests"], &report["copied_requests"], &report["subagents"]["requests"]];
    assert_eq!(counts, [6, 2, 1]);
    assert_eq!(report["without"]["context_tokens"], 2 * (20_000 + 30_000 + 40_000));
}

#[test]
fn both_agents_are_read_unless_one_is_named() {
    let home = home();
    let said = home.run(&["estimate", "--agent", "codex"]).failed();
    assert!(said.contains("Codex has no past sessions in") && !said.contains("Claude"), "{said}");
    home.write(".codex/sessions/a.jsonl", rollout(Form::Records, 258_400, &long_session()));
    home.write(".claude/projects/a.jsonl", include_str!("../../transcripts/session.jsonl"));

    let both = report(&home, &[]);
    assert_eq!(
        [&both["agents"]["claude"]["requests"], &both["agents"]["codex"]["requests"]],
        [6, 300]
    );
    assert_eq!(both["requests"], 306);
    let text = home.run(&["estimate"]).ok();
    assert!(
        text.contains("Claude Code sessions: 1") && text.contains("Codex sessions: 1"),
        "{text}"
    );
    assert_eq!(report(&home, &["--agent", "claude", ".."])["requests"], 6);
    let text = home.run(&["estimate", "--agent", "codex", "--compare"]).ok();
    assert!(text.contains("Codex alone") && !text.contains("likely billing"), "{text}");
}
