//! The user's `PreCompact`, `SessionStart` and `PostCompact` hooks.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Config, Script, Sim};
use testkit::{Home, Ran, Screen, World, eventually};

use crate::compaction::swaps::{call_hook, session, summarise, swap, world};

#[tokio::test]
async fn hooks_get_the_clients_input_and_their_output_has_its_effect() {
    let world = world();
    let context = json!({ "systemMessage": "seen", "hookSpecificOutput": { "additionalContext": "from JSON" } });
    set_hooks(
        &world,
        ".claude/settings.json",
        json!({
            "PreCompact": [group("manual", &log("echo keep the $OWN_VARIABLE zebra")), group("auto", &log(""))],
            "SessionStart": [
                group("resume|compact", &log("pwd; echo 'export A=1' >> \"$CLAUDE_ENV_FILE\"")),
                group("^comp", &format!("echo '{context}'")),
                group("startup", &log("")),
                group("", "echo lost; echo broken >&2; exit 1"),
            ],
            "PostCompact": [group("*", &log("echo unseen"))],
        }),
    );
    world.home.set(&[("compaction.instructions", "list the tickets")]);
    let mut agent = session(&world).await;
    world.home.run(&["compact", "--focus", "the parser"]).ok();
    world.settle().await;
    assert_eq!(events(&world), ["PreCompact"], "nothing is announced before the swap");
    for text in ["keep the the session's zebra", "list the tickets", "the parser"] {
        assert!(world.summaries()[0].mentions(text), "{text}");
    }

    world.run(&mut agent, "hello").await;
    world.run(&mut agent, "hello again").await;
    assert_eq!(events(&world), ["PreCompact", "SessionStart", "PostCompact"]);
    let [before, start, after] = &inputs(&world)[..] else { unreachable!() };
    assert_eq!(
        json!([before["trigger"], before["custom_instructions"]]),
        json!(["manual", "the parser"])
    );
    assert_eq!(
        json!([start["source"], start["model"], start["session_id"]]),
        json!(["compact", "claude-opus-5-6", agent.session()])
    );
    assert!(after["compact_summary"].as_str().unwrap().contains("Simulated summary"));

    assert_eq!(call_hook(&world, &agent, "Stop", json!({}))["hookSpecificOutput"], Value::Null);
    let output = context_for(&world, &agent);
    assert!(output.contains(world.home.project.to_str().unwrap()) && output.contains("from JSON"));
    assert!(!output.contains("lost") && !output.contains("unseen"), "{output}");
    assert_eq!(context_for(&world, &agent), "", "it is given once");
    assert!(
        world.home.files_holding("the session's").is_empty(),
        "the environment is never stored"
    );
}

#[tokio::test]
async fn a_hook_that_leaves_a_child_behind_is_finished_and_the_child_lives_on() {
    let world = world();
    let leave = |name: &str| {
        let child = format!("until test -e ~/go; do sleep 0.05; done; echo late; touch ~/{name}");
        group("", &log(&format!("echo {name}-output; ({child}) &")))
    };
    let hooks = json!({
        "PreCompact": [leave("before")],
        "SessionStart": [leave("start")],
        "PostCompact": [group("", &log(""))],
    });
    set_hooks(&world, ".claude/settings.json", hooks);
    let mut agent = session(&world).await;
    swap(&world, &mut agent).await;
    assert!(world.summaries()[0].mentions("before-output"));
    assert_eq!(events(&world), ["PreCompact", "SessionStart", "PostCompact"]);
    assert!(context_for(&world, &agent).contains("start-output"));

    world.home.write("go", "");
    eventually("the children", || {
        ["before", "start"].iter().all(|it| world.home.root.join(it).exists())
    });
}

