//! A session that is visited again, and what the user is told of its jobs.

use control::handoff::State;
use sim::AgentConfig;
use testkit::{Home, eventually};

use crate::handoffs::rig::{Repository, Session, answer, error, start};

fn visit(home: &Home, session: &mut Session, task: &str) {
    home.stand_in(answer(&format!("Task: {task}\nThe body of {task}.")));
    session.begin("resume");
    (0..3).for_each(|_| _ = session.prompt());
    session.end();
    home.job_where(&session.id, |job| job.task.as_deref() == Some(task));
}

#[test]
fn a_later_visit_replaces_the_sessions_section_unless_it_was_edited() {
    let (_sim, home) = start();
    let (mut session, mut other) = (Session::new(&home), Session::new(&home));
    visit(&home, &mut session, "Monday");
    visit(&home, &mut other, "Other");
    visit(&home, &mut session, "Tuesday");
    let bodies = || {
        let lines = home.handoff();
        lines.lines().filter_map(|it| it.strip_prefix("The body of ")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        (bodies(), home.git("status --porcelain")),
        ("Tuesday. Other.".into(), String::new())
    );
    assert!(!home.handoff().contains(&session.id));

    // The edit is not committed, so only the commit is without that section.
    home.write(
        "project/HANDOFF.md",
        home.handoff().replace("of Tuesday.", "of Tuesday, and mine."),
    );
    visit(&home, &mut session, "Friday");
    assert_eq!(bodies(), "Friday. Tuesday, and mine. Other.");

    home.run(&["stop"]).ok();
    home.serve();
    let tasks: Vec<_> = home.jobs().into_iter().filter_map(|job| job.task).collect();
    assert_eq!(tasks, ["Friday", "Tuesday", "Other", "Monday"]);
    assert!(home.files_holding("Monday").is_empty());
}

#[test]
fn a_failed_attempt_shows_as_one_and_a_later_visit_takes_its_place() {
    let (_sim, home) = start();
    assert!(home.run(&["handoff", "status"]).ok().contains("They are on in this repository"));
    home.stand_in(error(529, "Overloaded"));
    let mut session = Session::new(&home).work();
    let job = session.end().wait_until(State::Waiting, "Overloaded");
    assert!(job.attempt_failed && job.retry.is_some());
    let said = home.run(&["handoff", "status"]).ok();
    assert!(said.contains("\"go on\" (project on main, claude, "), "{said}");
    assert!(said.contains("attempt 1 failed, and it is tried again at "), "{said}");

    visit(&home, &mut session, "Later");
    assert_eq!(home.jobs().iter().find(|it| it.id == job.id).unwrap().state, State::Skipped);
}

#[test]
fn a_removed_worktree_is_named_as_the_reason_and_write_brings_its_handoff_home() {
    let (_sim, home) = start();
    home.git("worktree add -q ../tree");
    let tree = home.root.join("tree");
    let session = Session::with(&home, &tree, home.url(), AgentConfig::subscriber()).work();
    home.git("worktree remove ../tree");
    assert!(session.end().outcome().to_string().contains("its worktree was removed"));
    assert!(home.run(&["handoff", "write"]).ok().contains("committed as"));
    eventually("the section", || home.handoff().contains("main · Mend the parser"));
}
