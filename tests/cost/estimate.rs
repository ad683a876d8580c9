//! `pauseless estimate` and `pauseless stats`, through the real binary.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use config::models::Models;
use engine::cost::Usage;
use serde_json::{Value, json};
use store::ledger::{Entry, Kind, Ledger};
use testkit::Home;

struct User(Home);

impl User {
    fn new() -> Self {
        // These commands send no request.
        Self(Home::new("http://upstream.invalid"))
    }

    fn save(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.0.write(&format!("project/{name}"), contents);
    }

    fn text(&self, args: &[&str]) -> String {
        self.0.run(args).ok()
    }

    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[args, &["--json"]].concat())).unwrap()
    }

    fn error(&self, args: &[&str]) -> String {
        self.0.run(args).failed()
    }

    /// The bills of one file, with and without the gateway.
    fn bills(&self, name: &str, contents: impl AsRef<[u8]>, options: &[&str]) -> [Value; 2] {
        self.save(name, contents);
        let report = self.json(&[&["estimate", name], options].concat());
        [report["with"].clone(), report["without"].clone()]
    }
}

/// Seconds from the start, whether a prompt sent it, and the context.
type Row = (u32, bool, u32);

fn trace(rows: &[Row]) -> String {
    let mut text = "t,dur,kind,context,output,ttl,model,compacted\n".to_owned();
    for (t, prompt, context) in rows {
        let kind = if *prompt { "prompt" } else { "tool" };
        writeln!(text, "{t}.0,2.0,{kind},{context},100,3600,claude-opus-5-5,").unwrap();
    }
    text
}

fn transcript(rows: &[Row]) -> String {
    let mut text = String::new();
    for (t, prompt, context) in rows {
        let time = |late: u32| jiff::Timestamp::from_second((t + late).into()).unwrap();
        let content =
            if *prompt { json!("a \"tool_result\"") } else { json!([{ "type": "tool_result" }]) };
        let user =
            json!({ "type": "user", "timestamp": time(0), "message": { "content": content } });
        writeln!(text, "{user}").unwrap();
        for (late, output) in [(1, 1), (2, 100)] {
            let usage = json!({
                "cache_read_input_tokens": context - 9,
                "cache_creation_input_tokens": 9,
                "cache_creation": { "ephemeral_1h_input_tokens": 9 },
                "output_tokens": output,
            });
            let message =
                json!({ "id": format!("msg_{t}"), "model": "claude-opus-5-5", "usage": usage });
            let reply = json!({ "type": "assistant", "timestamp": time(late), "message": message });
            writeln!(text, "{reply}").unwrap();
        }
    }
    text
}

/// 300 requests that grow to 620k tokens, with a tool call of three hours in the middle.
fn long_session() -> Vec<Row> {
    (0..300).map(|n| (n * 20 + n / 150 * 10_800, n % 100 == 0, 20_000 + n * 2_000)).collect()
}

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/transcripts")
}

fn mills(dollars: &Value) -> i64 {
    (dollars.as_f64().unwrap() * 1_000.0).round() as i64
}

#[test]
fn a_short_session_costs_what_the_cost_model_says() {
    let rows = [(0, true, 20_000), (10, false, 100_000), (5_000, true, 110_000)];
    let [with, without] = User::new().bills("a.csv", trace(&rows), &[]);
    // Writes at $8 and reads at $0.20 a million. Alone, the third request finds the cache cold.
    assert_eq!(mills(&without["dollars"]), 160 + (4 + 640) + 880);
    assert_eq!(mills(&with["dollars_if_closed"]), 160 + (4 + 640) + 20 + (20 + 80));
    let idle_reads = with["keep_warm_reads"].as_i64().unwrap() - 1;
    assert!(idle_reads > 0);
    assert_eq!(mills(&with["dollars"]), 924 + 22 * idle_reads);
}

