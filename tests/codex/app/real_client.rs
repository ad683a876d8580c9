//! The real Codex under `pauseless run`. `scripts/e2e` runs these.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::routing::get;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use codex::app::setup::hooks::{self, Handler};
use control::session::Conversation;
use serde_json::{Value, json};
use sim::{Config, Kind, Record, Script, Sim};
use testkit::codex::{ACCOUNT, Exec, Login};
use testkit::{Home, Ran, Screen, eventually};

use crate::codex::support::{add_hook, add_to_config};

fn start(login: Login, settings: &[(&str, &str)]) -> (Sim, Home) {
    let sim = Sim::start(Config::default()).unwrap();
    let home = Home::new(&sim.url());
    home.set(settings);
    home.install_codex(login, &sim);
    (sim, home)
}

fn steps(sim: &Sim) -> Vec<Arc<Record>> {
    sim.records_where(|it| it.kind == Kind::Ordinary && it.status == 200)
}

fn session(home: &Home, id: &str) -> Conversation {
    home.client().get(&format!("/sessions/{id}")).unwrap()
}

#[test]
#[ignore = "needs the real client"]
fn a_session_its_resume_and_its_fork_come_through_and_no_setting_changes() {
    for login in Login::BOTH {
        let (sim, home) = start(login, &[]);
        add_hook(&home, "Stop", 0, None, "echo trusted >> ~/ran");
        add_to_config(
            &home,
            "[[hooks.Stop]]\nhooks = [{ type = 'command', command = 'echo untrusted >> ~/ran' }]\n",
        );
        let files = || [".codex/config.toml", ".codex/auth.json"].map(|name| home.read(name));
        let before = files();
        let first =
            Exec::run(home.codex(&["-c", "model_auto_compact_token_limit=90000"]), &["hello"]);
        first.answer();
        let known = session(&home, first.thread());
        assert_eq!(
            (&*known.client, known.folder.as_ref(), known.open),
            ("codex", Some(&home.project), false)
        );
        assert!(known.threshold.is_some_and(|it| (40_000..90_000).contains(&it)), "{known:?}");

        // The user's own hook of the command line keeps its place, and so its trust.
        let own = Handler { command: "echo given >> ~/ran".into(), ..Handler::default() };
        let key = hooks::key(codex::app::setup::COMMAND_LINE, "Stop", 0, 0);
        let hook = format!("hooks.Stop=[{{hooks=[{{type='command',command='{}'}}]}}]", own.command);
        let trust =
            format!("hooks.state={{'{key}'={{trusted_hash='{}'}}}}", own.hash("Stop", None));
        Exec::run(home.codex(&[]), &["-c", &hook, "-c", &trust, "resume", "--last", "again"])
            .answer();
        let fork = Exec::run(home.codex(&[]), &["fork", first.thread(), "elsewhere"]);
        assert_eq!(session(&home, fork.thread()).folder.as_ref(), Some(&home.project));

        let mut ran: Vec<_> = home.read("ran").lines().map(str::to_owned).collect();
        ran.sort();
        assert_eq!(ran, ["given", "trusted", "trusted", "trusted"]);
        assert_eq!((steps(&sim).len(), sim.violations().len(), files()), (3, 0, before));

        let report: Value = serde_json::from_str(&home.run(&["estimate", "--json"]).ok()).unwrap();
        assert_eq!(
            (&report["agents"]["codex"]["requests"], &report["skipped"]["unreadable_lines"]),
            (&json!(3), &json!(0))
        );
    }
}

#[test]
#[ignore = "needs the real client"]
fn a_hook_that_another_pauseless_has_installed_does_not_run_beside_ours() {
    let (_sim, home) = start(Login::ApiKey, &[]);
    home.install("pauseless-old", "echo >> ~/ran");
    add_hook(&home, "Stop", 0, None, "exec pauseless-old hook --agent codex");
    Exec::run(home.codex(&[]), &["hello"]).answer();
    assert_eq!(home.read("ran"), "");
    Exec::run(home.codex_at(&format!("{}/v1", home.url()), &[]), &["hello"]).answer();
    assert_eq!(home.read("ran"), "\n");
}

