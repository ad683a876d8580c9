//! The real Codex plays one thread twice: with its own compaction, and with a swap. Each line that
//! its compaction keeps must be in our request too. The thread has each kind of item that Codex's
//! source retains, so a version that keeps something new fails here. `scripts/e2e` runs this.

use regex::Regex;
use serde_json::{Value, json};
use sim::{Config, Kind, Record, Script, Sim};
use testkit::codex::Login;
use testkit::{Home, Ran, eventually};

use crate::codex::app_server::{Thread, text};
use crate::codex::support::{add_hook, noise_png};

#[test]
#[ignore = "needs the real client"]
fn a_swap_keeps_all_that_codexs_own_compaction_keeps() {
    let (native, ours) = std::thread::scope(|scope| {
        let native = scope.spawn(|| play(false));
        let ours = play(true);
        (native.join().unwrap(), ours)
    });
    for text in KEPT_BY_BOTH {
        assert!(native.contains(text), "the client no longer keeps {text:?}:\n{native}");
    }
    for text in KEPT_BY_BOTH.iter().chain(&KEPT_BY_US) {
        assert!(ours.contains(text), "lost {text:?}:\n{ours}");
    }
    for sent in [&native, &ours] {
        assert!(!sent.contains("step 0 call 0 line 9"), "nothing was summarised");
    }
    let is_lost = |line: &&str| !ours.contains(line) && !REWORDED.contains(line);
    let lost: Vec<_> = native.lines().map(str::trim).filter(is_lost).collect();
    assert!(lost.is_empty(), "the client keeps these, and a swap does not: {lost:#?}");
}

/// The tags around an image and around the subagents' names. A swap lists those names in its own way.
const REWORDED: [&str; 4] =
    ["</image>", "<subagents>", r#"<agent name="/root/ID" />"#, "</subagents>"];
const KEPT_BY_BOTH: [&str; 8] = [
    "tabs are forbidden",
    "draw it like this",
    "data:image/",
    "the stop hook wants a changelog",
    "the editor shows lexer.rs",
    "the task from another thread",
    "the goal is a green build",
    "never push",
];
const KEPT_BY_US: [&str; 10] = [
    "which still run\n- ID",
    "May I tag it?\n- Yes",
    "The build is red.",
    "Which store?",
    "never touch the table X",
    "first split the lexer",
    "Sign the tag twice",
    "notes.txt",
    "Current branch: feature",
    "dug it all up",
];

/// Returns the texts and images of a request from after the compaction.
fn play(through_gateway: bool) -> String {
    let sim = Sim::start(Config::default()).unwrap();
    let home = Home::new(&sim.url());
    set_up(&home, &sim);
    let command = match through_gateway {
        true => home.codex(&["app-server"]),
        false => home.codex_at(&sim.openai_url(), &["app-server"]),
    };
    let mut thread = Thread::start(command, &home);
    let model = thread.model.clone();
    let mode = |mode| json!({ "mode": mode, "settings": { "model": model } });

    let image = json!({ "type": "localImage", "path": home.project.join("design.png") });
    let context =
        json!({ "editor": { "kind": "application", "value": "the editor shows lexer.rs" } });
    let input = [text("draw it like this, with $release"), image];
    thread.turn(json!({ "input": input, "additionalContext": context }));

    let options = ["Postgres", "SQLite"].map(|label| json!({ "label": label, "description": "" }));
    let question =
        json!({ "id": "db", "header": "Store", "question": "Which store?", "options": options });
    let later = json!({ "questions": [{ "title": "May I tag it?", "options": ["Yes", "No"] }] });
    let script = (Script::new().call("request_user_input_async", later))
        .call("send_message_to_user_async", json!({ "message": "The build is red." }))
        .call("message_user__request_user_input", json!({ "questions": [question] }));
    sim.on("plan it", script.answer("<proposed_plan>\nfirst split the lexer\n</proposed_plan>"));
    thread.turn(json!({ "input": [text("plan it")], "collaborationMode": mode("plan") }));

    let patch = json!("*** Begin Patch\n*** Add File: notes.txt\n+hello\n*** End Patch");
    let script = Script::new().exec(&format!("text(await tools.apply_patch({patch}))"));
    sim.on("Implement the plan", script.subagent("dig deep"));
    sim.on("dig deep", Script::new().answer("dug it all up"));
    let input = [text("Implement the plan.")];
    thread.turn(json!({ "input": input, "collaborationMode": mode("default") }));

    let task = "the task from another thread";
    let output = json!({ "name": "send_message_to_thread", "output": task, "retain": true });
    thread.turn(json!({ "input": [], "toolOutput": output }));
    // An active goal would start turns without end, so only its item is given.
    let goal =
        json!({ "name": "goal_objective", "output": "the goal is a green build", "retain": true });
    thread.turn(json!({ "input": [], "toolOutput": goal }));
    sim.on("fill", Script::new().bash_loop(5, 26_000).answer("all full"));
    thread.ask("fill it, and never push");

    if through_gateway {
        home.run(&["compact"]).ok();
        eventually("the summary", || home.run(&["status"]).ok().contains("summary ready"));
    } else {
        thread.call("thread/compact/start", json!({}));
        thread.finish_turn();
    }
    thread.ask("go on");
    thread.close();
    let last = sim.records_where(|it| it.kind == Kind::Ordinary && it.agent().is_none()).pop();
    assert!(sim.violations().is_empty(), "{:?}", sim.violations());
    contents(&last.unwrap(), &home)
}

fn set_up(home: &Home, sim: &Sim) {
    home.install_codex(Login::ApiKey, sim);
    home.write("project/AGENTS.md", "House rule: tabs are forbidden.");
    home.write("project/design.png", noise_png(8));
    let skill = "---\nname: release\ndescription: Cut a release\n---\nSign the tag twice.";
    home.write(".codex/skills/release/SKILL.md", skill);
    let block_once = "test -e ~/stopped && exit; touch ~/stopped; \
        echo the stop hook wants a changelog >&2; exit 2";
    add_hook(home, "Stop", 0, None, block_once);
    Ran::of(home.program("git").args(["init", "--initial-branch=feature"]), "").ok();
}

/// The texts and images of a request, without the paths and ids that differ from run to run.
fn contents(record: &Record, home: &Home) -> String {
    let body = record.json();
    let items = body["input"].as_array().unwrap().iter();
    let blocks = items.flat_map(|item| match item.get("content").or(item.get("output")) {
        Some(Value::Array(blocks)) => blocks.iter().collect(),
        other => Vec::from_iter(other),
    });
    let texts = blocks.filter_map(|block| {
        block.as_str().or(block["text"].as_str()).or(block["image_url"].as_str())
    });
    let all = texts.collect::<Vec<_>>().join("\n").replace(home.root.to_str().unwrap(), "HOME");
    Regex::new(r"task_[0-9a-f]{16}|[0-9a-f]{8}-[0-9a-f-]{27}")
        .unwrap()
        .replace_all(&all, "ID")
        .into()
}
