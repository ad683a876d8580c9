//! The real Codex through `pauseless run`. `scripts/e2e` runs these.

use std::sync::Arc;
use std::time::Duration;

use sim::{Config, Kind, Record, Script, Sim, TooLong};
use testkit::codex::{self, Exec, Login};
use testkit::{Claude, Home, Screen, eventually};

use crate::codex::support::{assert_no_violation, cache_misses};

const WINDOW: u64 = 100_000;

struct Rig {
    home: Home,
    sim: Sim,
}

impl Rig {
    /// Each step of `work` adds 6.5k tokens to an opening of 14k, and a summary starts at 50k.
    fn new(login: Login, config: Config) -> Self {
        let sim = Sim::start(Config { window: Some(WINDOW), ..config }).unwrap();
        let home = Home::new(&sim.url());
        home.install_codex(login, &sim);
        let settings = home.read(".codex/config.toml");
        home.write(".codex/config.toml", format!("model_context_window = {WINDOW}\n{settings}"));
        home.set(&[("compaction.threshold", "50k")]);
        home.write("project/AGENTS.md", "House rule: tabs are forbidden.");
        home.write("project/fact.txt", "the vault code is quokka-7731");
        let skill = "---\nname: release\ndescription: Cut a release\n---\nSign the tag twice.";
        home.write(".codex/skills/release/SKILL.md", skill);
        sim.on(
            "work",
            Script::new().bash("cat fact.txt").bash_loop(16, 26_000).answer("all finished"),
        );
        Self { home, sim }
    }

    /// A turn, in which the client must meet no error.
    #[track_caller]
    fn exec(&self, args: &[&str]) -> Exec {
        let exec = Exec::run(self.home.codex(&[]), args);
        exec.answer();
        assert_eq!(exec.errors(), [""; 0]);
        exec
    }

    fn served(&self, kind: Kind) -> Vec<Arc<Record>> {
        self.sim.records_where(|it| it.kind == kind && it.status == 200)
    }

    fn last(&self) -> Arc<Record> {
        self.served(Kind::Ordinary).pop().unwrap()
    }
}

fn a_tool_loop_of_three_windows(login: Login) {
    let latency = Duration::from_millis(100);
    let rig = Rig::new(login, Config { summary_latency: latency, ..Config::default() });
    let background = r#"text(await tools.exec_command({cmd: "sleep 600", yield_time_ms: 250}))"#;
    rig.sim.on("build it", Script::new().exec(background).bash_loop(50, 26_000).answer("built"));
    assert_eq!(rig.exec(&["build it with $release, and never push"]).answer(), "built");

    // Only llama.cpp answers the gateway's question for the window at `/props`.
    let failed = rig.sim.records_where(|record| record.status != 200 && record.path != "/props");
    let failed: Vec<_> = failed.iter().map(|it| (&it.id, it.kind, &it.path, &it.error)).collect();
    assert!(failed.is_empty(), "{failed:?}");
    assert_eq!(rig.served(Kind::ClientCompaction).len(), 0);
    let conversation = rig.home.status().conversations.remove(0);
    assert!(conversation.swaps >= 3 && conversation.held_tokens > 3 * WINDOW, "{conversation:?}");
    assert_eq!((&*conversation.client, conversation.pauses), ("codex", 0));
    let (steps, last) = (rig.served(Kind::Ordinary), rig.last());
    for text in [
        "tabs are forbidden",
        "<environment_context>",
        "Sign the tag twice",
        "<command_sessions>running",
        "build it with $release, and never push",
    ] {
        assert!(last.mentions(text), "lost: {text}");
    }
    assert!(last.holds_text_summary && !last.mentions("pauseless: "));
    assert_eq!((steps.len(), &last.effort), (52, &steps[0].effort));
    assert_eq!(last.chain.items, 1 + 2 * 51, "a call or an output was skipped or repeated");
    assert_eq!(cache_misses(&steps), conversation.swaps as usize, "only a swap may miss the cache");
    for summary in rig.served(Kind::TextSummary) {
        assert!(summary.usage.cache_read > summary.usage.prompt() / 10 * 9, "{:?}", summary.usage);
    }
    let (path, secret) = match login {
        Login::ApiKey => ("/v1/", codex::KEY.into()),
        Login::ChatGpt => ("/backend-api/codex/", codex::token()),
    };
    assert!(rig.sim.records().iter().all(|it| it.path.starts_with(path) || it.path == "/props"));
    assert!(rig.home.files_holding(&secret).is_empty());
}

#[test]
#[ignore = "needs the real client"]
fn a_tool_loop_of_three_windows_on_an_api_key() {
    a_tool_loop_of_three_windows(Login::ApiKey);
}

#[test]
#[ignore = "needs the real client"]
fn a_tool_loop_of_three_windows_on_a_chatgpt_login() {
    a_tool_loop_of_three_windows(Login::ChatGpt);
}