#[test]
fn a_long_session_costs_less_and_a_small_window_loses_its_pauses() {
    let user = User::new();
    let [with, without] = user.bills("a.csv", trace(&long_session()), &[]);
    assert!(mills(&with["dollars"]) < mills(&without["dollars"]) * 6 / 10);
    assert_eq!((&with["summaries"], &with["smallest_summary"]), (&json!(5), &json!(140_000)));

    let [with, without] = user.bills("a.csv", trace(&long_session()), &["--window", "200k"]);
    assert_eq!((&with["pauses"], &without["pauses"]), (&json!(0), &json!(4)));
}

#[test]
fn the_break_even_size_follows_the_billing_and_never_falls_below_the_floor() {
    let user = User::new();
    let first_summary = |growth: u32, billing: &str| {
        let rows: Vec<Row> = (0..600).map(|n| (n * 20, n == 0, 20_000 + n * growth)).collect();
        let [with, _] = user.bills("a.csv", trace(&rows), &["--billing", billing]);
        with["smallest_summary"].as_u64().unwrap()
    };
    assert_eq!(first_summary(200, "key"), 120_000);
    // 51k + sqrt(2 * 2k * $0.29 / $0.20 a million), and on a plan $0.24 / $0.044 a million.
    assert_eq!([first_summary(2_000, "key"), first_summary(2_000, "plan")], [128_000, 200_000]);
}

#[test]
fn a_swap_grows_with_its_history_and_is_followed_by_reading_files_again() {
    let user = User::new();
    user.0.set(&[("compaction.threshold", "100k"), ("idle.mode", "off")]);
    // Twice the context grows by 100k at once, and then stays as it is for 100 requests.
    let context = |n: u32| 20_000 + n.div_ceil(100) * 100_000;
    let rows: Vec<Row> = (0..=200).map(|n| (n * 100, n == 0, context(n))).collect();
    let bill = |count: usize| user.bills("a.csv", trace(&rows[..count]), &[])[0].clone();
    let sent = |n: usize| {
        let [before, after] = [n, n + 1].map(|count| bill(count)["context_tokens"].as_u64());
        after.unwrap() - before.unwrap()
    };
    // The opening, the summary, and 4.7% of what it covers.
    let first = 20_000 + 4_500 + 4_700;
    assert_eq!([sent(2), sent(3), sent(100)], [first, first + 1_100, first + 11_000]);
    // The second also has the first one's findings.
    assert_eq!(sent(102), 20_000 + 4_500 + 211_000 * 47 / 1_000 + 2_000);
    // A summary reads 120k tokens at $0.20 a million, and writes 5,500 at $20.
    assert_eq!(mills(&bill(2)["dollars"]), 160 + (4 + 800) + (24 + 110));
}

#[test]
fn the_users_settings_are_what_is_replayed() {
    let user = User::new();
    user.0.set(&[("compaction.threshold", "500k"), ("idle.mode", "off")]);
    let [with, _] = user.bills("a.csv", trace(&long_session()), &[]);
    assert_eq!((&with["smallest_summary"], &with["keep_warm_reads"]), (&json!(500_000), &json!(0)));
}

#[test]
fn a_session_gives_the_same_bills_however_it_is_saved() {
    let user = User::new();
    let (csv, lines) = (trace(&long_session()), transcript(&long_session()));
    let expected = user.bills("a.csv", &csv, &[]);
    let windows = |text: &str| format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n"));
    let utf16 = |text: &str| windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, contents) in [
        ("b.jsonl", lines.clone().into_bytes()),
        ("c.JSONL", windows(&lines).into_bytes()),
        ("d.jsonl", utf16(&lines)),
        ("e.CSV", windows(&csv.to_uppercase()).into_bytes()),
        ("f.csv", csv.replace(',', "; ").into_bytes()),
        ("g.csv", utf16(&csv.replace(',', "\t"))),
    ] {
        assert_eq!(user.bills(name, contents, &[]), expected, "{name}");
    }
}

