//! Compaction under the real Claude Code. `scripts/e2e` runs these.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use sim::{Config, Kind, Record, Script, Sim};
use testkit::{Claude, Home, Ran, Screen, eventually};

const WINDOW: u64 = 120_000;

struct Rig {
    home: Home,
    sim: Sim,
}

impl Rig {
    fn new(config: Config, settings: &[(&str, &str)]) -> Self {
        let sim = Sim::start(Config { window: Some(WINDOW), ..config }).unwrap();
        let home = Home::new(&sim.url());
        home.install_claude();
        home.set(&[("compaction.threshold", "60k")]);
        for model in ["claude-opus-5-6", "claude-sonnet-5-6", "claude-sonnet-4-6"] {
            home.set(&[(&format!("models.{model}.window"), &WINDOW.to_string())]);
        }
        home.set(settings);
        home.write("project/CLAUDE.md", "House rule: tabs are forbidden.");
        let skill =
            "---\nname: release\ndescription: Cut a release\n---\nAlways sign the tag twice.";
        home.write("project/.claude/skills/release/SKILL.md", skill);
        Self { home, sim }
    }

    fn start(&self, args: &[&str]) -> Claude {
        Claude::start(&mut self.home.claude(args))
    }

    fn last(&self) -> Arc<Record> {
        self.sim.records_where(|it| it.kind == Kind::Ordinary && it.status == 200).pop().unwrap()
    }

    fn swaps(&self) -> u32 {
        self.home.status().conversations.iter().map(|it| it.swaps).sum()
    }

    #[track_caller]
    fn assert_no_violation(&self) {
        let errors: Vec<_> = self.sim.violations().iter().map(|it| it.error.clone()).collect();
        assert_eq!(errors, []);
    }
}

fn long_tool_loop(form: &str, subscriber: bool) {
    let rig = Rig::new(
        Config { summary_latency: Duration::from_millis(300), ..Config::default() },
        &[("compaction.form", form)],
    );
    let script = Script::new().skill("release").tool_search("WebFetch").bash_loop(64, 26_000);
    rig.sim.on("build it", script.answer("built"));
    let mut command = rig.home.claude(&[]);
    let mut claude =
        Claude::start(if subscriber { Claude::subscriber(&mut command) } else { &mut command });
    assert_eq!(claude.ask("build it, and never push"), "built");

    // The simulator reads only the first line of each header, and refuses a second.
    assert_eq!(rig.sim.records_where(|record| record.status != 200).len(), 0);
    assert_eq!((claude.count("compact_boundary"), claude.count("api_retry")), (0, 0));
    let conversation = rig.home.status().conversations.remove(0);
    assert!(conversation.swaps >= 3 && conversation.held_tokens > 3 * WINDOW, "{conversation:?}");
    assert_eq!(conversation.pauses, 0);
    let last = rig.last();
    assert_eq!(
        (last.holds_signed_block, last.holds_text_summary),
        (form == "auto", form == "text")
    );
    for text in [
        "tabs are forbidden",
        "Primary working directory",
        "sign the tag twice",
        "build it, and never push",
    ] {
        assert!(last.mentions(text), "lost: {text}");
    }
    assert!(last.loaded_tools.contains("WebFetch") && !last.mentions("pauseless: "));
    assert_eq!(last.effort, rig.sim.records_where(|it| it.kind == Kind::Ordinary)[0].effort);

    let steps = rig.sim.records_where(|it| it.kind == Kind::Ordinary);
    let misses =
        steps.windows(2).filter(|pair| pair[1].usage.cache_read < pair[0].usage.prompt()).count();
    assert_eq!(misses as u32, conversation.swaps, "only a swap may miss the cache");
    for summary in rig.sim.records_where(|it| it.kind.is_summary()) {
        assert!(summary.usage.cache_read > summary.usage.prompt() / 10 * 9, "{:?}", summary.usage);
    }
}

#[test]
#[ignore = "needs the real client"]
fn a_tool_loop_of_three_windows_with_signed_summaries() {
    long_tool_loop("auto", true);
}

#[test]
#[ignore = "needs the real client"]
fn a_tool_loop_of_three_windows_with_text_summaries() {
    long_tool_loop("text", false);
}