#[tokio::test]
async fn a_block_stops_the_summary_and_the_user_is_told_why() {
    for block in ["echo not now >&2; exit 2", r#"echo '{"decision":"block","reason":"not now"}'"#] {
        let world = world();
        set_hooks(
            &world,
            "project/.claude/settings.json",
            json!({ "PreCompact": [group("", block)] }),
        );
        let mut agent = session(&world).await;
        summarise(&world).await;
        world.run(&mut agent, "hello").await;
        assert!(world.summaries().is_empty() && !world.last().holds_summary());
        let told = call_hook(&world, &agent, "Stop", json!({}));
        assert!(told["systemMessage"].as_str().unwrap().contains("not now"), "{told}");
    }
}

#[tokio::test]
async fn no_request_waits_for_a_hook() {
    let world = world();
    let wait = |name| format!("until test -e ~/{name}; do sleep 0.05; done; echo after {name}");
    let hooks = json!({ "PreCompact": [group("", &log(&wait("first")))], "SessionStart": [group("", &log(&wait("second")))] });
    set_hooks(&world, ".claude/settings.json", hooks);
    let mut agent = session(&world).await;
    for (release, runs, is_swapped) in [("first", 1, false), ("second", 2, true)] {
        if !is_swapped {
            world.home.run(&["compact"]).ok();
        }
        for _ in 0..2 {
            agent.prompt("hello");
            world.step_now(&mut agent).await;
            eventually("the hook", || inputs(&world).len() == runs);
        }
        assert_eq!(world.last().holds_summary(), is_swapped);
        world.home.write(release, "");
        world.settle().await;
    }
    assert!(context_for(&world, &agent).contains("after second"));
}

#[tokio::test]
async fn a_request_that_needs_the_summary_does_not_wait_for_precompact() {
    let world = World::start(
        Config { window: Some(45_000), ..Config::default() },
        &[("idle.mode", "off"), ("compaction.threshold", "20k")],
    );
    world.sim.on("work", Script::new().bash_loop(30, 8_000).answer("done"));
    let hook = log("until test -e ~/release; do sleep 0.05; done");
    set_hooks(&world, ".claude/settings.json", json!({ "PreCompact": [group("", &hook)] }));
    let mut agent = world.agent(AgentConfig { auto_compact: false, ..AgentConfig::default() });
    call_hook(&world, &agent, "SessionStart", json!({ "source": "startup" }));
    agent.prompt("work");
    while agent.is_busy() {
        world.step_now(&mut agent).await;
    }
    assert!(agent.errors.is_empty() && world.last().holds_summary(), "{:?}", agent.errors);
    assert!(!inputs(&world).is_empty());
    world.home.write("release", "");
    world.settle().await;
}

#[tokio::test]
async fn a_hook_is_ended_at_its_time_limit_and_an_async_one_is_not_awaited() {
    let world = world();
    let slow = json!({ "type": "command", "command": "sleep 600; exit 2", "timeout": 0.2 });
    let aside = json!({ "type": "command", "command": log("exit 2"), "async": true });
    set_hooks(
        &world,
        ".claude/settings.json",
        json!({ "PreCompact": [{ "hooks": [slow, aside] }] }),
    );
    let mut agent = session(&world).await;
    swap(&world, &mut agent).await;
    assert_eq!(events(&world), ["PreCompact"]);
    let told = call_hook(&world, &agent, "Stop", json!({}));
    assert!(
        told["systemMessage"].as_str().unwrap().contains("[sleep 600; exit 2] failed"),
        "{told}"
    );
}

#[tokio::test]
async fn none_runs_again_when_the_client_compacts() {
    let world = world();
    let all = json!({ "PreCompact": [group("", &log(""))], "SessionStart": [group("", &log("echo ours"))], "PostCompact": [group("", &log(""))] });
    set_hooks(&world, ".claude/settings.json", all);
    let mut agent = session(&world).await;
    swap(&world, &mut agent).await;
    // The client runs its own hooks, and then ours.
    agent.compact(None).await;
    let output = call_hook(&world, &agent, "SessionStart", json!({ "source": "compact" }));
    world.run(&mut agent, "hello").await;
    assert_eq!(events(&world), ["PreCompact", "SessionStart", "PostCompact"]);
    assert!(
        !output.to_string().contains("success: ours") && context_for(&world, &agent).is_empty()
    );
}