#[test]
fn damaged_and_foreign_lines_are_counted_and_change_nothing() {
    let user = User::new();
    let clean = transcript(&long_session());
    let expected = user.bills("a.jsonl", &clean, &[]);
    let (start, rest) = clean.split_at(clean.find('\n').unwrap() + 1);
    let noise: [&[u8]; _] = [
        start.as_bytes(),
        b"{\"type\":\"novel\",\"message\":7,\"timestamp\":[]}\n",
        b"{\"type\":\"attachment\",\"text\":\"\\ud800\"}\n",
        b"[1]\n\xff\x00\n",
        b"{\"type\":\"assistant\",\"message\":{\"usage\":{\"input_tokens\":-1}}}\n",
        b"{\"type\":\"user\",\"text\":\"",
        &vec![b'x'; 17 << 20],
        b"\"}\n",
        rest.as_bytes(),
        b"{\"type\":\"assistant\",\"mess",
    ];
    assert_eq!(user.bills("b.jsonl", noise.concat(), &[]), expected);
    let skipped = json!({
        "repeated_lines": 300, "unbilled_replies": 0, "other_lines": 2, "unreadable_lines": 5,
    });
    assert_eq!(user.json(&["estimate", "b.jsonl"])["skipped"], skipped);
    // A line of media and one that is still being written are no damage.
    assert!(user.text(&["estimate", "b.jsonl"]).contains("since they are damaged: 3."));
}

#[test]
fn sidechains_within_a_transcript_are_conversations_of_their_own() {
    let user = User::new();
    let main = transcript(&long_session());
    let mut mixed = String::new();
    for (index, line) in main.lines().enumerate() {
        writeln!(mixed, "{line}").unwrap();
        // Two sidechains take turns, and each line names the one two before it as its parent.
        let mut side: Value = serde_json::from_str(line).unwrap();
        side["isSidechain"] = true.into();
        side["uuid"] = index.to_string().into();
        side["parentUuid"] = index.checked_sub(2).map(|parent| parent.to_string()).into();
        side["message"]["id"] = format!("side_{index}").into();
        writeln!(mixed, "{side}").unwrap();
    }
    assert_eq!(user.bills("b.jsonl", mixed, &[]), user.bills("a.jsonl", main, &[]));
    let subagents = &user.json(&["estimate", "b.jsonl"])["subagents"];
    assert_eq!((&subagents["conversations"], &subagents["requests"]), (&json!(2), &json!(600)));
}

#[test]
fn the_real_clients_transcripts_count_each_request_once() {
    let user = User::new();
    assert!(user.0.run(&["estimate"]).failed().contains("Claude Code has no past sessions in"));
    std::fs::create_dir(user.0.root.join(".claude")).unwrap();
    std::os::unix::fs::symlink(samples(), user.0.root.join(".claude/projects")).unwrap();
    let report = user.json(&["estimate"]);
    assert_eq!((&report["requests"], &report["copied_requests"]), (&json!(8), &json!(6)));
    // Which file is billed for a shared request depends on the order in which they were created.
    let sessions = report["sessions"].as_array().unwrap().iter();
    assert_eq!(sessions.map(|session| session["requests"].as_u64().unwrap()).sum::<u64>(), 8);
    assert_eq!(report["subagents"]["requests"], 2);
    assert_eq!(report["subagents"]["with"]["keep_warm_reads"], 0);
    assert_eq!(report["skipped"]["unreadable_lines"], 0);
    assert_eq!(report["skipped"]["unbilled_replies"], 2);

    // 22,003 tokens, then 2,000 more a request. Another window has no `/compact`, and the last
    // reply's 50 stand for what was added across it.
    let session = user.json(&["estimate", "../.claude/projects/session.jsonl", "--window", "500k"]);
    let growth = [0, 2_000, 4_000, 6_000, 6_050, 8_050];
    assert_eq!(session["without"]["context_tokens"], 6 * 22_003 + growth.iter().sum::<u32>());
    let text = user.text(&["estimate"]);
    assert!(text.starts_with("Claude Code sessions: ") && !text.contains("left out"), "{text}");
}

