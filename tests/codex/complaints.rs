//! What users of Codex have reported against it or against proxies, each as the right behaviour.
//! The numbers are issues of openai/codex.

use sim::{Aim, CodexConfig, Config, Fault, Kind, Outcome, Stop};

use crate::codex::idle::idle_thread;
use crate::codex::support::*;

/// #6841, #45433.
#[tokio::test]
async fn no_step_waits_for_a_summary() {
    let world = world(Config::default(), &[]);
    world.sim.hold_summaries();
    let mut agent = working(&world, CodexConfig::chatgpt());
    until_summary_starts(&world, &mut agent).await;
    world.sim.wait_for(1, |record| record.kind.is_summary()).await;
    for _ in 0..10 {
        assert_eq!(world.step_now(&mut agent).await.outcome, Outcome::CalledTools);
    }
    assert!(world.sim.summaries_under_way() == 1 && !world.last().holds_summary());
    world.sim.release_summaries();
    world.settle().await;
    world.step(&mut agent).await;
    assert!(world.last().holds_text_summary && (agent.pauses, world.pauses()) == (0, 0));
}

/// #40924.
#[tokio::test]
async fn an_idle_summary_is_ready_before_the_cache_ends() {
    for config in CodexConfig::both_logins() {
        let (mut world, mut agent) = idle_thread(Config::default(), config).await;
        let before = cached(&world.last());
        world.wait(MINUTE * 150).await;
        let [summary] = &world.summaries()[..] else { panic!("expected one summary") };
        assert!(summary.usage.cache_read >= before);
        world.restart();
        world.run(&mut agent, "back").await;
        assert!(world.last().holds_text_summary && world.last().usage.prompt() < before / 2);
        assert!(world.said("the cache had expired"));
    }
}

/// #14063, #19979.
#[tokio::test]
async fn a_failed_summary_fails_no_turn() {
    for fault in [
        Fault::Refusal,
        Fault::BlankSummary,
        Fault::CutOff,
        Fault::NoContent(Stop::EndTurn),
        Fault::Overloaded,
        Fault::Cut { after_events: 6 },
        Fault::StreamError { after_events: 6 },
    ] {
        let world = world(Config::default(), &[("idle.mode", "off")]);
        // A reply without the sections is asked for once more.
        let tries = if matches!(fault, Fault::BlankSummary | Fault::NoContent(_)) { 2 } else { 1 };
        world.sim.inject_times(Aim::Summary, fault.clone(), tries);
        let mut agent = working(&world, CodexConfig::chatgpt());
        until_summary_starts(&world, &mut agent).await;
        world.settle().await;
        world.step(&mut agent).await;
        assert!(!world.last().holds_summary() && world.said("summary failed"), "{fault:?}");
        world.sim.clock().advance(MINUTE * 5);
        for _ in 0..2 {
            world.step(&mut agent).await;
        }
        assert!(world.last().holds_text_summary && agent.errors.is_empty(), "{fault:?}");
    }
}

/// #25686, #11315.
#[tokio::test]
async fn the_newest_request_and_work_stay_and_old_ones_read_as_past() {
    let world = world(Config::default(), &[]);
    let mut agent = world.codex(CodexConfig::default());
    world.run(&mut agent, "rename the lexer").await;
    let steps = world.run(&mut agent, PROMPT).await;
    assert_eq!((steps.len(), world.swaps() >= 3), (32, true));

    let last = world.last();
    let order = ["rename the lexer", "Done (reply", PROMPT, "step 30 call 0"];
    assert!(order.map(|text| position(&last, text)).is_sorted());
    // The old request is quoted with its answer, and is no message of its own.
    let input = last.json()["input"].take();
    let mut holders = input.as_array().unwrap().iter().map(ToString::to_string);
    let holder = holders.find(|item| item.contains("rename the lexer")).unwrap();
    assert!(holder.contains("Simulated summary") && holder.contains("Done (reply"));
}