#[tokio::test]
async fn a_summary_that_is_never_used_announces_nothing() {
    let world = World::start(Config::default(), &[("idle.floor", "1k"), ("idle.keep_warm", "0")]);
    world.sim.on("work", Script::new().bash_loop(40, 26_000).answer("done"));
    set_hooks(
        &world,
        ".claude/settings.json",
        json!({ "SessionStart": [group("", &log(""))], "PostCompact": [group("", &log(""))] }),
    );
    let mut agent = world.agent(AgentConfig::subscriber());
    call_hook(&world, &agent, "SessionStart", json!({ "source": "startup" }));
    world.home.set(&[("compaction.threshold", "900k")]);
    world.run(&mut agent, "work").await;
    world.wait(Duration::from_mins(58)).await;
    world.home.run(&["decline"]).ok();
    world.run(&mut agent, "hello").await;
    assert!(
        world.summaries().len() == 1 && !world.last().holds_summary() && events(&world).is_empty()
    );
}

#[tokio::test]
async fn the_hooks_of_each_source_and_of_enabled_plugins_run_once() {
    let world = world();
    let (home, before) =
        (&world.home, |command: &str| json!({ "PreCompact": [group("", command)] }));
    let enabled = json!({ "on@shop": true, "off@shop": true, "far@shop": true });
    let options = json!({ "on@shop": { "options": { "tone": "calm" } } });
    home.write(".claude/settings.json", json!({ "hooks": before("echo same-hook"), "enabledPlugins": enabled, "pluginConfigs": options }).to_string());
    home.write(
        "project/.claude/settings.json",
        json!({ "hooks": before("echo same-hook"), "enabledPlugins": { "off@shop": false } })
            .to_string(),
    );
    set_hooks(&world, "project/.claude/settings.local.json", before("echo local-hook"));
    let copy = |name: &str, project: Value| {
        let script =
            format!("echo {name}-$CLAUDE_PLUGIN_OPTION_TONE-$(basename '${{CLAUDE_PLUGIN_ROOT}}')");
        set_hooks(&world, &format!("{name}/hooks/hooks.json"), before(&script));
        json!([{ "installPath": home.root.join(name), "projectPath": project }])
    };
    let plugins = json!({ "on@shop": copy("on", Value::Null), "off@shop": copy("off", Value::Null), "far@shop": copy("far", "/elsewhere".into()) });
    home.write(".claude/plugins/installed_plugins.json", json!({ "plugins": plugins }).to_string());
    let direct =
        json!({ "type": "command", "command": "echo", "args": ["$HOME-${user_config.tone}"] });
    home.write(
        "on/.claude-plugin/plugin.json",
        json!({ "name": "on", "hooks": { "PreCompact": [{ "hooks": [direct] }] } }).to_string(),
    );

    let mut agent = session(&world).await;
    swap(&world, &mut agent).await;
    let asked = world.summaries()[0].json().to_string();
    for (text, count) in [
        ("same-hook", 1),
        ("local-hook", 1),
        ("on-calm-on", 1),
        ("$HOME-calm", 1),
        ("off--", 0),
        ("far--", 0),
    ] {
        assert_eq!(asked.matches(text).count(), count, "{text}");
    }

    home.write("project/.claude/settings.local.json", r#"{"disableAllHooks": true}"#);
    world.run(&mut agent, "work").await;
    swap(&world, &mut agent).await;
    assert!(
        !world.summaries()[1].mentions("same-hook") && !world.summaries()[1].mentions("on-calm")
    );
}

#[tokio::test]
async fn a_folder_that_the_client_has_not_trusted_runs_nothing() {
    let world = world();
    set_hooks(
        &world,
        "project/.claude/settings.json",
        json!({ "PreCompact": [group("", &log(""))] }),
    );
    // Before trust, the client calls no hook, and so not ours.
    let mut agent = world.agent(AgentConfig::default());
    world.run(&mut agent, "work").await;
    world.home.run(&["compact", agent.session()]).ok();
    world.settle().await;
    assert!(world.summaries().len() == 1 && events(&world).is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_http_hook_gets_only_the_allowed_variables_and_addresses() {
    let seen = Arc::new(std::sync::Mutex::new(Vec::new()));
    let calls = seen.clone();
    let answer = async move |uri: http::Uri, headers: http::HeaderMap| {
        calls.lock().unwrap().push(format!("{uri} {:?}", headers["x-key"]));
        r#"{"decision":"block"}"#
    };
    let address = testkit::net::serve(axum::Router::new().fallback(answer)).await;
    let world = world();
    let hook = |path| json!({ "type": "http", "url": format!("http://{address}/{path}"), "headers": { "x-key": "${OWN_VARIABLE}$HOME" }, "allowedEnvVars": ["OWN_VARIABLE"] });
    let settings = json!({ "hooks": { "PreCompact": [{ "hooks": [hook("listed"), hook("other")] }] }, "allowedHttpHookUrls": ["http://*/listed"] });
    world.home.write(".claude/settings.json", settings.to_string());
    session(&world).await;
    summarise(&world).await;
    assert_eq!(*seen.lock().unwrap(), ["/listed \"the session's\""]);
    assert!(world.summaries().is_empty());
}

#[test]
#[ignore = "needs the real client"]
fn an_installed_plugins_hooks_run_for_a_subagent_and_a_failure_shows_on_the_screen() {
    let sim = Sim::start(Config::default()).unwrap();
    let home = Home::new(&sim.url());
    home.install_claude();
    home.set(&[("compaction.threshold", "40k")]);
    let listing = json!({ "name": "shop", "owner": { "name": "Ann" }, "plugins": [{ "name": "one", "source": "./one" }] });
    home.write("shop/.claude-plugin/marketplace.json", listing.to_string());
    home.write("shop/one/context", "the plugin's context");
    let start = group("compact", &log("cat \"${CLAUDE_PLUGIN_ROOT}/context\""));
    let hooks = json!({ "SessionStart": [start], "PostCompact": [group("auto", "echo no disk >&2; exit 1")] });
    home.write("shop/one/hooks/hooks.json", json!({ "hooks": hooks }).to_string());
    for args in [&["marketplace", "add", "../shop"][..], &["install", "one@shop"]] {
        Ran::of(home.program(home.root.join("bin/claude")).arg("plugin").args(args), "").ok();
    }
    sim.on("delegate", Script::new().subagent("dig deep").answer("all delegated"));
    sim.on("dig deep", Script::new().bash_loop(12, 26_000).answer("dug"));
    let screen = Screen::start(&home, &home.claude(&[]));
    screen.type_line("delegate");
    screen.wait_for("all delegated");
    println!("{}", screen.wait_for("failed: exit code 1 no disk"));

    let told = sim.records_where(|record| record.mentions("the plugin's context"));
    assert!(!told.is_empty() && told.iter().all(|record| record.agent().is_some()));
    let input: Value = serde_json::from_str(home.read("inputs").lines().next().unwrap()).unwrap();
    assert_eq!(
        json!([input["agent_id"], input["agent_type"]]),
        json!([told[0].agent(), "general-purpose"])
    );
}

fn set_hooks(world: &World, file: &str, hooks: Value) {
    world.home.write(file, json!({ "hooks": hooks }).to_string());
}

fn group(matcher: &str, command: &str) -> Value {
    json!({ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] })
}

/// A command that notes its input, and then runs `then`.
fn log(then: &str) -> String {
    format!("cat >> ~/inputs; {then}")
}

fn inputs(world: &World) -> Vec<Value> {
    world.home.read("inputs").lines().flat_map(serde_json::from_str).collect()
}

fn events(world: &World) -> Vec<Value> {
    inputs(world).iter().map(|input| input["hook_event_name"].clone()).collect()
}

/// What our hook gives the model after the next tool call.
fn context_for(world: &World, agent: &Agent) -> String {
    let output = call_hook(world, agent, "PostToolUse", json!({}));
    output["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().to_owned()
}