#[test]
fn the_clients_compactions_are_replayed_as_recorded_unless_the_window_is_another() {
    let user = User::new();
    user.0.set(&[("compaction.threshold", "200k")]);
    let rows: Vec<Row> = (0..120).map(|n| (n * 20, n == 0, 20_000 + n % 100 * 3_000)).collect();
    let recorded: u32 = rows.iter().map(|(.., context)| context).sum();
    let session = |trigger: &str| {
        let boundary = json!({
            "type": "system", "subtype": "compact_boundary", "compactMetadata": { "trigger": trigger },
        });
        format!("{}{boundary}\n{}", transcript(&rows[..100]), transcript(&rows[100..]))
    };
    // A swap spares the client its own compaction, and not one that the user types.
    for (trigger, pauses) in [("auto", 0), ("manual", 1)] {
        let [with, without] = user.bills("a.jsonl", session(trigger), &[]);
        assert_eq!([&without["context_tokens"], &without["pauses"]], [recorded, 1], "{trigger}");
        assert_eq!(with["pauses"], pauses, "{trigger}");
        let csv = trace(&rows).replace(
            "2000.0,2.0,tool,20000,100,3600,claude-opus-5-5,",
            &format!("2000.0,2.0,tool,20000,100,3600,claude-opus-5-5,{trigger}"),
        );
        assert_eq!(user.bills("a.csv", csv, &[]), [with, without], "{trigger}");
    }
    let [_, without] = user.bills("a.jsonl", session("auto"), &["--window", "1M"]);
    assert!(without["pauses"] == 0 && without["context_tokens"].as_u64() > Some(recorded.into()));
}

#[test]
fn the_saving_is_also_given_as_a_share_of_the_whole_cost() {
    let user = User::new();
    let talkative = trace(&long_session()).replace(",100,3600,", ",2000,3600,");
    let bills = user.bills("a.csv", talkative, &["--billing", "key"]);
    // 300 replies of 2,000 tokens, at $20 a million.
    for bill in &bills {
        assert_eq!(mills(&bill["dollars_with_output"]) - mills(&bill["dollars"]), 12_000);
    }
    let [with, without] = bills.map(|bill| bill["dollars"].as_f64().unwrap());
    let shares = [without, without + 12.0].map(|cost| 100.0 * (without - with) / cost);
    let [of_context, of_whole] = shares.map(|share| format!("{share:.1}%"));
    let saved = format!("would have saved ${:.2}", without - with);

    let text = user.text(&["estimate", "a.csv", "--billing", "key"]);
    let lines = format!(
        "pauseless {saved} ({of_context}).\nOf the whole cost, with output, it {saved} ({of_whole})."
    );
    assert!(text.contains(&lines), "{text}");
    let table = user.text(&["estimate", "a.csv", "--billing", "key", "--compare"]);
    assert!(table.contains(&format!("{of_context}{of_whole:>10}")), "{table}");
}

#[test]
fn a_key_and_a_plan_each_have_their_own_cache_and_prices() {
    let user = User::new();
    let rows = [(0, true, 20_000), (10, false, 100_000), (1_000, true, 110_000)];
    let alone =
        |billing| mills(&user.bills("a.csv", trace(&rows), &["--billing", billing])[1]["dollars"]);
    // Writes at $5 and reads at $0.20 a million, and the third request finds the cache cold.
    assert_eq!(alone("key"), 100 + (4 + 400) + 550);
    // Writes at $4 and reads at $0.044, and it finds the cache warm.
    assert_eq!(alone("plan"), 80 + (1 + 320) + (4 + 40));
    user.0.set(&[("plan.cache_read", "0.05"), ("plan.cache_write", "2")]);
    assert_eq!(alone("plan"), mills(&user.json(&["estimate", "a.csv"])["without"]["dollars"]));
    assert!(user.error(&["config", "set", "plan.cache_read", "-1"]).contains("is not a weight"));
}