/// #25792.
#[tokio::test]
async fn agents_md_is_verbatim_after_three_swaps() {
    let world = world(Config::default(), &[]);
    let rules =
        "# Rules\n\n- Use tabs, \"always\".\n- Never touch <vendor>/ or 日本語.md.\n".repeat(40);
    let mut agent =
        worked(&world, CodexConfig { agents_md: rules.clone(), ..Default::default() }).await;
    assert!(world.swaps() >= 3 && world.last().mentions(&rules));

    agent.config.agents_md = "Use spaces.".into();
    world.run(&mut agent, "work").await;
    assert!(world.last().mentions("Use spaces."));
    let last = world.last();
    assert!(
        !last.mentions("Use tabs") || position(&last, "Use tabs") < position(&last, "Use spaces.")
    );
}

/// #35226.
#[tokio::test]
async fn recall_finds_output_that_was_summarised() {
    let world = world(Config::default(), &[]);
    let agent = worked(&world, CodexConfig::chatgpt()).await;
    assert!(!world.last().mentions(EARLY_OUTPUT));
    assert!(world.last().mentions("tools.mcp__pauseless__recall"));
    let found = recall(&world, &agent, "quokka");
    assert!(found.contains(&format!("echo {EARLY_OUTPUT}")), "{found}");
    assert!(recall(&world, &agent, "step 3 call 0 line").contains("the build goes on as planned"));
}

/// #36704.
#[tokio::test]
async fn the_client_gets_only_the_apis_own_items() {
    let world = world(Config::default(), &[]);
    let mut agent = working(&world, CodexConfig::chatgpt());
    until_summary_starts(&world, &mut agent).await;
    world.settle().await;
    // A summary is ready, which Claude Code would get as its answer.
    assert_eq!(agent.compact().await.outcome, Outcome::Compacted);
    assert_eq!(world.served(Kind::ClientCompaction).len(), 1);
    world.finish(&mut agent).await;
    assert!(agent.items().all(|item| !item.to_string().contains("pauseless")));

    agent.base_url = world.sim.chatgpt_url();
    world.run(&mut agent, "hello without it").await;
    assert!(agent.errors.is_empty() && world.last().holds_signed_block);
}

/// #19821. `real_client` has the same with the real one, whose reconnects follow a failed upgrade.
#[tokio::test]
async fn the_client_never_has_to_reconnect() {
    let world = world(Config { noisy_streams: true, ..Config::default() }, &[]);
    let mut agent = working(&world, CodexConfig::chatgpt());
    let upgrade = testkit::net::http().get(format!("{}/responses", agent.base_url));
    let upgrade = upgrade.header("connection", "Upgrade").header("upgrade", "websocket");
    assert_eq!(upgrade.send().await.unwrap().status(), 426);
    let steps = world.finish(&mut agent).await;
    assert_eq!((&agent.errors[..], steps.len()), (&[][..], world.served(Kind::Ordinary).len()));
}

/// #44716.
#[tokio::test]
async fn our_requests_keep_the_session_id_and_the_cache_key() {
    let world = world(Config::default(), &[("idle.floor", "1k"), ("idle.keep_warm", "1")]);
    let agent = worked(&world, CodexConfig::chatgpt()).await;
    world.finish(&mut agent.subagent("work too")).await;
    world.wait(MINUTE * 30).await;
    let own = world.sim.records_where(|it| it.kind != Kind::Ordinary);
    assert!(
        own.iter().any(|it| it.agent().is_some()) && own.iter().any(|it| it.kind == Kind::KeepWarm)
    );
    for record in own {
        assert_eq!(record.header("session-id"), Some(agent.session()));
        assert_eq!(record.json()["prompt_cache_key"], agent.session());
        assert!(record.usage.cache_read > record.usage.prompt() / 10 * 8, "{:?}", record.usage);
    }
}

/// #35416.
#[tokio::test]
async fn a_swap_keeps_the_top_level_effort_and_the_update() {
    let world = world(Config::default(), &[]);
    let mut agent = world.codex(CodexConfig::default());
    world.run(&mut agent, "hello").await;
    agent.set_effort("high");
    world.run(&mut agent, PROMPT).await;
    let steps = world.served(Kind::Ordinary);
    assert_eq!(cache_misses(&steps), world.swaps() as usize);
    for record in steps[1..].iter().chain(&world.summaries()) {
        assert_eq!(record.effort.as_deref(), Some("high"));
        assert_eq!(record.json()["reasoning"]["effort"], "low");
    }
    let last = world.last();
    assert!(position(&last, "configuration_update") > position(&last, "Simulated summary"));
}
