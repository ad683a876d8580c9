//! What the real Claude Code shows. `scripts/e2e` runs this.

use std::time::Duration;

use sim::{Config, Script, Sim};
use testkit::{Screen, eventually};

use crate::terminal::{home, make_repository};

#[test]
#[ignore = "needs the real client"]
fn a_named_session_in_a_worktree_with_its_status_line_and_one_notice() {
    let summary_latency = Duration::from_secs(3_600);
    let sim = Sim::start(Config { summary_latency, ..Config::default() }).unwrap();
    sim.on("work", Script::new().bash_loop(3, 26_000).answer("all worked"));
    let home = home(&sim.url());
    home.install_claude();
    home.set(&[("compaction.status_line", "true")]);
    make_repository(&home, &home.project);
    let screen = Screen::start(&home, &home.claude(&["-n", "parser", "-w", "fix"]));
    screen.type_line("work");
    screen.wait_for("all worked");

    // Nothing is typed while the summary is written, so only the timer can refresh the line.
    let compact = home.run(&["compact", "parser"]);
    assert!(
        compact.stderr.contains("\"parser\" (project on worktree-fix, claude, "),
        "{compact:?}"
    );
    screen.wait_for("sent · summarising");
    sim.clock().advance(summary_latency);
    screen.wait_for("sent · summary ready");
    screen.type_line("hello");
    let text = screen.wait_for("pauseless: context down");
    assert!(!text.contains("pauseless: summar"), "{text}");

    screen.type_line("/pauseless:status");
    println!("{}", screen.wait_for("1 swap · 0 pauses"));
    screen.type_line("/rename lexer");
    screen.wait_for("renamed to: lexer");
    screen.type_line("/clear");
    eventually("the new name", || home.run(&["status", "lexer"]).stdout.contains("1 swap"));
}
