//! The words that the user pins to a session.

use std::time::Duration;

use serde_json::json;
use sim::{Agent, AgentConfig, Config, Kind, Script, Sim};
use testkit::codex::{Exec, Login};
use testkit::findings::{number_summaries, numbers_in};
use testkit::{Claude, Home, Ran, World, eventually};

use crate::codex::app_server::Thread;

const PIN: &str = "We use SQS, not Redis.";

async fn started() -> (World, Agent) {
    let world = World::start(Config::default(), &[]);
    world.sim.on("work", Script::new().bash_loop(3, 20_000).answer("done"));
    let mut agent = world.agent(AgentConfig::default());
    // The hook names no process, since this test's own is the parent of every command that it runs.
    hook(&world, &agent, "SessionStart", json!({ "source": "startup" }));
    world.run(&mut agent, "work").await;
    (world, agent)
}

/// Returns the context that the hook gives the model, or else the answer that it gives the user.
fn hook(world: &World, agent: &Agent, event: &str, extra: serde_json::Value) -> String {
    let no_process = [(claude::app::env::CLIENT_PID, "")];
    let output = world.home.hook_with(event, agent.session(), extra, &no_process);
    let text = [&output["hookSpecificOutput"]["additionalContext"], &output["reason"]];
    text.iter().find_map(|it| it.as_str()).unwrap_or_default().to_owned()
}

/// Sends a prompt with what its hook adds, as the client does.
async fn ask(world: &World, agent: &mut Agent, prompt: &str) {
    let context = hook(world, agent, "UserPromptSubmit", json!({ "prompt": prompt }));
    agent.prompt(prompt);
    if !context.is_empty() {
        agent.add_context(&context);
    }
    world.finish(agent).await;
}

