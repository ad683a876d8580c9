//! What is worth one more try, and no more.

use sim::{Aim, Config, Fault, Kind};

use crate::compaction::bounds::{at_threshold, summaries_failed, world};

fn holds_signed_block() -> Aim {
    Aim::when(|request| request.kind == Kind::Ordinary && request.holds_signed_block())
}

#[tokio::test]
async fn a_signed_view_is_sent_once_more_when_compaction_is_unavailable() {
    let world = world(Config::default(), &[]);
    let mut agent = at_threshold(&world).await;
    world.step(&mut agent).await;
    // At the swap, and in a view that is in force.
    for _ in 0..2 {
        world.sim.inject(holds_signed_block(), Fault::CompactionUnavailable);
        world.step(&mut agent).await;
        let last = world.last();
        assert!(last.holds_signed_block, "the view dropped to text");
        assert!(last.thinking_kept > 0 && agent.errors.is_empty());
    }
    assert_eq!(world.sim.records_where(|record| record.status == 529).len(), 2);
}

#[tokio::test]
async fn a_signed_view_drops_to_text_when_compaction_stays_unavailable() {
    let world = world(Config::default(), &[]);
    let mut agent = at_threshold(&world).await;
    world.step(&mut agent).await;
    world.sim.inject_times(holds_signed_block(), Fault::CompactionUnavailable, usize::MAX);
    world.step(&mut agent).await;
    assert!(world.last().holds_text_summary && agent.errors.is_empty());
    assert_eq!(world.sim.records_where(|record| record.status == 529).len(), 2);
}

#[tokio::test]
async fn a_tool_call_in_place_of_a_summary_is_refused_and_the_model_is_asked_again() {
    let world = world(Config::default(), &[("compaction.form", "text")]);
    let mut agent = at_threshold(&world).await;
    world.sim.inject(Aim::Summary, Fault::CallsTool);
    world.step(&mut agent).await;
    let summaries = world.served(Kind::TextSummary);
    let [first, second] = &summaries[..] else { panic!("{} requests", summaries.len()) };
    assert!(second.usage.cache_read >= first.usage.cache_read && first.usage.cache_read > 15_000);
    let body = second.json();
    let [.., call, refusal] = &body["messages"].as_array().unwrap()[..] else { panic!() };
    assert_eq!(call["content"][0]["name"], "Bash");
    assert_eq!(refusal["content"][0]["is_error"], true);

    world.step(&mut agent).await;
    assert!(world.last().holds_text_summary);
    assert_eq!((summaries_failed(&world), world.sim.violations().len()), (0, 0));
}

#[tokio::test]
async fn a_model_that_only_calls_tools_is_not_asked_for_ever() {
    let world = world(Config::default(), &[("compaction.form", "text")]);
    let mut agent = at_threshold(&world).await;
    world.sim.inject_times(Aim::Summary, Fault::CallsTool, usize::MAX);
    world.finish(&mut agent).await;
    assert!((2..=3).contains(&world.summaries().len()), "{}", world.summaries().len());
    assert_eq!((summaries_failed(&world), world.swaps()), (1, 0));
}
