//! `pauseless run` and the hook, with a stand-in for `claude` that says what it was given.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Config, Script, Sim};
use testkit::{Home, Ran, eventually};

const REPORT: &str = r#"
printf '%s\n' "$@" > "$HOME/args"
env > "$HOME/env"
while [ $# -gt 0 ]; do [ "$1" = --settings ] && cp "$2" "$HOME/settings"; shift; done
"#;

fn home() -> Home {
    let home = Home::new("http://127.0.0.1:1");
    home.install("claude", REPORT);
    home
}

fn read(home: &Home, name: &str) -> String {
    std::fs::read_to_string(home.root.join(name)).unwrap_or_default()
}

fn settings(home: &Home) -> Value {
    serde_json::from_str(&read(home, "settings")).unwrap()
}

fn base_url(home: &Home) -> String {
    settings(home)["env"]["ANTHROPIC_BASE_URL"].as_str().unwrap().to_owned()
}

#[test]
fn arguments_and_the_exit_code_pass_and_one_gateway_is_shared() {
    let home = home();
    home.install("claude", &format!("{REPORT}\nexit 7"));
    let first = home.run(&["run", "--verbose", "-p", "two words", "--", "--settings"]);
    assert_eq!((first.code, first.stdout.as_str()), (Some(7), ""));
    assert!(read(&home, "args").ends_with("--verbose\n-p\ntwo words\n--\n--settings\n"));
    for said in
        ["requests of its own", "stores all conversation text", "compaction.enabled false", "$5.00"]
    {
        assert!(first.stderr.contains(said), "{said}");
    }
    home.install("claude", REPORT);
    let pid = home.gateway_pid().unwrap();
    home.run(&["run"]).ok();
    assert_eq!(home.run(&["run"]).stderr, "");
    assert_eq!((home.gateway_pid(), base_url(&home)), (Some(pid), home.url()));
    assert_eq!(settings(&home)["env"]["ENABLE_TOOL_SEARCH"], "true");
    assert!(
        !home.root.join(".claude").exists() && home.project.read_dir().unwrap().next().is_none()
    );
}

#[test]
fn sessions_that_start_together_share_one_gateway() {
    let home = home();
    let runs: Vec<_> =
        (0..4).map(|_| home.command(&["run"]).stderr(Stdio::null()).spawn().unwrap()).collect();
    assert!(runs.into_iter().all(|mut run| run.wait().unwrap().success()));
    assert_eq!(home.log().matches("listening on").count(), 1);
}

#[test]
fn the_users_own_settings_are_merged_and_left_as_they_are() {
    let home = home();
    home.set(&[("compaction.status_line", "true")]);
    let own = json!({
        "env": { "SECRET": "hunter2", "ENABLE_TOOL_SEARCH": "auto" },
        "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": "mine" }] }] },
        "permissions": { "deny": ["Bash(rm:*)"] },
        "statusLine": { "type": "command", "command": "my-line" },
    });
    let text = format!("\u{feff}{own:#}\n\n").replace('\n', "\r\n");
    let file = home.write("project/own.json", &text);
    for given in
        [&["--settings", "{}", "--settings", "own.json"][..], &[&format!("--settings={own}")]]
    {
        home.run(&[&["run"], given].concat()).ok();
        let merged = settings(&home);
        assert_eq!(read(&home, "args").matches("--settings").count(), 1);
        assert!(!read(&home, "args").contains("hunter2"));
        assert_eq!(
            (&merged["env"]["SECRET"], &merged["env"]["ENABLE_TOOL_SEARCH"]),
            (&json!("hunter2"), &json!("auto"))
        );
        assert_eq!(
            (&merged["permissions"]["deny"], &merged["statusLine"]),
            (&own["permissions"]["deny"], &own["statusLine"])
        );
        assert_eq!(
            (merged["hooks"]["Stop"].as_array().unwrap().len(), &merged["idleCompaction"]),
            (2, &json!(false))
        );
        assert_eq!(merged["precomputeCompactionEnabled"], false);
    }
    assert_eq!(std::fs::read_to_string(file).unwrap(), text);

    home.run(&["run", "-p", "hi", r#"--settings={"env":{"SECRET":"passing-secret"}}"#]).ok();
    assert_eq!(settings(&home)["env"]["SECRET"], "passing-secret");
    let args = read(&home, "args");
    let copy = args.lines().skip_while(|arg| *arg != "--settings").nth(1).unwrap();
    assert!(
        !std::path::Path::new(copy).exists() && home.files_holding("passing-secret").is_empty()
    );
    assert!(home.run(&["run", "--settings", "missing.json"]).failed().contains("missing.json"));
    assert!(home.run(&["run", "--settings", "{\"a\":1,}"]).failed().contains("not a JSON object"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sessions_key_and_summaries_go_only_to_its_own_base_url() {
    let [default, own] = [(); 2].map(|()| Sim::start(Config::default()).unwrap());
    own.on("go", Script::new().bash_loop(8, 20_000).answer("done"));
    let home = home();
    home.set(&[("upstream.url", &default.url()), ("compaction.threshold", "20k")]);
    Ran::of(home.command(&["run"]).env("ANTHROPIC_BASE_URL", own.url()), "").ok();
    let routed = base_url(&home);
    assert!(routed.starts_with(&home.url()) && routed != home.url());

    // A session inside that session keeps the route, and our own URL is no upstream.
    for (inherited, expected) in
        [(&routed, &routed), (&home.url().replace("127.0.0.1", "localhost"), &home.url())]
    {
        Ran::of(home.command(&["run"]).env("ANTHROPIC_BASE_URL", inherited), "").ok();
        assert_eq!(&base_url(&home), expected);
    }
    // A settings file comes before the environment.
    home.write(
        ".claude/settings.json",
        json!({ "env": { "ANTHROPIC_BASE_URL": own.url() } }).to_string(),
    );
    Ran::of(home.command(&["run"]).env("ANTHROPIC_BASE_URL", default.url()), "").ok();
    assert_eq!(base_url(&home), routed);

    home.kill_gateway();
    home.serve();
    Agent::new(routed, AgentConfig::default()).run("go").await;
    eventually("a summary", || own.records().iter().any(|it| it.kind.is_summary()));
    assert_eq!(default.records().len(), 0);
}

#[test]
fn a_client_that_bypasses_the_gateway_is_started_with_a_word() {
    let home = home();
    let bedrock = Ran::of(home.command(&["run", "hi"]).env("CLAUDE_CODE_USE_BEDROCK", "1"), "");
    assert!(
        bedrock.stderr.contains("CLAUDE_CODE_USE_BEDROCK is set") && read(&home, "args") == "hi\n"
    );

    // A repository that the user has not trusted yet must not choose where the key goes.
    home.write(
        "project/.claude/settings.json",
        r#"{"env":{"ANTHROPIC_BASE_URL":"http://127.0.0.1:2"}}"#,
    );
    assert!(
        home.run(&["run", "hi"]).stderr.contains("not trusted") && read(&home, "args") == "hi\n"
    );
    let trust = json!({ "projects": { home.project.to_str().unwrap(): { "hasTrustDialogAccepted": true } } });
    home.write(".claude.json", trust.to_string());
    home.run(&["run"]).ok();
    assert!(base_url(&home).contains("/route/"));

    std::fs::remove_file(home.root.join("bin/claude")).unwrap();
    let missing = Ran::of(home.command(&["run"]).env("PATH", home.root.join("bin")), "");
    assert!(missing.failed().contains("not on PATH"));
}

#[test]
fn signals_reach_the_client_and_a_dead_gateway_comes_back() {
    let home = home();
    let script = r#"for s in INT HUP; do trap "echo $s >> '$HOME/signals'" $s; done
        trap 'exit 42' TERM; touch "$HOME/up"; while :; do sleep 0.05; done"#;
    home.install("claude", script);
    let mut run = home.command(&["run"]).stderr(Stdio::null()).spawn().unwrap();
    eventually("the client", || home.root.join("up").exists());

    let pid = home.gateway_pid();
    // Even if the settings were broken in the meantime.
    std::fs::write(&home.paths.settings, "listen = ").unwrap();
    home.kill_gateway();
    eventually("a new gateway", || home.gateway_pid().is_some_and(|new| Some(new) != pid));
    assert_eq!(home.status().listen, home.address.to_string());

    let pid = run.id().to_string();
    let signal = |name: &str| Command::new("kill").args(["-s", name, &pid]).status().unwrap();
    for name in ["INT", "HUP"] {
        signal(name);
        eventually(name, || read(&home, "signals").contains(name));
    }
    signal("TERM");
    assert_eq!(run.wait().unwrap().code(), Some(42));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_older_gateway_is_replaced() {
    let home = home();
    control::daemon::token(&home.paths).unwrap();
    let mut claim = control::daemon::Claim::take(&home.paths).unwrap().unwrap();
    let listener = tokio::net::TcpListener::bind(home.address).await.unwrap();
    claim.publish(home.address).unwrap();
    let (stop, mut stopped) = tokio::sync::mpsc::channel(1);
    let old = axum::Router::new().fallback(async move |uri: http::Uri| {
        if uri.path().ends_with("/stop") {
            stop.send(()).await.unwrap();
        }
        axum::Json(json!({ "version": "0.0.9", "pid": 1, "text": "" }))
    });
    tokio::spawn(async move {
        axum::serve(listener, old)
            .with_graceful_shutdown(async move { _ = stopped.recv().await })
            .await
            .unwrap();
        drop(claim);
    });
    home.run(&["run"]).ok();
    assert_eq!(home.status().version, control::VERSION);
}

#[test]
fn a_hook_succeeds_in_silence_whatever_is_wrong() {
    let home = home();
    let stop = r#"{"hook_event_name":"Stop","session_id":"s"}"#;
    let silent = |input| {
        let ran = Ran::of(&mut home.command(&["hook"]), input);
        assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (Some(0), "", ""));
    };
    for input in [stop, "", "not json", r#"{"hook_event_name":"Novel","session_id":"s"}"#] {
        silent(input);
    }
    // One of our commands must not reach the model instead.
    let command = home.hook("UserPromptSubmit", "s", json!({ "prompt": "/pauseless:restore" }));
    assert!(
        command["decision"] == "block"
            && command["reason"].as_str().unwrap().contains("not running")
    );

    // A gateway that hangs, and settings that are broken.
    control::daemon::token(&home.paths).unwrap();
    let _listener = std::net::TcpListener::bind(home.address).unwrap();
    let mut claim = control::daemon::Claim::take(&home.paths).unwrap().unwrap();
    claim.publish(home.address).unwrap();
    std::fs::write(&home.paths.settings, "[[[").unwrap();
    silent(stop);
    std::fs::remove_file(home.paths.lock()).unwrap();
}

#[test]
fn a_test_leaves_no_process_behind() {
    let home = Home::new("http://127.0.0.1:1");
    home.install("claude", "touch ../started; sleep 600");
    let mut run = home.command(&["run"]).stderr(Stdio::null()).spawn().unwrap();
    eventually("the client", || home.root.join("started").exists());
    let gateway = home.gateway_pid().unwrap();
    drop(home);
    // Left alone, `run` would start the gateway again.
    eventually("the end of `run`", || run.try_wait().unwrap().is_some());
    eventually("the gateway's end", || host::process::find(gateway).is_none());
}
