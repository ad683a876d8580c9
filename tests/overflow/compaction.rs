//! Overflow and summaries together.

use std::time::Duration;

use sim::{Kind, Personality, Profile, Script};

use crate::overflow::{ALL, FOREIGN, Rig};

#[tokio::test(flavor = "multi_thread")]
async fn the_swapped_view_goes_there_and_summaries_go_on() {
    for profile in ALL {
        let rig = Rig::new(profile, &[("compaction.threshold", "30k")]);
        rig.on("work", Script::new().tool_search("WebFetch").bash_loop(45, 12_000));
        let mut agent = rig.subscriber();
        agent.prompt("work, and never push");
        while rig.world.swaps() < 1 {
            assert!(!rig.overflows(&mut agent).await);
        }
        assert!(rig.world.last().holds_signed_block);
        rig.reach_limit();
        while rig.world.swaps() < 3 {
            assert!(rig.overflows(&mut agent).await);
        }
        for record in rig.served() {
            assert!(record.holds_summary() && record.usage.prompt() < 40_000);
            assert!(record.mentions("never push") && record.mentions("WebFetch"));
        }
        rig.reset();
        while agent.is_busy() {
            assert!(!rig.overflows(&mut agent).await);
        }
        rig.assert_no_violation();
        assert!(
            rig.world.last().holds_signed_block,
            "the secondary's lack of them was held against the plan"
        );
        assert_eq!(rig.world.pauses(), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_history_too_large_for_the_secondary_is_summarised_to_fit() {
    // With its window in the settings, and with a window that only its error gives away.
    for (profile, settings) in FOREIGN.into_iter().zip([&[("overflow.window", "30k")][..], &[]]) {
        let rig = Rig::new(profile, settings);
        rig.secondary.configure(|config| config.window = Some(30_000));
        rig.on("work", Script::new().bash_loop(50, 12_000));
        let mut agent = rig.subscriber();
        agent.prompt("work");
        for _ in 0..25 {
            assert!(!rig.overflows(&mut agent).await);
        }
        rig.reach_limit();
        for _ in 0..12 {
            assert!(rig.overflows(&mut agent).await);
        }
        assert_eq!((rig.secondary.violations().len(), rig.world.pauses()), (1 - settings.len(), 1));
        rig.reset();
        assert!(!rig.overflows(&mut agent).await);
        let swaps = rig.world.swaps();
        rig.world.finish(&mut agent).await;
        assert_eq!(rig.world.swaps(), swaps, "the secondary's window was taken for the plan's");
        assert!(agent.errors.is_empty() && rig.world.sim.violations().is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_be_made_to_fit_gets_the_plans_error_or_else_anthropics_words() {
    let rig = Rig::new(Profile::Chat, &[]);
    rig.secondary.configure(|config| config.window = Some(4_000));
    let config = sim::AgentConfig { system_tokens: 9_000, ..sim::AgentConfig::subscriber() };
    rig.world.home.run(&["overflow", "on"]).ok();
    let (status, message, _) = rig.refusal(&mut rig.world.agent(config.clone())).await;
    assert!(status == 400 && message.starts_with("prompt is too long: "), "{message}");
    assert!(
        message.ends_with(" tokens > 4000 maximum") && rig.world.said("4k window of other/model")
    );
    rig.world.home.run(&["overflow", "auto"]).ok();
    rig.reach_limit();
    rig.assert_left_at_the_limit(&mut rig.world.agent(config), "4k window of other/model").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_idle_work_is_paid_for() {
    let rig = Rig::new(Profile::Anthropic, &[]);
    rig.on("work", Script::new().bash_loop(10, 100_000));
    let mut agent = rig.subscriber();
    rig.world.home.hook(
        "SessionStart",
        agent.session(),
        serde_json::json!({ "source": "startup" }),
    );
    rig.reach_limit();
    rig.world.run(&mut agent, "work").await;
    rig.world.wait(Duration::from_secs(3_700)).await;
    assert!(rig.secondary.records().iter().all(|it| it.kind == Kind::Ordinary));

    rig.reset();
    assert!(!rig.prompt_overflows(&mut agent).await);
    rig.world.wait(Duration::from_secs(3_700)).await;
    assert!(!rig.world.served(Kind::KeepWarm).is_empty(), "the same wait on the plan is kept warm");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secondarys_unknown_words_for_too_long_are_found_out() {
    let in_status = ALL.into_iter().zip([400, 413, 422, 400, 400]).map(|case| (case, false));
    let in_stream = FOREIGN.map(|profile| ((profile, 400), true));
    for ((profile, status), errors_in_stream) in in_status.chain(in_stream) {
        let rig = Rig::new(profile, &[]);
        rig.secondary.configure(|config| {
            (config.window, config.personality.unlisted_too_long) = (Some(30_000), Some(status));
            config.personality.errors_in_stream = errors_in_stream;
            config.personality.omits_headers = errors_in_stream;
        });
        rig.on("work", Script::new().bash_loop(24, 12_000));
        let mut agent = rig.subscriber();
        rig.reach_limit();
        rig.world.run(&mut agent, "work").await;
        assert_eq!((&agent.errors[..], agent.pauses), (&[][..], 0), "{profile:?}");
        assert!(rig.world.said("takes a smaller request") && rig.world.swaps() >= 2, "{profile:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_local_secondary_is_asked_for_its_window() {
    let settings = [("overflow.provider", "llama.cpp"), ("overflow.window", "100k")];
    let rig = Rig::new(Profile::Chat, &settings);
    rig.secondary.configure(|config| {
        (config.window, config.personality) = (Some(30_000), Personality::llama_cpp());
    });
    rig.on("work", Script::new().bash_loop(24, 8_000));
    let mut agent = rig.subscriber();
    rig.reach_limit();
    rig.world.run(&mut agent, "work").await;
    assert!(rig.world.swaps() >= 2 && agent.errors.is_empty());
    assert!(rig.secondary.records_where(|record| record.is_too_long).is_empty());
}
