//! Codex's own compaction, which only the API can answer.

use sim::{CodexConfig, Config, Kind, OpenAiUnknowns, Outcome};

use crate::codex::support::*;

fn small_window() -> Config {
    Config { window: Some(45_000), ..Config::default() }
}

#[tokio::test]
async fn small_usage_holds_it_off_and_without_the_gateway_it_fires() {
    let world = world(small_window(), &[]);
    assert_eq!(worked(&world, CodexConfig::default()).await.pauses, 0);
    let mut direct = working(&world, CodexConfig::default());
    direct.base_url = world.sim.openai_url();
    world.finish(&mut direct).await;
    assert_eq!(direct.pauses, 1);
}

#[tokio::test]
async fn it_goes_over_the_swapped_view_and_swaps_go_on_behind_its_item() {
    for survives in [true, false] {
        let openai =
            OpenAiUnknowns { reasoning_survives_compaction: survives, ..Default::default() };
        let world = world(Config { openai, ..small_window() }, &[]);
        let mut agent = worked(&world, CodexConfig::chatgpt()).await;
        let before = world.last();
        let step = agent.compact().await;
        let forwarded = &world.served(Kind::ClientCompaction)[0];
        assert_eq!((&step.outcome, step.chain), (&Outcome::Compacted, forwarded.chain));
        assert!(
            forwarded.holds_text_summary && forwarded.usage.prompt() < before.usage.prompt() + 500
        );

        world.run(&mut agent, "hello").await;
        assert!(world.last().holds_signed_block && !world.last().holds_text_summary);
        world.run(&mut agent, "work again").await;
        let last = world.last();
        assert!(last.holds_text_summary && last.mentions(PROMPT) && last.mentions("Run the tests"));
        assert!(recall(&world, &agent, EARLY_OUTPUT).starts_with("id "));
        assert_no_violation(&world.sim);
    }
}

#[tokio::test]
async fn in_mid_loop_it_fits_although_the_client_has_cut_its_last_output() {
    let world = world(small_window(), &[]);
    let mut agent = working(&world, CodexConfig::default());
    while agent.history_tokens() < 50_000 {
        world.step(&mut agent).await;
    }
    assert_eq!(agent.compact().await.outcome, Outcome::Compacted);
    let forwarded = &world.served(Kind::ClientCompaction)[0];
    assert!(forwarded.holds_text_summary && forwarded.mentions("Output exceeded"));
    let steps = world.finish(&mut agent).await;
    assert_eq!(steps.last().unwrap().outcome, Outcome::Answered("done".into()));
    assert_no_violation(&world.sim);
}

#[tokio::test]
async fn one_in_the_background_leaves_the_threads_view_and_cache_alone() {
    let world = world(small_window(), &[]);
    let mut agent = working(&world, CodexConfig::chatgpt());
    while world.swaps() == 0 {
        world.step(&mut agent).await;
    }
    let before = cached(&world.last());
    assert_eq!(agent.compact_in_background().await.outcome, Outcome::Compacted);
    assert!(world.step(&mut agent).await.usage.cache_read >= before);
    world.finish(&mut agent).await;
    assert!(agent.errors.is_empty() && world.swaps() >= 3);
    assert_no_violation(&world.sim);
}
