//! A session of Codex's, beside one of Claude Code's.

use std::time::Duration;

use control::hook::{Call, ClientFacts, HookEvent, HookResponse, StartSource};
use serde_json::json;
use sim::{Aim, CodexConfig, Config, Fault, Limits, Script};
use testkit::World;

use crate::dashboard::page::sessions::session;
use testkit::Browser;

#[tokio::test]
#[ignore = "needs Chromium"]
async fn codex_is_named_read_priced_and_addressed_as_itself() {
    let limits = Limits { five_hour: 0.42, ..Limits::default() };
    let settings = [("idle.floor", "10k"), ("idle.keep_warm", "0")];
    let world = World::start(Config { limits, ..Config::default() }, &settings);
    let claude = session(&world, "/code/shop", "Fix the cart").await;
    world.home.hook(
        "SessionEnd",
        claude.session(),
        json!({ "reason": "other", "cwd": "/code/shop" }),
    );
    let echo = |word| ("Bash", json!({ "command": format!("echo {word}") }));
    let script = Script::new().parallel(["wombat", "numbat", "quokka", "bilby"].map(echo));
    world.sim.on("lexer", script.bash_loop(16, 10_000).answer("Done."));
    let mut codex = world.codex(CodexConfig::chatgpt());
    let start = HookEvent::Start { source: StartSource::Startup };
    let facts = ClientFacts {
        pid: Some(std::process::id()),
        folder: "/code/lexer".into(),
        attended: true,
        ..ClientFacts::default()
    };
    let call = Call::new("codex", codex.session().to_owned(), start, facts);
    world.home.client().post::<HookResponse>("/hook", &call).unwrap();
    world.run(&mut codex, "Mend the lexer").await;

    let mut browser = Browser::signed_in(&world.home);
    browser.follow("Sessions");
    browser.sees("shop · Claude Code");
    browser.set("Filter sessions", "codex");
    browser.sees("1 of 2 sessions");
    browser.sees("lexer · Codex");
    browser.follow("Mend the lexer");
    for part in ["System prompt", "Tool definitions", "exec seq -f"] {
        browser.sees_in("What fills the context", part);
    }
    browser.is_sound_in_every_look();

    world.wait(Duration::from_mins(90)).await;
    world.run(&mut codex, "Thanks").await;
    browser.sees("Summary in force");
    for part in ["System prompt", "Tool definitions", "Summary"] {
        browser.sees_in("What fills the context", part);
    }
    browser.set("Search the archive", "quokka");
    browser.press("Search");
    browser.sees_in("Archive", "exec echo quokka");
    browser.is_sound_in_every_look();

    browser.follow("Overview");
    browser.sees_in("Recent activity", "pauseless restore brings back");
    browser.sees_in("Plan limits", "ChatGPT");
    let billed = world.sim.records_where(|record| record.model.starts_with("gpt"));
    let dollars: f64 = billed.iter().map(|record| record.dollars).sum();
    browser.sees_in("By agent", "Codex");
    browser.sees_in("By agent", &format!("${dollars:.2}"));
    browser.is_sound_in_every_look();

    // Claude Code's secondary is of no use to Codex.
    world.home.set(&[("overflow.chain", r#"["claude-sonnet-5"]"#)]);
    let limit = Fault::PlanLimit { claim: "five_hour", resets_in: Duration::from_mins(30) };
    world.sim.inject(Aim::Any, limit);
    world.run(&mut codex, "More").await;
    browser.sees_in("Needs attention", "must wait: Codex has no secondary");
}