#[test]
#[ignore = "needs the real client"]
fn a_subagent_a_resume_a_fork_and_recall_all_cross_a_swap() {
    let rig = Rig::new(Login::ChatGpt, Config::default());
    rig.sim.on("delegate", Script::new().subagent("dig deep").answer("delegated"));
    rig.sim.on("dig deep", Script::new().bash_loop(14, 26_000).answer("dug"));
    let recall = r#"text(await tools.mcp__pauseless__recall({queries: ["vault code"]}))"#;
    rig.sim.on("find", Script::new().exec(recall).answer("found"));
    let thread = rig.exec(&["work, and never push"]).thread().to_owned();
    assert!(rig.last().holds_text_summary && !rig.last().mentions("quokka"));

    assert_eq!(rig.exec(&["resume", &thread, "delegate"]).answer(), "delegated");
    let of_subagent = rig.sim.records_where(|it| it.agent().is_some());
    assert!(of_subagent.iter().all(|it| it.usage.prompt() < WINDOW / 10 * 9));
    assert!(of_subagent.iter().any(|it| it.kind.is_summary()));
    let last = of_subagent.iter().rfind(|it| it.kind == Kind::Ordinary).unwrap();
    assert!(
        last.holds_text_summary && last.mentions("NEW_TASK") && last.mentions("tabs are forbidden")
    );

    rig.home.kill_gateway();
    for command in ["resume", "fork"] {
        let exec = rig.exec(&[command, &thread, "hello again"]);
        assert!(rig.last().holds_text_summary && rig.last().mentions("work, and never push"));
        assert_eq!(exec.thread() == thread, command == "resume");
    }
    let fork = rig.last().session().unwrap().to_owned();
    rig.exec(&["resume", &fork, "find it"]);
    assert!(rig.last().mentions("quokka-7731"));
    assert_eq!(rig.served(Kind::ClientCompaction).len(), 0);
    assert_no_violation(&rig.sim);
}

#[test]
#[ignore = "needs the real client"]
fn the_terminal_shows_notices_takes_commands_and_compacts_over_the_swapped_view() {
    let rig = Rig::new(Login::ChatGpt, Config::default());
    let screen = Screen::start_codex(&rig.home, &rig.home.codex(&[]));
    screen.type_line("work, and never push");
    screen.wait_for("all finished");
    screen.wait_for("pauseless: context down");
    let requests = rig.served(Kind::Ordinary).len();
    screen.type_line("pauseless summary");
    screen.wait_for("Simulated summary");
    assert_eq!(rig.served(Kind::Ordinary).len(), requests);

    // Its own history is larger than the window by now.
    screen.type_line("/compact");
    screen.wait_for("Context compacted");
    assert!(rig.served(Kind::ClientCompaction)[0].holds_text_summary);
    screen.type_line("hello");
    eventually("the next turn", || rig.last().mentions("hello"));
    let last = rig.last();
    assert!(last.holds_signed_block && !last.holds_text_summary && last.mentions("never push"));
    assert!(!last.mentions("context down") && !last.mentions("pauseless summary"));
    let shown = screen.text();
    assert!(!shown.to_lowercase().contains("reconnect") && !shown.contains("WebSocket"));
    assert_no_violation(&rig.sim);
}

#[test]
#[ignore = "needs the real client"]
fn a_side_chat_over_an_outgrown_thread_gets_the_summary() {
    let rig = Rig::new(Login::ApiKey, Config::default());
    let screen = Screen::start_codex(&rig.home, &rig.home.codex(&[]));
    screen.type_line("work");
    screen.wait_for("all finished");
    screen.type_line("/side what now?");
    screen.wait_for("Done (reply");
    let side = rig.served(Kind::Side).into_iter().rfind(|it| it.mentions("step 16 call 0"));
    assert!(side.unwrap().holds_text_summary);
    assert_no_violation(&rig.sim);
}

#[test]
#[ignore = "needs the real client"]
fn an_outgrown_thread_is_rescued_after_a_200_when_its_summaries_are_gone() {
    let rig = Rig::new(Login::ApiKey, Config { too_long: TooLong::Failed, ..Config::default() });
    let thread = rig.exec(&["work, and never push"]).thread().to_owned();
    rig.home.run(&["forget", "--all"]).ok();
    rig.exec(&["resume", &thread, "hello"]);
    assert!(rig.last().holds_text_summary && rig.last().mentions("work, and never push"));
    assert_eq!(rig.served(Kind::ClientCompaction).len(), 0);
    assert!(rig.sim.violations().iter().any(|it| it.kind == Kind::Ordinary));
}

#[test]
#[ignore = "needs the real clients"]
fn both_agents_work_on_one_gateway_at_once() {
    let rig = Rig::new(Login::ChatGpt, Config::default());
    let anthropic = Sim::start(Config::default()).unwrap();
    anthropic.on("work", Script::new().bash_loop(16, 26_000).answer("all finished"));
    rig.home.set(&[("upstream.url", &anthropic.url())]);
    rig.home.install_claude();
    rig.home.serve();
    let gateway = rig.home.gateway_pid();

    // Claude Code's first summary stays under way for all of Codex's turn.
    anthropic.hold_summaries();
    let mut claude = Claude::start(&mut rig.home.claude(&[]));
    claude.send("work for Claude");
    assert_eq!(rig.exec(&["work for Codex"]).answer(), "all finished");
    anthropic.release_summaries();
    assert_eq!(claude.result(), "all finished");
    claude.ask("work once more");

    let status = rig.home.status();
    for client in ["claude", "codex"] {
        let conversation = status.conversations.iter().find(|it| it.client == client).unwrap();
        assert!(conversation.swaps >= 1 && conversation.pauses == 0, "{conversation:?}");
    }
    assert_eq!((Some(status.pid), status.unreadable), (gateway, 0));
    for (sim, foreign) in [(&rig.sim, "work for Claude"), (&anthropic, "work for Codex")] {
        assert!(sim.records().iter().all(|record| !record.mentions(foreign)));
        assert_no_violation(sim);
    }
}