#[test]
#[ignore = "needs the real client"]
fn a_session_goes_through_all_that_users_do_to_it() {
    let rig = Rig::new(Config::default(), &[]);
    rig.sim.on("work", Script::new().skill("release").bash_loop(22, 26_000).answer("worked"));
    rig.sim.on("delegate", Script::new().subagent("dig deep").answer("delegated"));
    rig.sim.on("dig deep", Script::new().bash_loop(22, 26_000).answer("dug"));
    let mut claude = rig.start(&[]);
    claude.ask("work");
    assert_eq!(claude.ask("delegate"), "delegated");
    assert!(!rig.sim.records_where(|it| it.agent().is_some() && it.holds_summary()).is_empty());

    for model in ["claude-sonnet-5-6", "claude-sonnet-4-6", "claude-opus-5-6"] {
        claude.ask(&format!("/model {model}"));
        claude.ask("hello");
        let last = rig.last();
        assert!(last.model == model && last.holds_summary() && last.mentions("tabs are forbidden"));
    }

    claude.send("work again");
    let before = rig.sim.records().len();
    eventually("the loop", || rig.sim.records().len() > before + 8);
    rig.home.kill_gateway();
    assert_eq!(claude.result(), "worked");
    let session = claude.session();
    drop(claude);

    for fork in [&["--fork-session"][..], &[]] {
        let summaries = rig.sim.records_where(|it| it.kind.is_summary()).len();
        let mut claude = rig.start(&[&["--resume", &session], fork].concat());
        claude.ask("hello again");
        assert!(rig.last().holds_summary());
        assert_eq!(claude.session() == session, fork.is_empty());
        assert!(rig.sim.records_where(|it| it.kind.is_summary()).len() <= summaries + 1);
    }

    let mut claude = rig.start(&["--resume", &session]);
    claude.ask("/compact keep the tests");
    assert_eq!(claude.count("compact_boundary"), 1);
    assert!(rig.sim.records_where(|it| it.kind == Kind::ClientCompaction)[0].holds_summary());
    claude.ask("after");
    assert!(
        rig.last().mentions("<user-words>\nwork again"),
        "the hook brings the user's words back"
    );
    claude.ask("/clear");
    claude.ask("fresh");
    assert!(!rig.last().holds_summary() && !rig.last().mentions("work again"));
    assert!(rig.home.status().conversations.iter().all(|it| it.pauses == 0));
    rig.assert_no_violation();
}

#[test]
#[ignore = "needs the real client"]
fn notices_commands_and_the_status_line_show_on_the_screen() {
    let rig = Rig::new(Config::default(), &[("compaction.status_line", "true")]);
    rig.sim.on("work", Script::new().bash_loop(10, 26_000).answer("all worked"));
    let screen = Screen::start(&rig.home, &rig.home.claude(&[]));
    screen.wait_for("requests of its own");
    screen.type_line("work");
    screen.wait_for("all worked");
    for notice in ["pauseless: context down", "held · summary in force"] {
        screen.wait_for(notice);
    }
    let requests = rig.sim.records_where(|it| it.kind == Kind::Ordinary).len();
    screen.type_line("/pauseless:summary");
    screen.wait_for("The summary in force");
    screen.type_line("/pauseless:compact --focus the parser");
    screen.wait_for("in the background. The first request");
    eventually("the summary", || {
        rig.sim.records().iter().any(|it| it.kind.is_summary() && it.mentions("the parser"))
    });
    assert_eq!(rig.sim.records_where(|it| it.kind == Kind::Ordinary).len(), requests);
    screen.type_line("hello");
    println!("{}", screen.wait_for("(manual)"));
    assert!(!rig.last().mentions("context down") && !rig.last().mentions("/pauseless:summary"));
    screen.type_line("/exit");
    screen.wait_for("exited with 0");
}

#[test]
#[ignore = "needs the real client"]
fn recall_fetches_what_summaries_dropped_and_a_rule_outlives_ten() {
    let rig = Rig::new(Config::default(), &[("compaction.threshold", "35k")]);
    rig.home.write("project/fact.txt", "the vault code is quokka-7731");
    rig.sim.on("start", Script::new().bash("cat fact.txt").bash_loop(45, 26_000).answer("started"));
    rig.sim.on(
        "find",
        Script::new()
            .call(
                "mcp__pauseless__recall",
                json!({ "queries": ["What was the vault's code?", "push"] }),
            )
            .answer("found"),
    );
    let mut claude = rig.start(&[]);
    claude.ask("start, but never push");
    assert!(rig.swaps() >= 10, "{}", rig.swaps());
    assert!(rig.last().mentions("start, but never push") && !rig.last().mentions("quokka"));
    claude.ask("find it");
    assert!(rig.last().mentions("quokka-7731") && rig.last().mentions("Bash cat fact.txt"));
    assert!(rig.home.run(&["recall", "quokka-77"]).ok().contains("the vault code"));

    // The MCP server stays the same process, with the old session's id.
    claude.ask("/clear");
    claude.ask("find it");
    assert!(rig.last().mentions("quokka-7731") && rig.last().mentions("record of another session"));
    rig.assert_no_violation();
}

