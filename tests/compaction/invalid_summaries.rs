//! Only a real summary replaces a history.

use control::EventKind;
use sim::{AgentConfig, Aim, Config, Fault, Script};
use testkit::World;

const FORMS: [&str; 2] = ["auto", "text"];

/// A session past the threshold, in which the model answers each request for a summary with `text`.
async fn answered_with(form: &str, text: &str) -> World {
    let settings = [("compaction.threshold", "20k"), ("compaction.form", form)];
    let world = World::start(Config::default(), &settings);
    world.sim.on("work", Script::new().bash_loop(6, 20_000).answer("done"));
    world.sim.inject_times(Aim::Summary, Fault::Says(text.into()), usize::MAX);
    let mut agent = world.agent(AgentConfig::default());
    agent.prompt("work");
    // These summaries quote no chain, which `World::step` would check.
    while agent.is_busy() && world.swaps() == 0 {
        agent.step().await;
        world.settle().await;
    }
    assert!(!world.summaries().is_empty() && agent.errors.is_empty());
    world
}

#[tokio::test]
async fn a_refusal_is_a_failed_summary_however_it_is_wrapped() {
    let english = "I'm sorry, but I can't produce that summary of our conversation. ".repeat(5);
    let japanese = format!("<summary>\n{}\n</summary>", "この会話は要約できません。".repeat(20));
    for (form, text) in FORMS.into_iter().flat_map(|form| [(form, &english), (form, &japanese)]) {
        let world = answered_with(form, text).await;
        assert_eq!(world.swaps(), 0, "{form}: {text}");
        assert!(world.last().mentions("step 0 call 0"));
        assert!(world.event_kinds().iter().any(|kind| matches!(kind, EventKind::Failed { .. })));
    }
}

#[tokio::test]
async fn a_summary_in_any_language_is_used_whole() {
    let text = "<goal>\n<details><summary>の表示</summary>を直す。\n</goal>\n<state>\nsrc/page.rs を編集済み。\n\
                </state>\n<next>\nテストを実行する。\n</next>";
    for form in FORMS {
        let world = answered_with(form, text).await;
        assert!(world.swaps() == 1 && world.last().mentions(text), "{form}");
    }
}

#[tokio::test]
async fn a_reply_in_another_form_is_asked_for_once_more() {
    let headings = "## Goal\nParse.\n## Rules\nNone.\n## State\nHalf done.\n## Next step\nTest.";
    for (form, wrong_replies) in FORMS.into_iter().flat_map(|form| [(form, 1), (form, 2)]) {
        let settings = [("compaction.threshold", "20k"), ("compaction.form", form)];
        let world = World::start(Config::default(), &settings);
        world.sim.on("work", Script::new().bash_loop(6, 20_000).answer("done"));
        world.sim.inject_times(Aim::Summary, Fault::Says(headings.into()), wrong_replies);
        world.run(&mut world.agent(AgentConfig::default()), "work").await;
        let stressed =
            world.summaries().iter().map(|it| it.mentions("lacked these tags")).collect::<Vec<_>>();
        assert_eq!(stressed, [false, true], "{form}");
        assert_eq!(world.swaps(), u32::from(wrong_replies == 1), "{form}");
    }
}