#[test]
fn the_text_also_gives_the_figure_for_the_likely_billing() {
    let user = User::new();
    for (ttl, billing, name) in [(",3600,", "plan", "a plan"), (",300,", "key", "an API key")] {
        user.save("a.csv", trace(&long_session()).replace(",3600,", ttl));
        let billed = user.text(&["estimate", "a.csv", "--billing", billing]);
        let figure = billed.lines().find_map(|line| line.strip_prefix("pauseless ")).unwrap();
        let text = user.text(&["estimate", "a.csv"]);
        assert!(text.contains(&format!("On {name}, your likely billing, it {figure}")), "{text}");
    }
}

#[test]
fn each_compared_option_is_what_its_commands_set() {
    let user = User::new();
    user.save("a.csv", trace(&long_session()));
    let options = ["estimate", "a.csv", "--billing", "key", "--window", "500k"];
    let compare = || user.json(&[&options[..], &["--compare"]].concat());
    let table = compare();
    let rows = table["options"].as_array().unwrap();
    assert_eq!((&rows[1]["name"], rows.len()), (&json!("Threshold 150k"), 5));
    for (index, row) in rows.iter().enumerate() {
        for command in row["commands"].as_array().unwrap() {
            user.text(&command.as_str().unwrap().split(' ').skip(1).collect::<Vec<_>>());
        }
        assert_eq!(compare()["options"][index]["current"], true);
        if row["name"] == "Keep-warm alone" {
            assert!(row["with"]["keep_warm_reads"] != 0 && row["with"]["pauses"] == 1);
            assert_eq!(row["with"]["summaries"], table["without"]["summaries"]);
        } else {
            assert_eq!(user.json(&options)["with"], row["with"]);
        }
    }
    let text = user.text(&["estimate", "a.csv", "--compare"]);
    assert!(text.contains("  pauseless config set compaction.threshold 150k\n"), "{text}");
}

/// Changes each reply's message in a transcript.
fn with_replies(transcript: &str, change: impl Fn(&mut Value)) -> String {
    let changed = transcript.lines().map(|line| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        if line["type"] == "assistant" {
            change(&mut line["message"]);
        }
        format!("{line}\n")
    });
    changed.collect()
}

#[test]
fn neither_the_advisor_nor_a_relays_one_id_changes_the_requests() {
    let user = User::new();
    let plain = transcript(&long_session());
    let advised = with_replies(&plain, |message| {
        let one = message["usage"].clone();
        let read = one["cache_read_input_tokens"].as_u64().unwrap();
        message["usage"]["cache_read_input_tokens"] = (2 * read).into();
        message["usage"]["iterations"] =
            json!([one, { "type": "advisor_message", "input_tokens": read + 900 }, one]);
    });
    let one_id = with_replies(&plain, |message| message["id"] = "msg_1".into());
    let expected = user.bills("a.jsonl", &plain, &[]);
    assert_eq!(user.bills("b.jsonl", advised, &[]), expected);
    assert_eq!(user.bills("c.jsonl", one_id, &[]), expected);

    // The results of parallel tool calls stand between the lines of one reply.
    let lines: Vec<_> = transcript(&[(0, false, 20_000)]).lines().map(String::from).collect();
    user.save("d.jsonl", [1, 0, 2].map(|index| &*lines[index]).join("\n"));
    assert_eq!(user.json(&["estimate", "d.jsonl"])["requests"], 1);
}

#[test]
fn fast_mode_and_inference_in_the_us_cost_more() {
    let user = User::new();
    let alone = |name: &str, value: &str| {
        let text = with_replies(&transcript(&[(0, true, 100_000)]), |message| {
            message["usage"][name] = value.into();
        });
        mills(&user.bills("a.jsonl", text, &[])[1]["dollars"])
    };
    let costs = [alone("speed", "standard"), alone("speed", "fast"), alone("inference_geo", "us")];
    assert_eq!(costs, [800, 1_600, 880]);
}

