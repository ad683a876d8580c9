//! What a new session is told.

use std::fs;

use control::handoff::State;
use serde_json::json;

use crate::handoffs::rig::{Repository, Session, answer, start};

#[test]
fn a_session_gets_its_branchs_newest_section_and_what_has_happened_since() {
    let (_sim, home) = start();
    for (checkout, task) in [("main", "Older"), ("main", "Newer"), ("-b side", "Elsewhere")] {
        home.git(&format!("checkout -q {checkout}"));
        home.stand_in(answer(&format!("Task: {task}\nThe body of {task}.")));
        Session::new(&home).work().end().outcome();
    }
    home.git("checkout -qB main");
    home.write("project/src/lexer.rs", "");
    home.git("add .");
    home.git("commit -qm Add-the-lexer");
    home.write("project/src/parser.rs", "changed");
    home.kill_gateway();

    let briefing = Session::new(&home).begin("startup");
    let mut rest = &*briefing;
    for text in [
        "skim the code",
        "The body of Newer.",
        "· side · Elsewhere",
        "· main · Older",
        "Add-the-lexer",
        " M src/parser.rs",
        "src/: lexer.rs parser.rs",
    ] {
        rest = rest.split_once(text).unwrap_or_else(|| panic!("no {text} in {briefing}")).1;
    }
    assert!(briefing.matches("The body").count() == 1 && !briefing.contains("docs: handoff"));
    assert_eq!(home.run(&["handoff", "show"]).ok().trim_end(), briefing);
    assert_eq!(Session::new(&home).begin("resume"), "");

    home.git("checkout -qb fresh");
    let briefing = Session::new(&home).begin("clear");
    assert!(briefing.contains("no handoff for fresh") && briefing.contains("body of Elsewhere"));
}

#[test]
fn the_briefing_fits_the_clients_limit_with_the_handoff_first() {
    let (_sim, home) = start();
    home.write("project/HANDOFF.md", "A note of my own. 🦀\n".repeat(2_000));
    (0..900).for_each(|number| _ = home.write(&format!("project/untracked-{number}"), ""));
    for (lines, is_whole) in [(320, true), (1_000, false)] {
        let body = "The lexer 🦀 is due.\n".repeat(lines);
        home.stand_in(answer(&format!("Task: Long\n{body}The end.")));
        Session::new(&home).work().end().outcome();
        let briefing = Session::new(&home).begin("startup");
        assert!((9_000..10_000).contains(&briefing.encode_utf16().count()), "{briefing}");
        assert_eq!(briefing.contains("The end."), is_whole);
        assert!(
            ["A note of my own", "?? untracked-0", "src/"].iter().all(|it| briefing.contains(it))
        );
    }
}

#[test]
fn a_short_section_leaves_its_room_to_the_users_notes() {
    let (_sim, home) = start();
    home.write(
        "project/HANDOFF.md",
        "A note of my own, at length.\n".repeat(265) + "Beware of the cache.",
    );
    Session::new(&home).work().end().outcome();
    let briefing = Session::new(&home).begin("startup");
    assert!(
        briefing.contains("half done") && briefing.contains("Beware of the cache."),
        "{briefing}"
    );
}

#[test]
fn after_clear_the_new_handoff_is_announced_and_comes_once_it_lands() {
    let (_sim, home) = start();
    let hold = home.write("hold", "");
    let old = Session::new(&home).work();
    old.end();
    let mut new = Session::new(&home);
    assert!(new.begin("clear").starts_with("A newer handoff for this branch is being written"));
    assert_eq!(new.prompt(), "");

    fs::remove_file(hold).unwrap();
    old.outcome();
    assert_eq!(new.hook("PostToolUse", json!({ "agent_id": "a1" })), "");
    assert!(new.hook("PostToolUse", json!({})).contains("The lexer is half done."));
    assert_eq!(new.prompt(), "");
}

#[test]
fn no_handoff_is_announced_for_a_short_session_and_a_failure_is_told() {
    let (_sim, home) = start();
    let mut short = Session::new(&home);
    short.prompt();
    short.end();
    assert!(!Session::new(&home).begin("clear").contains("newer handoff"));

    let hold = home.write("hold", "");
    home.stand_in(answer(""));
    // No hook tells of this one's end: its client just turns to the next session.
    let (old, mut new) = (Session::new(&home).work(), Session::new(&home));
    new.env = old.env.clone();
    assert!(new.begin("clear").contains("newer handoff"));
    fs::remove_file(hold).unwrap();
    assert_eq!(old.outcome().state, State::Failed);
    assert!(new.prompt().contains("could not be written"));
}