#[test]
#[ignore = "needs the real client"]
fn commands_are_plain_prompts_that_the_model_never_sees() {
    let (sim, home) = start(Login::ChatGpt, &[]);
    sim.on("work", Script::new().bash_loop(6, 26_000).answer("all worked"));
    sim.on("looks wrong", Script::new().answer("the model was asked"));
    sim.on("go on", Script::new().answer("went on"));
    let screen = Screen::start_codex(&home, &home.codex(&[]));
    screen.type_line("work");
    screen.wait_for("all worked");
    screen.type_line("/rename the lexer");
    screen.type_line("pauseless status");
    screen.wait_for("Session \"the lexer\" (project, codex");
    sim.on("find out why", Script::new().answer("it is the disk"));
    screen.type_line("pauseless compact is slow, find out why");
    assert!(screen.wait_for("it is the disk").contains("this prompt went to the model"));
    assert!(sim.records_where(|it| it.kind.is_summary()).is_empty());
    screen.type_line("pauseless compact: keep the quokka");
    let summaries = || sim.records_where(|it| it.kind.is_summary() && it.status == 200);
    eventually("the summary", || summaries().iter().any(|it| it.mentions("keep the quokka")));
    screen.type_line("go on");
    screen.wait_for("went on");
    assert!(steps(&sim).pop().unwrap().holds_summary());
    screen.type_line("pauseless summary");
    screen.wait_for("Simulated summary");
    screen.type_line("pauseless restore");
    screen.type_line("pauseless summary looks wrong");
    let shown = screen.wait_for("the model was asked");
    assert!(shown.contains("Hook · pauseless: ") && !shown.contains("/pauseless:"), "{shown}");
    let last = steps(&sim).pop().unwrap();
    assert!(
        !last.holds_summary() && !last.mentions("pauseless status") && !last.mentions("quokka")
    );

    screen.type_line("/exit");
    screen.wait_for("exited with 0");
    for subcommand in ["resume", "fork"] {
        let screen = Screen::start_until(&home, &home.codex(&[subcommand, "--last"]), "was asked");
        screen.type_line("pauseless status");
        screen.wait_for("(project, codex");
    }
}

#[test]
#[ignore = "needs the real client"]
fn a_session_and_its_subagent_each_recall_their_own_archive() {
    let (sim, home) = start(Login::ApiKey, &[("compaction.threshold", "60k")]);
    let recall = r#"text(await tools.mcp__pauseless__recall({queries: ["quokka", "wombat"]}))"#;
    let work = |animal: &str| {
        Script::new().bash(&format!("echo {animal}-$((7000+731))")).bash_loop(14, 26_000)
    };
    let main =
        Script::new().subagent("dig").bash("echo quokka-$((7000+731))").bash_loop(14, 26_000);
    sim.on("work", main.exec(recall).answer("worked"));
    sim.on("dig", work("wombat").exec(recall).answer("dug"));
    assert_eq!(Exec::run(home.codex(&[]), &["work"]).answer(), "worked");
    for (is_subagent, own, other) in [(true, "wombat", "quokka"), (false, "quokka", "wombat")] {
        let last = steps(&sim).into_iter().rfind(|it| it.agent().is_some() == is_subagent).unwrap();
        let items = last.json()["input"].take();
        let found =
            items.as_array().unwrap().iter().rfind(|it| it["type"] == "custom_tool_call_output");
        let found = found.unwrap().to_string();
        assert!(
            found.contains(&format!("{own}-7731")) && !found.contains(&format!("{other}-7731")),
            "{found}"
        );
    }
}

#[test]
#[ignore = "needs the real client"]
fn a_swap_runs_the_compaction_hooks_that_codex_would_run() {
    let (sim, home) = start(Login::ApiKey, &[("compaction.threshold", "60k")]);
    add_hook(&home, "PreCompact", 0, Some("auto"), "cat > ~/before");
    add_hook(&home, "PreCompact", 1, Some("manual"), "touch ~/unwanted");
    add_hook(&home, "PostCompact", 0, None, "cat > ~/after");
    add_hook(&home, "SessionStart", 0, Some("compact"), "echo numbat-$((40+2))");
    add_hook(&home, "PostCompact", 1, None, "touch ~/unwanted");
    add_to_config(&home, "enabled = false\n");
    let untrusted = json!([{ "hooks": [{ "type": "command", "command": "touch ~/unwanted" }] }]);
    home.write(".codex/hooks.json", json!({ "hooks": { "PreCompact": untrusted } }).to_string());
    let wait = "for i in $(seq 80); do [ -s ~/after ] && break; sleep 0.1; done";
    sim.on("work", Script::new().bash_loop(12, 26_000).bash(wait).answer("worked"));
    let exec = Exec::run(home.codex(&[]), &["work"]);
    assert_eq!(exec.answer(), "worked");
    let input = |name| serde_json::from_str::<Value>(&home.read(name)).unwrap();
    let (before, after) = (input("before"), input("after"));
    assert_eq!(
        (&before["session_id"], &before["trigger"]),
        (&json!(exec.thread()), &json!("auto"))
    );
    assert!(before["model"].is_string() && after["hook_event_name"] == "PostCompact");
    assert!(steps(&sim).pop().unwrap().mentions("numbat-42"));
    assert!(!home.root.join("unwanted").exists());

    // Codex itself goes by the same entries.
    std::fs::remove_file(home.root.join("before")).unwrap();
    let low = ["-c", "model_auto_compact_token_limit=30000"];
    sim.on("again", Script::new().bash_loop(4, 26_000).answer("done"));
    Exec::run(home.codex_at(&sim.openai_url(), &low), &["again"]).answer();
    assert!(input("before")["trigger"] == "auto" && !home.root.join("unwanted").exists());
}