#[test]
#[ignore = "needs the real client"]
fn restore_goes_back_and_compact_is_answered_at_once() {
    let rig = Rig::new(Config::default(), &[("compaction.threshold", "40k")]);
    rig.sim
        .on("work", Script::new().bash("echo early-output").bash_loop(7, 26_000).answer("worked"));
    let mut claude = rig.start(&[]);
    claude.ask("work, and never push");
    assert!(rig.last().holds_summary());
    assert!(rig.home.run(&["restore"]).ok().contains("the full history"));
    for prompt in ["one", "two"] {
        claude.ask(prompt);
        assert!(!rig.last().holds_summary() && rig.last().mentions("early-output"));
    }
    rig.assert_no_violation();

    rig.home.run(&["compact"]).ok();
    eventually("the summary", || rig.home.run(&["status"]).ok().contains("summary ready"));
    rig.sim.hold_summaries();
    let start = Instant::now();
    claude.ask("/compact");
    println!("/compact took {:?}", start.elapsed());
    assert_eq!(claude.count("compact_boundary"), 1);
    assert!(rig.sim.records_where(|it| it.kind == Kind::ClientCompaction).is_empty());
    claude.ask("three");
    assert!(rig.last().mentions("work, and never push"));
}

#[test]
#[ignore = "needs the real client"]
fn an_outgrown_session_resumes_without_its_database_and_can_be_released() {
    let rig = Rig::new(Config::default(), &[]);
    rig.sim.on("work", Script::new().bash_loop(56, 26_000).answer("worked"));
    let first = Ran::of(&mut rig.home.claude(&["-p", "work"]), "");
    assert!(first.stderr.contains("pauseless release"), "{first:?}");
    let session = rig.last().session().unwrap().to_owned();

    rig.home.run(&["stop"]).ok();
    for entry in std::fs::read_dir(&rig.home.paths.data).unwrap().flatten() {
        if entry.file_name().to_string_lossy().contains(".db") {
            _ = std::fs::remove_file(entry.path());
        }
    }
    let mut claude = rig.start(&["--resume", &session]);
    claude.ask("hello");
    assert_eq!((claude.count("compact_boundary"), claude.count("api_retry")), (0, 0));
    assert_eq!(rig.home.status().conversations[0].pauses, 1);
    drop(claude);

    let release =
        Ran::of(rig.home.command(&["release"]).env("ANTHROPIC_API_KEY", "made-up-key"), "");
    assert!(release.ok().contains("Released"));
    rig.home.run(&["stop"]).ok();
    let mut plain = Claude::start(
        rig.home.plain_claude(&["--resume", &session]).env("ANTHROPIC_BASE_URL", rig.sim.url()),
    );
    plain.ask("hello without it");
    assert_eq!(plain.count("compact_boundary"), 0);
}

#[test]
#[ignore = "needs the real client"]
fn threads_are_declined_and_the_users_own_base_url_is_the_upstream() {
    let rig = Rig::new(Config::default(), &[]);
    let own = Sim::start(Config::default()).unwrap();
    own.on("work", Script::new().bash_loop(12, 26_000).answer("worked"));
    rig.home.write(
        ".claude/settings.json",
        json!({ "env": { "ANTHROPIC_BASE_URL": own.url() } }).to_string(),
    );
    let mut command = rig.home.claude(&[]);
    // Nothing listens there: the client must reach the gateway without it.
    command.env("HTTPS_PROXY", format!("http://{}", testkit::free_address()));
    let mut claude = Claude::start(command.env("CLAUDE_CODE_TETHER_LIVE", "1"));
    assert_eq!(claude.ask("work"), "worked");
    assert!(own.records().iter().all(|it| it.json().get("thread").is_none()));
    assert!(own.records().iter().any(|it| it.holds_summary()));
    assert_eq!(rig.sim.records().len(), 0);
}

#[test]
#[ignore = "needs the real client"]
fn an_idle_session_is_kept_warm_then_summarised_for_a_late_return() {
    let lifetime = Duration::from_secs(8);
    let settings = [("idle.cache_lifetime", "8s"), ("idle.keep_warm", "1"), ("idle.floor", "30k")];
    let rig = Rig::new(Config { cache_lifetime: Some(lifetime), ..Config::default() }, &settings);
    rig.sim.on("work", Script::new().bash_loop(4, 26_000).answer("all worked"));
    let screen = Screen::start(&rig.home, Claude::subscriber(&mut rig.home.claude(&[])));
    screen.type_line("work");
    eventually("a held summary", || rig.home.run(&["status"]).ok().contains("summary held"));
    let reads = rig.sim.records_where(|it| it.kind == Kind::KeepWarm);
    assert!(reads.len() == 1 && reads[0].usage.cache_write() == 0 && reads[0].status == 200);
    std::thread::sleep(lifetime + Duration::from_secs(1));
    screen.type_line("back again");
    println!("{}", screen.wait_for("/pauseless:restore brings back"));
    assert!(rig.last().holds_summary());
    rig.assert_no_violation();
}
