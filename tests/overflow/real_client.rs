//! Overflow under the real Claude Code. `scripts/e2e` runs these.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;
use sim::{Aim, Fault, Kind, Profile, Script};
use testkit::{Claude, Screen};

use crate::overflow::{LIMIT, Rig, limit};

/// The limit strikes the first request that holds a summary, and resets after four more.
fn there_and_back(profile: Profile) {
    let rig = Rig::new(profile, &[("compaction.threshold", "50k")]);
    let (plan, home) = (&rig.world.sim, &rig.world.home);
    home.install_claude();
    let script =
        Script::new().tool_search("WebFetch").bash_loop(9, 26_000).parallel_loop(8, 2, 300);
    rig.on("build it", script.answer("built"));
    let after_swap = AtomicUsize::new(0);
    plan.inject(
        Aim::when(move |it| it.holds_signed_block() && after_swap.fetch_add(1, SeqCst) == 1),
        limit("five_hour"),
    );
    let (clock, turns) = (plan.clock().clone(), AtomicUsize::new(0));
    rig.secondary.set_model(move |request| {
        if request.kind == Kind::Ordinary && turns.fetch_add(1, SeqCst) == 3 {
            clock.advance(2 * LIMIT);
        }
        None
    });

    let mut claude = Claude::start(Claude::subscriber(&mut home.claude(&[])));
    assert_eq!(claude.ask("build it, and never push"), "built");
    rig.assert_no_violation();
    assert_eq!((claude.count("compact_boundary"), claude.count("api_retry")), (0, 0));
    assert_eq!((rig.served().len(), rig.world.served(Kind::Ordinary).len()), (4, 15));
    for record in rig.served() {
        assert!(record.holds_summary() && record.mentions("never push"));
        assert!(record.json()["tools"].to_string().contains("\"name\":\"WebFetch\""));
    }
    assert!(rig.world.last().holds_summary() && rig.world.said("overflow has ended"));
}

#[test]
#[ignore = "needs the real client"]
fn one_tool_loop_through_a_chat_secondary() {
    there_and_back(Profile::Chat);
}

#[test]
#[ignore = "needs the real client"]
fn one_tool_loop_through_a_messages_secondary() {
    there_and_back(Profile::Messages);
}

#[test]
#[ignore = "needs the real client"]
fn one_tool_loop_through_an_anthropic_key() {
    there_and_back(Profile::Anthropic);
}

#[test]
#[ignore = "needs the real client"]
fn one_tool_loop_through_gemini() {
    there_and_back(Profile::Gemini);
}

#[test]
#[ignore = "needs the real client"]
fn one_tool_loop_through_mistral() {
    there_and_back(Profile::Mistral);
}

/// Returns the screen once a command that needs a verdict has been answered for.
fn in_auto_mode(rig: &Rig) -> Screen {
    let home = &rig.world.home;
    home.install_claude();
    let command = format!("python3 -V; date > {}/outside", home.root.display());
    rig.on(
        "do it",
        Script::new().call("Bash", json!({ "command": command })).answer("over and out"),
    );
    rig.reach_limit();
    let mut command = home.command(&["run", "--permission-mode=auto"]);
    let screen = Screen::start(home, Claude::subscriber(command.env("TMPDIR", &home.root)));
    screen.type_line("do it");
    screen.wait_for("over and out");
    screen
}

#[test]
#[ignore = "needs the real client"]
fn auto_mode_goes_on_with_the_secondarys_verdicts_and_the_user_is_told() {
    for (grade, runs) in [("<block>no", true), ("<block>yes</block>", false), ("No idea.", false)] {
        let rig = Rig::new(Profile::Chat, &[]);
        let grading = |request: &sim::Request| {
            request.blocks().filter_map(|it| it.text()).any(|it| it.contains("<block>"))
        };
        rig.secondary.set_model(move |request| grading(request).then(|| sim::Reply::text(grade)));
        let screen = in_auto_mode(&rig);
        screen.wait_for("now goes to other/model");
        screen.wait_for("auto mode: Anthropic's safety check does not run");
        assert!(rig.secondary.records().iter().any(|it| it.mentions("<block>")));
        assert_eq!(rig.world.home.root.join("outside").exists(), runs);
    }
}

#[test]
#[ignore = "needs the real client"]
fn auto_mode_keeps_anthropics_check_under_an_anthropic_key() {
    let rig = Rig::new(Profile::Anthropic, &[]);
    let _screen = in_auto_mode(&rig);
    assert!(rig.served().iter().all(|it| it.json().get("safeguards").is_some()));
    assert!(rig.world.home.root.join("outside").exists() && !rig.world.said("auto mode"));
}

#[test]
#[ignore = "needs the real client"]
fn with_a_refused_key_the_client_shows_its_own_limit_and_then_why() {
    let rig = Rig::new(Profile::Chat, &[]);
    rig.world.home.install_claude();
    rig.reach_limit();
    rig.secondary.inject_times(Aim::Any, Fault::Unauthorized, usize::MAX);
    let screen =
        Screen::start(&rig.world.home, Claude::subscriber(&mut rig.world.home.claude(&[])));
    screen.type_line("hello");
    screen.wait_for("limit · resets");
    screen.type_line("again");
    screen.wait_for("refuses the key");
}