#[test]
#[ignore = "needs the real client"]
fn an_outgrown_session_is_named_at_exit_and_can_be_released() {
    let (sim, home) = start(Login::ChatGpt, &[]);
    sim.on("work", Script::new().parallel_loop(16, 3, 26_000).answer("worked"));
    let exec = Exec::run(home.codex(&[]), &["work"]);
    let (thread, said) = (exec.thread(), &exec.ran.stderr);
    assert!(said.contains(&format!("`pauseless run --agent codex resume {thread}`")), "{said}");

    let said = home.run(&["release", thread]).ok();
    assert!(said.contains(&format!("`codex resume {thread}`")), "{said}");
    assert!(!session(&home, thread).outgrown);
    sim.on("go on", Script::new().answer("went on"));
    let resumed = Exec::run(home.codex(&[]), &["resume", thread, "go on"]);
    assert_eq!((resumed.answer(), sim.violations().len()), ("went on", 0));
    let after = session(&home, thread);
    assert!(
        steps(&sim).pop().unwrap().holds_signed_block && after.held_tokens == after.sent_tokens
    );
}

/// An account service that gives every workspace this routing. It counts the questions.
fn account_service(routing: Option<&'static str>) -> (String, Arc<AtomicUsize>) {
    let asked = Arc::new(AtomicUsize::new(0));
    let counter = asked.clone();
    let check = async move || {
        counter.fetch_add(1, SeqCst);
        let origin =
            if routing == Some("us") { "https://127.0.0.1:1" } else { "https://chatgpt.com" };
        let account = json!({ "id": ACCOUNT, "workspace_backend_origin": origin, "account_routing_override": routing });
        Json(json!({ "accounts": [account] }))
    };
    let routes = Router::new()
        .route("/backend-api/wham/accounts/check", get(check))
        .route("/backend-api/wham/config/bundle", get(async || Json(json!({}))));
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/backend-api", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        let serve =
            async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
        host::runtime().unwrap().block_on(serve)
    });
    (url, asked)
}

#[test]
#[ignore = "needs the real client"]
fn a_workspace_with_data_residency_runs_without_the_gateway() {
    for (plan, routing, said) in [
        ("enterprise", Some("us"), "has data residency"),
        ("business", None, "cannot say whether"),
        ("team", Some("NO_CONSTRAINT"), ""),
        ("plus", Some("us"), ""),
    ] {
        let (_sim, home) = start(Login::ChatGpt, &[]);
        let (url, asked) = account_service(routing);
        let claims = json!({ "https://api.openai.com/auth": { "chatgpt_plan_type": plan, "chatgpt_account_id": ACCOUNT, "chatgpt_user_id": "u" } });
        let mut login = Login::ChatGpt.auth();
        login["tokens"]["id_token"] =
            format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())).into();
        home.write(".codex/auth.json", login.to_string());
        home.write(
            ".codex/config.toml",
            format!("chatgpt_base_url = '{url}'\nanalytics.enabled = false\n"),
        );
        // Only the question goes to the real Codex: no session is started.
        std::fs::rename(home.root.join("bin/codex"), home.root.join("bin/real")).unwrap();
        home.install("codex", r#"case "$*" in *app-server) exec real "$@";; esac; echo "$@""#);

        let ran = Ran::of(&mut home.codex(&[]), "");
        assert!(ran.stderr.contains(said), "{plan}: {}", ran.stderr);
        assert_eq!(ran.stdout.contains("openai_base_url"), said.is_empty(), "{plan}: {ran:?}");
        let first = asked.load(SeqCst);
        assert_eq!(first == 0, plan == "plus");
        // An answer is kept.
        assert_eq!(Ran::of(&mut home.codex(&[]), "").stdout, ran.stdout);
        assert_eq!(asked.load(SeqCst) > first, routing.is_none());
    }
}
