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
            let turn = format!("{thread:0>8}-0000-7000-8000-{t:012}");
            let start =
                json!({ "type": "task_started", "turn_id": turn, "model_context_window": usable });
            text += &line(t, "event_msg", start);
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

fn tokens(rows: &[Row]) -> u64 {
    rows.iter().map(|(.., context)| context).sum()
}

/// The lines of `text` that have none of these words.
fn without_lines(text: &str, words: &[&str]) -> String {
    text.split_inclusive('\n').filter(|line| !words.iter().any(|it| line.contains(it))).collect()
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
    let home = home();
    home.write("project/a.jsonl", rollout(Form::Records, 828_400, &long_session()));
    let report = report(&home, &["a.jsonl", "--window", "272k"]);
    assert_eq!([&report["with"]["pauses"], &report["without"]["pauses"]], [0, 2]);
    assert_eq!(report["without"]["smallest_summary"], 246_000);
}

#[test]
fn a_context_that_falls_is_followed() {
    let home = home();
    // A reply with web searches counts their pages as input, and the next request is small again.
    let searches = |first: i64| -> Vec<Row> {
        let pages = |n: i64| if n % 10 == first { 60_000 } else { 0 };
        (0..40).map(|n| (n * 20, n == 0, 20_000 + n as u64 * 1_000 + pages(n))).collect()
    };
    // A new turn drops the reasoning of the turn before it.
    let turns = (0..40).map(|n| (n * 20, n % 5 == 0, 20_000 + (n * 500 + n % 5 * 2_000) as u64));
    for rows in [searches(5), searches(0), turns.collect()] {
        for bill in bills(&home, "a.jsonl", rollout(Form::Counts, 258_400, &rows)) {
            assert_eq!([&bill["context_tokens"], &bill["summaries"]], [tokens(&rows), 0]);
        }
    }
}

#[test]
fn a_fall_saves_nothing_that_a_summary_has_already_replaced() {
    let home = home();
    home.set(&[("compaction.threshold", "100k")]);
    // The last request's size with the gateway, after a swap that has left 4,000 tokens of tail.
    let last = |context: u64| {
        let rows = [(0, true, 20_000), (10, false, 120_000), (200, false, 124_000)];
        let sent = |rows: &[Row]| {
            let [with, _] = bills(&home, "a.jsonl", rollout(Form::Records, 258_400, rows));
            with["context_tokens"].as_u64().unwrap()
        };
        sent(&[&rows[..], &[(210, true, context)]].concat()) - sent(&rows)
    };
    assert!(last(124_000) < 70_000);
    assert_eq!(last(124_000) - last(121_000), 3_000);
    assert_eq!(last(110_000), last(90_000));
}

#[test]
fn a_swap_has_codexs_measured_sizes() {
    let home = home();
    home.set(&[("compaction.threshold", "100k")]);
    let rows =
        [(0, true, 20_000), (10, false, 120_000), (200, false, 120_000), (210, false, 120_000)];
    let [with, _] = bills(&home, "a.jsonl", rollout(Form::Records, 258_400, &rows));
    // The opening, the summary, 2.3% of what it covers, and then a tenth of the files to read again.
    let swapped = 20_000 + 4_500 + 2_300;
    assert_eq!(with["context_tokens"], tokens(&rows[..2]) + swapped + (swapped + 1_600));
}

