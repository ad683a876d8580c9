//! The real Codex against the simulator alone, which must take all that it sends.

use sim::{Config, Kind, Script, Sim};
use testkit::codex::{Exec, Login};
use testkit::{Home, Screen, eventually};

use crate::codex::support::assert_no_violation;

fn start(login: Login) -> (Home, Sim) {
    let sim = Sim::start(Config { noisy_streams: true, ..Config::default() }).unwrap();
    let home = Home::new(&sim.url());
    home.install_codex(login, &sim);
    home.write("project/AGENTS.md", "Tabs are forbidden.");
    (home, sim)
}

#[test]
#[ignore = "needs the real client"]
fn the_simulator_takes_tool_loops_subagents_and_compaction() {
    for login in Login::BOTH {
        let (home, sim) = start(login);
        sim.on("work", Script::new().subagent("dig").bash_loop(8, 26_000).answer("worked"));
        sim.on("dig", Script::new().bash("echo found-$((6 * 7))").answer("dug"));
        let codex = || home.codex_at(&sim.openai_url(), &["-c", "model_context_window=50000"]);
        let first = Exec::run(codex(), &["work"]);
        assert_eq!((first.answer(), first.errors()), ("worked", vec![]));
        Exec::run(codex(), &["resume", first.thread(), "hello"]).answer();
        assert_no_violation(&sim);

        let of_subagent = sim.records_where(|it| it.agent().is_some() && it.status == 200);
        assert!(of_subagent.last().unwrap().mentions("found-42"));
        assert_eq!(sim.records_where(|it| it.kind == Kind::ClientCompaction).len(), 1);
        let last = sim.records_where(|it| it.kind == Kind::Ordinary).pop().unwrap();
        assert!(last.holds_signed_block && last.usage.cache_read > 0 && last.thinking_kept > 0);
        assert!(sim.records().iter().all(|it| it.thinking_dropped == 0));
        assert_eq!(last.header("content-encoding").is_some(), login == Login::ChatGpt);
    }
}

#[test]
#[ignore = "needs the real client"]
fn the_simulator_takes_what_the_terminal_sends() {
    let (home, sim) = start(Login::ChatGpt);
    sim.on("work", Script::new().bash_loop(2, 200).answer("all worked"));
    let screen = Screen::start_codex(&home, &home.codex_at(&sim.openai_url(), &[]));
    screen.type_line("work");
    screen.wait_for("all worked");
    eventually("the title", || sim.records().iter().any(|it| it.kind == Kind::Side));
    screen.type_line("/compact");
    screen.wait_for("ompacted");
    screen.type_line("/goal ship the parser");
    eventually("the goal", || sim.records().iter().any(|it| it.mentions("ship the parser")));
    screen.press("Escape");
    assert_no_violation(&sim);
}