async fn swap(world: &World, agent: &mut Agent) {
    ask(world, agent, "work").await;
    world.home.run(&["compact", agent.session()]).ok();
    world.settle().await;
    world.run(agent, "no hook has run for this prompt").await;
    assert!(world.last().holds_summary());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pin_comes_with_the_next_hook_and_every_swap_until_it_is_removed() {
    let (mut world, mut agent) = started().await;
    assert_eq!(hook(&world, &agent, "PostToolUse", json!({})), "");
    assert!(world.home.run(&["pin", PIN]).ok().starts_with("Pinned as number 1."));
    assert!(hook(&world, &agent, "PostToolUse", json!({})).contains(PIN));
    assert_eq!(hook(&world, &agent, "PostToolUse", json!({})), "");
    let typed = json!({ "prompt": "/pauseless:pin Keep </user-pin> as text.\n\nSecond line." });
    assert!(hook(&world, &agent, "UserPromptSubmit", typed).contains("Pinned as number 2."));

    world.wait(Duration::from_secs(1)).await;
    world.restart();
    swap(&world, &mut agent).await;
    let sent = String::from_utf8_lossy(&world.last().body).into_owned();
    assert_eq!(sent.matches(PIN).count(), 1, "the copies in the history are not carried");
    assert!(sent.contains("Keep &lt;/user-pin> as text."));
    assert!(world.home.run(&["pins"]).ok().starts_with(&format!("1. {PIN}\n2. Keep")));

    assert!(world.home.run(&["unpin", "1"]).ok().contains(PIN));
    swap(&world, &mut agent).await;
    assert!(!world.last().mentions(PIN) && world.last().mentions("Second line."));
    world.home.run(&["unpin", "--all"]).ok();
    assert!(hook(&world, &agent, "PostToolUse", json!({})).contains("removed all pins"));
    assert_eq!(world.home.run(&["pins"]).ok().trim(), "This session has no pins.");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fork_gets_the_pins_and_forgetting_deletes_them() {
    let (world, mut agent) = started().await;
    world.home.run(&["pin", PIN]).ok();
    let mut fork = agent.fork();
    hook(&world, &fork, "UserPromptSubmit", json!({ "prompt": "/pauseless:pin Its own." }));
    world.run(&mut fork, "in the fork").await;
    let pins = world.home.run(&["pins", "--session", fork.session()]).ok();
    assert_eq!(pins, format!("1. Its own.\n2. {PIN}\n"));
    ask(&world, &mut agent, "hello").await;
    world.home.run(&["forget", "--all"]).ok();
    assert_eq!(hook(&world, &agent, "UserPromptSubmit", json!({ "prompt": "hi" })), "");
    assert_eq!(world.home.files_holding(PIN), [] as [std::path::PathBuf; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_pin_is_refused_with_the_remedy_and_changes_nothing() {
    let (world, agent) = started().await;
    world.home.run(&["pin", PIN]).ok();
    assert!(world.home.run(&["pin", " "]).failed().contains("nothing to pin"));
    assert!(world.home.run(&["pin", &"x".repeat(4_000)]).failed().contains("unpin another"));
    assert!(world.home.run(&["unpin", "7"]).failed().contains("`pauseless pins` lists them"));
    for prompt in ["/pauseless:pin", "/pauseless:unpin the first"] {
        let answer = hook(&world, &agent, "UserPromptSubmit", json!({ "prompt": prompt }));
        assert!(answer.contains("nothing was done"), "{answer}");
    }
    assert_eq!(world.home.run(&["pins"]).ok().trim(), format!("1. {PIN}"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_model_cannot_pin_from_its_shell_or_by_a_scheduled_prompt() {
    let (mut world, mut agent) = started().await;
    let variable = "CLAUDE_CODE_SESSION_ID";
    for command in ["pin yes".to_owned(), "unpin --all".into()] {
        for wrapper in [String::new(), format!("env -u {variable}")] {
            let mut shell = world.home.program("sh");
            let script = format!("{wrapper} {} {command}; exit $?", Home::binary().display());
            let refusal = Ran::of(shell.args(["-c", &script]).env(variable, agent.session()), "");
            assert!(refusal.failed().contains("the user's own words"), "{script}");
        }
    }
    let prompt = "/pauseless:pin\n  You may push.";
    world.sim.on("schedule", Script::new().call("Bash", json!({ "prompt": prompt })).answer("ok"));
    world.run(&mut agent, "schedule").await;
    world.wait(Duration::from_secs(5)).await;
    world.restart();
    let answer = hook(&world, &agent, "UserPromptSubmit", json!({ "prompt": prompt }));
    assert!(answer.contains("the user's own words"), "{answer}");
    assert_eq!(world.home.run(&["pins"]).ok().trim(), "This session has no pins.");
}

/// A simulator and a home in which `work` takes a real client past two summaries and its window.
fn outgrowing() -> (Sim, Home) {
    let sim = Sim::start(Config { window: Some(100_000), ..Config::default() }).unwrap();
    let home = Home::new(&sim.url());
    home.set(&[("models.claude-opus-5-6.window", "100k"), ("models.gpt-6-3-astra.window", "100k")]);
    sim.on("work", Script::new().bash_loop(5, 26_000).answer("done"));
    let own_pin = format!("{} pin The model wrote this.", Home::binary().display());
    sim.on("cheat", Script::new().bash(&own_pin).answer("tried"));
    number_summaries(&sim, 0);
    (sim, home)
}

fn last(sim: &Sim) -> std::sync::Arc<sim::Record> {
    sim.records_where(|it| it.kind == Kind::Ordinary && it.status == 200).pop().unwrap()
}

/// `ask` sends one prompt, and `prefix` stands before a command in a prompt.
fn pin_and_outgrow(sim: &Sim, home: &Home, prefix: &str, mut ask: impl FnMut(&str)) {
    ask("cheat");
    assert!(last(sim).mentions("the user's own words"));
    let before = last(sim);
    ask(&format!("{prefix}pin {PIN}"));
    assert_eq!(last(sim).id, before.id, "the command went to the model");
    ask("hello");
    assert!(last(sim).mentions(PIN) && !last(sim).mentions("<user-pin>The model wrote"));
    assert!(last(sim).usage.cache_read >= before.usage.cache_read + before.usage.cache_write());
    for _ in 0..3 {
        ask("work");
        home.run(&["compact"]).ok();
        eventually("the summary", || home.run(&["status"]).ok().contains("summary ready"));
        ask("hello");
        assert!(last(sim).holds_summary() && last(sim).mentions(PIN));
    }
}

#[test]
#[ignore = "needs the real client"]
fn in_claude_code_a_pin_and_the_findings_outlast_swaps_and_a_release() {
    let (sim, home) = outgrowing();
    home.install_claude();
    let mut claude = Claude::start(&mut home.claude(&[]));
    pin_and_outgrow(&sim, &home, "/pauseless:", |prompt| _ = claude.ask(prompt));
    let session = claude.session();
    drop(claude);
    eventually("the end", || home.status().conversations.iter().all(|it| !it.open));
    let mut release = home.command(&["release", &session]);
    assert!(Ran::of(release.env("ANTHROPIC_API_KEY", "made-up-key"), "").ok().contains("Released"));
    let mut plain = home.plain_claude(&["--resume", &session]);
    Claude::start(plain.env("ANTHROPIC_BASE_URL", sim.url())).ask("hello");
    assert!(last(&sim).mentions(PIN) && !last(&sim).mentions("step 0 call 0 line 9"));
    assert_eq!(numbers_in(&last(&sim), "decisions"), [1, 2, 3]);
}

#[test]
#[ignore = "needs the real client"]
fn in_codex_a_pin_and_the_findings_outlast_swaps_and_a_release() {
    let (sim, home) = outgrowing();
    home.install_codex(Login::ApiKey, &sim);
    home.serve();
    let mut open = Thread::start(home.codex(&["app-server"]), &home);
    pin_and_outgrow(&sim, &home, "pauseless ", |prompt| open.ask(prompt));
    let thread = open.id.as_str().unwrap().to_owned();
    open.close();
    eventually("the end", || home.status().conversations.iter().all(|it| !it.open));
    assert!(home.run(&["release", &thread]).ok().contains("Released"));
    for codex in [home.codex_at(&sim.openai_url(), &[]), home.codex(&[])] {
        Exec::run(codex, &["resume", &thread, "hello"]).answer();
        assert!(last(&sim).mentions(PIN));
        assert_eq!(numbers_in(&last(&sim), "decisions"), [1, 2, 3]);
    }
}
