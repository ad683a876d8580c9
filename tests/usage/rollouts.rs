//! The report from Codex's rollouts, before the first `run`.

use std::ops::Range;

use serde_json::{Value, json};

use crate::usage::{ago, assert_near, dollars, new_home, number, recent, report};

fn line(minutes: i64, kind: &str, payload: Value) -> String {
    format!("{}\n", json!({ "timestamp": ago(minutes), "type": kind, "payload": payload }))
}

/// One turn of a thread. Request `n` is made `60 - n` minutes ago, adds 10k tokens, and brings the
/// five-hour reading to `2n` percent. Older versions write no records.
fn turn(thread: &str, requests: Range<i64>, has_records: bool) -> String {
    let id = format!("{thread:0>8}-0000-7000-8000-000000000000");
    let context = json!({ "turn_id": id, "model": "gpt-6.3-astra" });
    let mut text = line(60 - requests.start, "turn_context", context);
    for n in requests {
        let usage = json!({
            "input_tokens": n * 10_000, "cached_input_tokens": (n - 1) * 10_000, "output_tokens": 100,
        });
        if has_records {
            text +=
                &line(60 - n, "token_usage_record", json!({ "thread_id": thread, "usage": usage }));
        }
        let totals = json!({ "input_tokens": n * (n + 1) * 5_000, "output_tokens": n * 100 });
        let window = json!({ "used_percent": n * 2, "window_minutes": 300, "resets_at": ago(-240).as_second() });
        let count = json!({
            "type": "token_count", "rate_limits": { "primary": window },
            "info": { "total_token_usage": totals, "last_token_usage": usage },
        });
        text += &line(60 - n, "event_msg", count).repeat(2);
    }
    text
}

#[test]
fn a_rollout_gives_its_own_tokens_its_shares_and_its_pace() {
    for has_records in [false, true] {
        let home = new_home();
        let text = line(60, "session_meta", json!({ "id": "a" })) + &turn("a", 1..25, has_records);
        let packed = zstd::encode_all(text.as_bytes(), 1).unwrap();
        home.write(".codex/archived_sessions/a.jsonl.zst", packed);
        let report = report(&home, &[]);
        let (total, tokens) = (&report["total"], &report["total"]["tokens"]);
        assert_eq!(
            [&total["requests"], &tokens["input"], &tokens["cache_read"]],
            [24, 240_000, 2_760_000]
        );
        assert_eq!(report["period"]["until"], json!(ago(-240)));
        assert_near(number(&total["share"]), 0.48, 0.15);
        assert_eq!(
            [&report["pace"][0]["used"], &report["pace"][0]["outlook"]],
            [&json!(0.48), &json!("runs-out")]
        );
    }
}

#[test]
fn a_request_counts_once_however_a_subagent_repeats_it() {
    let header = line(60, "session_meta", json!({ "id": "a" }));
    let source = json!({ "subagent": { "thread_spawn": { "parent_thread_id": "a" } } });
    let child = line(60, "session_meta", json!({ "id": "b", "source": source }));
    for (parent_has_records, copy_has_records) in [(false, false), (true, true), (true, false)] {
        for copied_header in ["", &header] {
            let home = new_home();
            let (copy, own) =
                (turn("a", 1..4, copy_has_records), turn("b", 4..6, parent_has_records));
            let parent = turn("a", 1..4, parent_has_records);
            home.write(".codex/sessions/1.jsonl", format!("{header}{parent}"));
            home.write(".codex/sessions/2.jsonl", format!("{child}{copied_header}{copy}{own}"));
            let report = recent(&home);
            assert_eq!([&report["total"]["requests"], &report["total"]["sessions"]], [5, 1]);
            assert_eq!(report["total"]["tokens"]["input"], 50_000);
            assert!(dollars(&report, "subagents") > 0.0);
        }
    }
}

#[test]
fn a_forks_copies_are_known_without_their_parents_file() {
    let home = new_home();
    // An older fork writes its parent's lines at once, with the time of its own header.
    let copy = turn("a", 1..4, false);
    let copy =
        (1..4).fold(copy, |text, n| text.replace(&ago(60 - n).to_string(), &ago(57).to_string()));
    let header = line(57, "session_meta", json!({ "id": "b", "forked_from_id": "a" }));
    home.write(".codex/sessions/b.jsonl", header + &copy + &turn("b", 4..6, false));
    assert_eq!(recent(&home)["total"]["requests"], 2);
}

#[test]
fn a_thread_has_its_first_prompt_for_a_title_and_its_name_from_the_index() {
    let home = new_home();
    let content = json!([{ "type": "text", "text": "Fix the cart" }]);
    let item = json!({ "type": "UserMessage", "content": content });
    let prompt = line(60, "event_msg", json!({ "type": "item_completed", "item": item }));
    let header = line(60, "session_meta", json!({ "id": "a" }));
    home.write(".codex/sessions/a.jsonl", header + &prompt + &turn("a", 1..3, true));
    let names =
        ["basket", "cart"].map(|name| json!({ "id": "a", "thread_name": name }).to_string());
    home.write(".codex/session_index.jsonl", names.join("\n"));
    let report = report(&home, &["--session", "cart"]);
    let label = &report["sessions"][0]["label"];
    assert_eq!([&label["name"], &label["title"]], ["cart", "Fix the cart"]);
}