#[test]
fn an_unknown_model_gets_no_dollars() {
    let user = User::new();
    let novel = trace(&long_session()).replace("claude-opus-5-5", "novel");
    let [with, without] = user.bills("a.csv", &novel, &[]);
    assert!(with["dollars"].is_null() && without["dollars"].is_null());
    assert!(with["summaries"].as_u64() > Some(0));
    let text = user.text(&["estimate", "a.csv"]);
    assert!(text.contains("known for novel:") && !text.contains('$'), "{text}");

    let as_opus = user.bills("a.csv", &novel, &["--model", "claude-opus-5-5"]);
    assert_eq!(as_opus, user.bills("b.csv", trace(&long_session()), &[]));
}

#[test]
fn bad_input_names_its_cause() {
    let user = User::new();
    assert!(user.error(&["estimate"]).contains(".claude/projects"));
    assert!(user.error(&["estimate", "--window", "200", "."]).contains("not a window"));
    user.save("notes.txt", "some words\n");
    assert!(user.error(&["estimate", "notes.txt"]).contains("found no requests in notes.txt"));

    let good = trace(&long_session()[..2]);
    for (from, to, cause) in [
        ("22000", "many", "line 3: `context` is \"many\""),
        ("22000", "22,000", "line 3: "),
        ("22000", "1e99", "line 3: `context`"),
        ("20.0", "NaN", "line 3: `t`"),
        ("3600", "60", "line 2: `ttl` is 60"),
        ("context", "size", "no `context` column"),
    ] {
        user.save("traces/bad.csv", good.replace(from, to));
        let error = user.error(&["estimate", "traces/bad.csv"]);
        assert!(error.contains("bad.csv") && error.contains(cause), "{error}");
    }
    // Within a folder, one bad file does not stop the rest.
    user.save("traces/good.csv", good);
    let report = user.json(&["estimate", "traces", "traces/good.csv"]);
    assert_eq!((&report["requests"], report["unread"].as_array().unwrap().len()), (&json!(2), 1));
}

#[test]
fn stats_shows_a_loss_as_a_loss_and_invents_no_dollars() {
    let user = User::new();
    let paths = &user.0.paths;
    assert!(user.text(&["stats"]).contains("No recorded request"));
    assert_eq!(user.json(&["stats"])["by_day"], json!([]));
    assert!(!paths.ledger().exists());

    let ledger = Ledger::open(paths).unwrap();
    for (session, model, kind, days_ago) in [
        ("one", "claude-opus-5-5", Kind::Turn, 3),
        ("one", "claude-opus-5-5", Kind::KeepWarm, 3),
        ("two\u{1b}[2J", "novel", Kind::Turn, 0),
    ] {
        ledger.record(Entry {
            started: jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days_ago),
            session: session.into(),
            model: model.into(),
            prices: Models::default().get(model, false).prices,
            kind,
            usage: Usage { cache_read: 500_000, ..Usage::default() },
            ..Entry::default()
        });
    }
    ledger.flush().unwrap();

    let text = user.text(&["stats"]);
    assert!(text.starts_with("pauseless lost $0.10 (100.0%)"), "{text}");
    assert!(text.contains("-$0.10") && text.contains("unknown") && !text.contains('\u{1b}'));
    let report = user.json(&["stats", "--by", "model"]);
    assert_eq!(mills(&report["total"]["saved_dollars"]), -100);
    assert!(report["by_model"][1]["dollars"].is_null() && report["by_day"].is_null());
    assert_eq!(user.json(&["stats", "--days", "2"])["total"]["requests"], 1);
    assert_eq!(user.json(&["stats", "--session", "on"])["total"]["keep_warm_reads"], 1);

    drop(ledger);
    std::fs::write(paths.ledger(), [7; 4096]).unwrap();
    assert!(user.error(&["stats"]).contains("ledger.db"));
}
