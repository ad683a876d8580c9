//! `pauseless context`.

use control::context::Context;
use serde_json::json;
use sim::{AgentConfig, Config, Kind, Script, Sim};
use testkit::codex::{Exec, Login};
use testkit::{Claude, Home, World, eventually};

fn context(home: &Home) -> Context {
    let context: Context = serde_json::from_str(&home.run(&["context", "--json"]).ok()).unwrap();
    let Context {
        system, tools, instructions, summary, carried, prompts, replies, results, ..
    } = context;
    let sum = system + tools + instructions + summary + carried + prompts + replies + results;
    assert!(sum.abs_diff(context.tokens) < 100, "{context:#?}");
    context
}

#[tokio::test(flavor = "multi_thread")]
async fn it_names_each_mcp_server_and_instruction_file_and_needs_a_recent_request() {
    let world = World::start(Config::default(), &[]);
    let mut agent = world.agent(AgentConfig::default());
    world.home.hook("SessionStart", agent.session(), json!({ "cwd": world.home.project }));
    agent.prompt("hello");
    let mut body: serde_json::Value = serde_json::from_slice(agent.next_body().as_ref()).unwrap();
    let tool = |name: &str, bytes| json!({ "name": name, "description": "x".repeat(bytes), "input_schema": { "type": "object" } });
    let tools = [("mcp__git_hub__a", 8_000), ("mcp__git_hub__b__c", 8_000), ("mcp__db__q", 2_000)];
    body["tools"].as_array_mut().unwrap().extend(tools.map(|(name, bytes)| tool(name, bytes)));
    let files = format!(
        "<system-reminder>\nContents of /a (b)/CLAUDE.md (project instructions):\n\n{}\n\
         Contents of /\u{1b}[2J.md:\n\nshort\n</system-reminder>\n{}",
        "rule ".repeat(800),
        "prompt ".repeat(800)
    );
    body["messages"] = json!([{ "role": "user", "content": files }]);
    testkit::net::post_as(&agent, body.to_string()).await.bytes().await.unwrap();
    world.settle().await;

    let context = context(&world.home);
    let servers =
        context.mcp_servers.iter().map(|it| (&*it.name, it.tools, (it.tokens + 250) / 500));
    assert_eq!(servers.collect::<Vec<_>>(), [("git_hub", 2, 8), ("db", 1, 1)]);
    let file = &context.instruction_files[0];
    assert!(file.name == "/a (b)/CLAUDE.md" && file.tokens.abs_diff(1_000) < 150, "{context:#?}");
    let text = world.home.run(&["context"]).ok();
    assert!(text.contains("MCP server git_hub, 2 tools") && text.contains("/context"), "{text}");
    assert!(text.contains("[2J.md") && !text.contains('\u{1b}'), "{text}");

    let home = Home::new(&world.sim.url());
    home.serve();
    home.hook("SessionStart", "quiet", json!({ "cwd": home.project }));
    for command in [&["context"][..], &["context", "--json"]] {
        assert!(home.run(command).failed().contains("Send a prompt"));
    }
}

/// `ask` sends one prompt. The project's instruction file has 2,000 tokens.
fn before_and_after_a_swap(sim: &Sim, home: &Home, file: &str, mut ask: impl FnMut(&str)) {
    sim.on("work", Script::new().bash_loop(4, 26_000).answer("done"));
    ask("work");
    let before = context(home);
    home.run(&["compact"]).ok();
    eventually("the summary", || home.run(&["status"]).ok().contains("summary ready"));
    ask("hello");
    let after = context(home);
    println!("{before}\n{after}");
    for context in [&before, &after] {
        let [only] = &context.instruction_files[..] else { panic!("{context:#?}") };
        assert!(only.name.contains(file) && only.tokens.abs_diff(2_000) < 400, "{context:#?}");
    }
    assert!(before.summary == 0 && before.largest_results.len() == 4, "{before:#?}");
    assert!(after.summary > 0 && after.results < before.results, "{after:#?}");
    let last = sim.records_where(|it| it.kind == Kind::Ordinary).pop().unwrap();
    assert_eq!(after.tokens, last.usage.prompt());
}

#[test]
#[ignore = "needs the real client"]
fn in_claude_code() {
    let sim = Sim::start(Config::default()).unwrap();
    let home = Home::new(&sim.url());
    home.install_claude();
    home.write("project/CLAUDE.md", "Keep every line short.\n".repeat(350));
    let mut claude = Claude::start(home.claude(&[]).env("ENABLE_TOOL_SEARCH", "false"));
    before_and_after_a_swap(&sim, &home, "project/CLAUDE.md", |prompt| _ = claude.ask(prompt));
    claude.ask("/pauseless:context");
    let shown = json!(claude.seen).to_string();
    assert!(shown.contains("MCP server pauseless, 1 tool"), "{shown}");
}

#[test]
#[ignore = "needs the real client"]
fn in_codex() {
    let sim = Sim::start(Config::default()).unwrap();
    let home = Home::new(&sim.url());
    home.install_codex(Login::ApiKey, &sim);
    home.write("project/AGENTS.md", "Keep every line short.\n".repeat(350));
    home.serve();
    let thread = Exec::run(home.codex(&[]), &["hello"]).thread().to_owned();
    // Codex's session must stay open, since the gateway lets go of a closed one's request.
    let screen = testkit::Screen::start_codex(&home, &home.codex(&["resume", &thread]));
    before_and_after_a_swap(&sim, &home, "AGENTS.md for /", |prompt| {
        let ends = || {
            sim.records_where(|it| it.kind == Kind::Ordinary && it.stop == Some(sim::Stop::EndTurn))
                .len()
        };
        let before = ends();
        screen.type_line(prompt);
        eventually("the turn's end", || ends() > before);
        screen.wait_for(if prompt == "work" { "done" } else { "hello" });
    });
    screen.type_line("pauseless context");
    println!("{}", screen.wait_for("Instruction files"));
}