#[test]
fn codex_alone_compacts_where_its_rollout_did() {
    let home = home();
    home.set(&[("compaction.threshold", "200k")]);
    let rows: Vec<Row> =
        (0..120).map(|n| (n * 20, n == 0, 23_000 + n as u64 % 100 * 2_300)).collect();
    let compacted = |rows: &[Row]| {
        let text = rollout(Form::Records, 258_400, rows);
        let next = text.find(&line(2_002, "", json!(0))[..36]).unwrap();
        text[..next].to_owned() + &line(2_000, "compacted", json!({})) + &text[next..]
    };
    // This rollout has passed 90% of its window before it compacts.
    let [with, without] = bills(&home, "a.jsonl", compacted(&rows));
    assert_eq!([&without["context_tokens"], &without["pauses"]], [tokens(&rows), 1]);
    assert_eq!(with["pauses"], 0);
    let named = report(&home, &["a.jsonl", "--model", "gpt-6.3-astra", "--window", "272k"]);
    assert_eq!(named["without"], without);

    // The files that Codex read again after it are not read where a swap has spared it that.
    let sent =
        |rows| bills(&home, "a.jsonl", compacted(rows))[0]["context_tokens"].as_u64().unwrap();
    let sums = [101, 102, 103].map(|count| sent(&rows[..count]));
    let growth = (sums[2] - sums[1]) - (sums[1] - sums[0]);
    assert!(growth < 2_300 - 1_000, "{growth}");

    home.set(&[("compaction.threshold", "400k"), ("idle.mode", "off")]);
    let early: Vec<Row> =
        rows.iter().map(|&(t, is_prompt, context)| (t, is_prompt, context / 3)).collect();
    for bill in bills(&home, "a.jsonl", compacted(&early)) {
        assert_eq!([&bill["context_tokens"], &bill["pauses"]], [tokens(&early), 1]);
    }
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
fn a_request_is_billed_once_and_to_its_own_thread_however_a_subagent_repeats_it() {
    let rows = [(0, true, 20_000), (10, false, 30_000), (50, true, 40_000), (60, false, 50_000)];
    let header = meta(json!({ "id": "a", "source": "cli" }));
    let spawned = json!({ "subagent": { "thread_spawn": { "parent_thread_id": "a" } } });
    let child = meta(json!({ "id": "b", "source": spawned }));
    for form in [Form::Counts, Form::Records] {
        let copy = requests(form, "a", 258_400, &rows[..2]);
        // The child's totals go on from its parent's.
        let own = requests(form, "b", 258_400, &rows).split_off(copy.len());
        let last_count = copy.split_inclusive('\n').next_back().unwrap();
        let (start, rest) = own.split_at(own.find('\n').unwrap() + 1);
        let turn_lines = ["task_started", "turn_context"];
        for (name, lines) in [
            ("all", format!("{header}{copy}{own}")),
            ("no header", format!("{copy}{own}")),
            ("no records", without_lines(&copy, &["token_usage_record"]) + &own),
            ("no replies", without_lines(&copy, &["response_item"]) + &own),
            ("no turns", without_lines(&copy, &turn_lines) + &own),
            ("the last count again", format!("{start}{last_count}{rest}")),
        ] {
            let home = home();
            // The parent's file is the younger, as after Codex has packed it.
            home.write(".codex/sessions/1.jsonl", format!("{child}{lines}"));
            home.write(".codex/sessions/2.jsonl", format!("{header}{copy}"));
            let report = report(&home, &[]);
            for (totals, rows) in [(&report, &rows[..2]), (&report["subagents"], &rows[2..])] {
                let counts = [&totals["requests"], &totals["without"]["context_tokens"]];
                assert_eq!(counts, [2, tokens(rows)], "{name}");
            }
        }
    }
}

#[test]
fn copies_are_known_without_any_header_or_without_ids_of_turns() {
    let rows = [(0, true, 20_000), (10, false, 30_000), (50, true, 40_000)];
    let lines = |rows| requests(Form::Counts, "a", 258_400, rows);
    let early = |rows| lines(rows).replace("-0000-7000-8000-", "");
    let fork = meta(json!({ "id": "b", "forked_from_id": "a" }));
    for files in [
        [lines(&rows[..2]), lines(&rows)],
        [meta(json!({ "id": "a" })) + &early(&rows[..2]), fork + &early(&rows)],
    ] {
        let home = home();
        home.write(".codex/sessions/1.jsonl", &files[0]);
        home.write(".codex/sessions/2.jsonl", &files[1]);
        let report = report(&home, &[]);
        assert_eq!([&report["requests"], &report["copied_requests"]], [3, 2]);
    }
}

#[test]
fn requests_that_only_have_the_same_sizes_are_all_billed() {
    let home = home();
    // Subagents with one prompt start alike, and some servers report one size for every request.
    let rows = [(0, true, 20_000), (10, false, 20_000), (20, false, 20_000)];
    for id in ["b", "c"] {
        let header = json!({ "id": id, "parent_thread_id": "a", "source": { "subagent": {} } });
        let text = meta(header) + &requests(Form::Counts, id, 258_400, &rows);
        home.write(&format!(".codex/sessions/{id}.jsonl"), text);
    }
    assert_eq!(report(&home, &[])["subagents"]["requests"], 6);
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
