//! A request that is too long, which would fail Codex's turn.

use sim::{Aim, CodexConfig, Config, Fault, Kind, Outcome, TooLong};
use testkit::World;

use crate::codex::support::*;

/// A thread of about 62k tokens, none of it summarised, whose window has just become 40k.
async fn outgrown(too_long: TooLong, login: CodexConfig) -> (World, sim::CodexAgent) {
    let config = Config { too_long, ..Config::default() };
    let world = world(config, &[("compaction.enabled", "false")]);
    let agent = worked(&world, login).await;
    world.sim.configure(|config| config.window = Some(40_000));
    world.home.set(&[("compaction.enabled", "true"), ("compaction.threshold", "auto")]);
    (world, agent)
}

#[tokio::test]
async fn each_form_of_the_error_is_rescued_and_the_turn_goes_on() {
    for too_long in TooLong::ALL {
        for login in CodexConfig::both_logins() {
            let (world, mut agent) = outgrown(too_long, login).await;
            let steps = world.run(&mut agent, "hello").await;
            assert!(
                matches!(steps[..], [sim::Step { outcome: Outcome::Answered(_), .. }]),
                "{steps:?}"
            );
            assert!(world.last().holds_text_summary && world.last().mentions(PROMPT));
            assert_eq!((world.last().chain, world.pauses()), (steps[0].chain, 1));

            // The error named no window, and the gateway's is far larger.
            world.run(&mut agent, "work").await;
            assert_eq!((&agent.errors[..], agent.pauses), (&[][..], 0), "{too_long:?}");
            assert!(world.pauses() <= 2, "{too_long:?}: {} pauses", world.pauses());
        }
    }
}

#[tokio::test]
async fn codexs_own_compaction_is_rescued_too() {
    for too_long in TooLong::ALL {
        let (world, mut agent) = outgrown(too_long, CodexConfig::chatgpt()).await;
        let step = agent.compact().await;
        assert_eq!(step.outcome, Outcome::Compacted, "{too_long:?}");
        assert_eq!(world.served(Kind::ClientCompaction)[0].chain, step.chain);
    }
}

#[tokio::test]
async fn where_no_summary_can_be_had_the_client_gets_the_error_that_it_knows() {
    for too_long in TooLong::ALL {
        let (world, mut agent) = outgrown(too_long, CodexConfig::default()).await;
        world.sim.inject_times(Aim::Summary, Fault::BlankSummary, usize::MAX);
        world.run(&mut agent, "hello").await;
        let code = agent.errors.last().unwrap().code.as_deref();
        assert_eq!(code, Some("context_length_exceeded"), "{too_long:?}: {:?}", agent.errors);
    }
}

#[tokio::test]
async fn a_request_waits_for_the_summary_that_is_under_way() {
    for too_long in TooLong::ALL {
        let world = world(Config { too_long, window: Some(30_000), ..Config::default() }, &[]);
        let mut agent = working(&world, CodexConfig { auto_compact: false, ..Default::default() });
        world.sim.hold_summaries();
        let release = async {
            world.sim.wait_for(1, |record| record.status == 400).await;
            world.sim.release_summaries();
        };
        let work = async {
            while world.sim.violations().is_empty() {
                assert_eq!(world.step_now(&mut agent).await.outcome, Outcome::CalledTools);
            }
        };
        tokio::join!(release, work);
        assert!(world.last().holds_text_summary && world.sim.violations().len() == 1);
    }
}
