//! Idle threads: the cache lasts 30 minutes.

use sim::{CodexAgent, CodexConfig, Config, Kind, OpenAiUnknowns, Script};
use testkit::World;

use crate::codex::support::*;

/// An open thread of about 30k tokens, which gets two reads and then a summary.
pub async fn idle_thread(sim: Config, config: CodexConfig) -> (World, CodexAgent) {
    let world = World::start(sim, &[("idle.floor", "20k"), ("idle.keep_warm", "2")]);
    world.sim.on("work", Script::new().bash_loop(6, 20_000).answer("done"));
    let agent = worked(&world, config).await;
    (world, agent)
}

/// Keep-warm reads and summaries so far.
fn work(world: &World) -> (usize, usize) {
    (world.served(Kind::KeepWarm).len(), world.summaries().len())
}

#[tokio::test]
async fn with_default_settings_only_a_large_thread_gets_a_held_summary() {
    for (steps, summaries) in [(10, 0), (16, 1)] {
        let world = World::start(Config::default(), &[]);
        world.sim.on("work", Script::new().bash_loop(steps, 38_000).answer("done"));
        let [key, _] = CodexConfig::both_logins();
        let _agent = worked(&world, key).await;
        let tokens = world.last().usage.prompt();
        world.wait(MINUTE * 60 * 12).await;
        assert_eq!(world.summaries().len(), summaries, "at {tokens} tokens");
        assert!(tokens < 200_000);
    }
}

#[tokio::test]
async fn each_login_is_kept_warm_in_the_way_that_it_takes() {
    for config in CodexConfig::both_logins() {
        let (world, mut agent) = idle_thread(Config::default(), config).await;
        let before = cached(&world.last());
        for (minutes, reads) in [(20, 0), (10, 1), (29, 2)] {
            world.wait(MINUTE * minutes).await;
            assert_eq!(work(&world), (reads, 0), "after {minutes} more minutes");
        }
        for read in world.served(Kind::KeepWarm) {
            let prewarms = read.json()["prompt_cache_options"]["prewarm"] == true;
            assert_eq!(prewarms, !agent.config.login.is_chatgpt());
            assert!(read.usage.cache_read >= before && read.usage.output < 20, "{:?}", read.usage);
        }
        world.run(&mut agent, "back").await;
        assert!(world.last().usage.cache_read >= before && !world.last().mentions("keep-warm"));
        assert_no_violation(&world.sim);
    }
}

#[tokio::test]
async fn a_return_to_a_warm_cache_or_a_decline_keeps_the_full_history() {
    for decline in [false, true] {
        let (world, mut agent) = idle_thread(Config::default(), CodexConfig::chatgpt()).await;
        world.wait(MINUTE * 90).await;
        assert!(world.home.run(&["status"]).ok().contains("summary held"));
        if decline {
            assert!(world.home.run(&["decline"]).ok().contains("is declined"));
            world.wait(MINUTE * 60).await;
        }
        let before = cached(&world.last());
        world.run(&mut agent, "back").await;
        assert_eq!((work(&world), world.last().holds_summary()), ((2, 1), false));
        assert_eq!(world.last().usage.cache_read >= before, !decline);
    }
}

#[tokio::test]
async fn a_read_that_finds_no_cache_is_the_last() {
    let on = OpenAiUnknowns::default();
    for (openai, config) in [
        (OpenAiUnknowns { prewarm_renews: false, ..on }, CodexConfig::default()),
        (OpenAiUnknowns { plan_cache_lasts: false, ..on }, CodexConfig::chatgpt()),
    ] {
        let (world, _) = idle_thread(Config { openai, ..Config::default() }, config).await;
        world.wait(MINUTE * 120).await;
        assert_eq!(work(&world), (1, 0), "{openai:?}");
    }
}

#[tokio::test]
async fn nothing_is_done_near_a_plans_limit() {
    let mut config = Config::default();
    config.limits.seven_day = 0.85;
    let (world, _) = idle_thread(config, CodexConfig::chatgpt()).await;
    world.wait(MINUTE * 120).await;
    assert_eq!(work(&world), (0, 0));
}
