//! Background summaries and swaps, against the simulator on a virtual clock. `World::step` checks
//! on every request that what the model saw stands for the client's own history.

use std::time::Duration;

use control::EventKind;
use serde_json::json;
use sim::{
    Agent, AgentConfig, Aim, ApiError, Attribution, Config, Fault, Kind, Outcome, Script, Stop,
    Unknowns,
};
use testkit::{World, eventually};

const MINUTE: Duration = Duration::from_secs(60);

/// Each step of `work` adds about 2k tokens, and a summary starts at 20k.
fn world(config: Config, settings: &[(&str, &str)]) -> World {
    let world = World::start(config, &[&[("compaction.threshold", "20k")], settings].concat());
    world.sim.on(
        "work",
        Script::new().skill("release").tool_search("WebFetch").bash_loop(36, 8_000).answer("done"),
    );
    world
}

fn working(world: &World) -> Agent {
    let mut agent = world.agent(AgentConfig::default());
    agent.prompt("work, and do not push");
    agent
}

async fn until_summary_starts(world: &World, agent: &mut Agent) {
    let started =
        || world.event_kinds().iter().filter(|it| matches!(it, EventKind::Started { .. })).count();
    let before = started();
    while started() == before {
        world.step_now(agent).await;
    }
}

/// After a restart, the client's first try may meet its old connection.
async fn served_step(world: &World, agent: &mut Agent) -> sim::Step {
    match world.step(agent).await {
        sim::Step { request_id: None, .. } => world.step(agent).await,
        step => step,
    }
}

/// Up to just before the first request that would carry a summary.
async fn until_ready(world: &World, agent: &mut Agent) {
    until_summary_starts(world, agent).await;
    world.settle().await;
}

#[tokio::test]
async fn with_each_unknown_either_way_the_client_sees_no_error_and_the_cache_holds() {
    for (unknowns, form) in Unknowns::each_way()
        .map(|it| (it, "auto"))
        .into_iter()
        .chain([(Unknowns::all(false), "text")])
    {
        let config = Config {
            unknowns,
            noisy_streams: true,
            gzip_replies: true,
            summary_latency: Duration::from_secs(2),
            ..Config::default()
        };
        let world = world(config, &[("compaction.form", form)]);
        let mut agent = world
            .agent(AgentConfig { attribution: Attribution::Changing, ..AgentConfig::subscriber() });
        agent.prompt("work, and do not push");
        while agent.is_busy() {
            world.step_now(&mut agent).await;
            // A summary takes two steps of virtual time, and no real time.
            _ = tokio::time::timeout(Duration::from_millis(30), world.settle()).await;
        }
        world.sim.clock().advance(MINUTE);
        world.settle().await;
        agent.config.credential = sim::Credential::Subscription("another-account".into());
        world.sim.configure(|config| config.summary_latency = Duration::ZERO);
        let steps = world.served(Kind::Ordinary);
        let swaps = world.swaps() as usize;
        world.run(&mut agent, "hello").await;

        assert_eq!(
            (&agent.errors[..], agent.pauses, world.pauses()),
            (&[][..], 0, 0),
            "{unknowns:?}"
        );
        let misses = steps
            .windows(2)
            .filter(|pair| pair[1].usage.cache_read < pair[0].usage.prompt())
            .count();
        assert!(swaps >= 1 && misses == swaps, "{unknowns:?}: {misses} misses in {swaps} swaps");
        let last = world.last();
        assert!(
            last.loaded_tools.contains("WebFetch")
                && last.mentions("The instructions of the release skill")
        );
        assert!(
            last.mentions("work, and do not push")
                && last.mentions("Run the tests before you commit")
        );
        let rejected = world.sim.violations().len();
        assert!(rejected <= 4, "{unknowns:?}: {rejected} rejections, so nothing was learnt");
        assert!(rejected == 0 || unknowns != Unknowns::all(true));
    }
}

#[tokio::test]
async fn a_signed_swap_in_mid_loop_keeps_the_tail_and_its_thinking() {
    let world = world(Config::default(), &[("compaction.threshold", "50k")]);
    let mut agent = working(&world);
    until_ready(&world, &mut agent).await;
    let sent: serde_json::Value = serde_json::from_str(&agent.next_body()).unwrap();
    world.step(&mut agent).await;
    let (summary, swapped) = (&world.summaries()[0], world.last());
    assert!(
        swapped.holds_signed_block && swapped.thinking_kept >= 2 && swapped.thinking_dropped == 0
    );
    assert_eq!(summary.usage.cache_read, summary.usage.prompt() - summary.usage.input);
    assert!(summary.usage.input < 600, "{:?}", summary.usage);
    let newest = sent["messages"].as_array().unwrap().last().unwrap().to_string();
    assert!(
        String::from_utf8_lossy(&swapped.body).contains(&newest),
        "the tail is spliced raw, with its marker"
    );
    assert_eq!(swapped.json()["system"], sent["system"]);
    assert!(world.said("context at") && world.said("summarising") && world.said("context down"));
}

#[tokio::test]
async fn no_request_waits_for_a_summary_and_four_are_written_at_once() {
    let world = world(Config::default(), &[]);
    world.sim.hold_summaries();
    let parent = working(&world);
    let mut agents: Vec<_> = (0..5).map(|_| parent.subagent()).collect();
    agents.iter_mut().for_each(|agent| agent.prompt("work, and do not push"));
    agents.push(parent);
    for _ in 0..14 {
        for agent in &mut agents {
            assert!(
                !world
                    .sim
                    .record(&world.step_now(agent).await.request_id.unwrap())
                    .unwrap()
                    .holds_summary()
            );
        }
    }
    eventually("four summaries", || world.sim.summaries_under_way() == 4);
    assert_eq!(world.summaries().len(), 4);
    world.sim.release_summaries();
    world.settle().await;
    assert_eq!(world.summaries().len(), 6);
    for agent in &mut agents {
        world.step(agent).await;
        assert!(world.last().holds_summary());
    }
}

#[tokio::test]
async fn a_request_that_was_in_flight_during_a_swap_starts_no_summary() {
    let world = world(Config::default(), &[]);
    let mut agent = working(&world);
    world.sim.hold_summaries();
    until_summary_starts(&world, &mut agent).await;
    world.step_now(&mut agent).await;

    let mut slow = agent.clone();
    world.sim.configure(|config| config.reply_latency = MINUTE);
    let received = world.sim.records().len();
    let slow = tokio::spawn(async move { slow.step().await });
    world.sim.wait_for(received + 1, |_| true).await;
    world.sim.configure(|config| config.reply_latency = Duration::ZERO);
    world.sim.release_summaries();
    world.settle().await;
    world.step(&mut agent).await;
    assert!(world.last().holds_summary());

    world.sim.clock().advance(MINUTE);
    slow.await.unwrap();
    world.settle().await;
    assert_eq!(world.summaries().len(), 1);
    world.finish(&mut agent).await;
    assert!(world.sim.violations().is_empty());
}

#[tokio::test]
async fn a_bad_summary_is_never_installed_and_the_next_try_comes_five_minutes_later() {
    let signed = Stop::WITHOUT_SUMMARY.map(|stop| ("auto", Fault::NoContent(stop)));
    let text = [
        Fault::Refusal,
        Fault::BlankSummary,
        Fault::CutOff,
        Fault::CallsTool,
        Fault::Overloaded,
        Fault::Cut { after_events: 3 },
        Fault::StreamError { after_events: 3 },
    ];
    for (form, fault) in signed.into_iter().chain(text.map(|fault| ("text", fault))) {
        let world = world(Config::default(), &[("compaction.form", form), ("idle.mode", "off")]);
        // After a tool call, or a reply without the sections, the summary is asked for again at once.
        let tries = match fault {
            Fault::CallsTool | Fault::BlankSummary | Fault::NoContent(Stop::EndTurn) => 2,
            _ => 1,
        };
        world.sim.inject_times(Aim::Summary, fault.clone(), tries);
        let mut agent = working(&world);
        until_ready(&world, &mut agent).await;
        world.sim.clock().advance(4 * MINUTE);
        world.step(&mut agent).await;
        assert!(
            !world.last().holds_summary()
                && world.summaries().len() == tries
                && world.said("summary failed"),
            "{fault:?}"
        );
        world.sim.clock().advance(MINUTE);
        world.step(&mut agent).await;
        world.step(&mut agent).await;
        // A try is signed only if the one before it was not.
        let is_signed = matches!(fault, Fault::NoContent(Stop::EndTurn));
        let last = world.last();
        assert!(last.holds_summary() && last.holds_signed_block == is_signed, "{fault:?}");
    }
}

#[tokio::test]
async fn after_a_signed_summary_without_its_sections_the_later_ones_are_text() {
    let world = world(Config::default(), &[("idle.mode", "off")]);
    world.sim.inject(Aim::Summary, Fault::NoContent(Stop::EndTurn));
    world.finish(&mut working(&world)).await;
    let kinds: Vec<_> = world.summaries().iter().map(|record| record.kind).collect();
    assert_eq!(kinds[..3], [Kind::SignedSummary, Kind::TextSummary, Kind::TextSummary]);
}

#[tokio::test]
async fn a_summary_that_saves_little_is_not_installed() {
    let world = world(Config { summary_tokens: 19_000, ..Config::default() }, &[]);
    let mut agent = working(&world);
    until_ready(&world, &mut agent).await;
    world.step(&mut agent).await;
    assert!(!world.last().holds_summary() && world.said("save too little"));
}

#[tokio::test]
async fn the_least_interval_holds_until_the_window_is_near() {
    let world = world(
        Config { window: Some(70_000), ..Config::default() },
        &[("compaction.min_interval", "1h")],
    );
    let mut agent = working(&world);
    world.finish(&mut agent).await;
    let sizes: Vec<_> = world.summaries().iter().map(|it| it.usage.prompt()).collect();
    assert!(sizes[0] < 22_000 && sizes[1] > 24_000, "{sizes:?}");
    assert_eq!((world.pauses(), world.sim.violations().len()), (0, 0));
}

#[tokio::test]
async fn a_rejected_rewrite_steps_down_and_the_lesson_is_kept() {
    let world = world(Config::default(), &[]);
    let mut agent = working(&world);
    until_ready(&world, &mut agent).await;
    world.sim.configure(|config| config.compaction = false);
    world.finish(&mut agent).await;
    assert!(
        agent.errors.is_empty() && world.last().holds_text_summary && world.said("goes as text")
    );
    assert!(
        world.swaps() >= 3 && world.sim.violations().len() <= 2,
        "{}",
        world.sim.violations().len()
    );
}

#[tokio::test]
async fn a_summary_that_no_form_gets_through_is_given_up() {
    let world = world(Config::default(), &[]);
    let mut agent = working(&world);
    until_ready(&world, &mut agent).await;
    world.sim.inject_times(Aim::Ordinary, Fault::Error(ApiError::new(400, "Something new.")), 3);
    let before = world.last().usage.prompt();
    for _ in 0..2 {
        world.step(&mut agent).await;
        assert!(!world.last().holds_summary() && world.last().usage.cache_read >= before);
    }
    assert!(
        agent.errors.is_empty()
            && world.said("rejected it in every form")
            && world.summaries().len() == 1
    );
}

#[tokio::test]
async fn errors_that_are_not_ours_reach_the_client_and_change_nothing() {
    let plan = Fault::PlanLimit { claim: "five_hour", resets_in: 60 * MINUTE };
    let own = Fault::Error(ApiError::new(400, "The image is damaged."));
    for (fault, status) in [
        (Fault::Overloaded, 529),
        (Fault::Bare429, 429),
        (plan, 429),
        (Fault::SpendCap, 400),
        (Fault::Unauthorized, 401),
        (own, 400),
    ] {
        let world = world(Config::default(), &[]);
        let mut agent = working(&world);
        until_ready(&world, &mut agent).await;
        world.sim.inject_times(Aim::Ordinary, fault.clone(), usize::MAX);
        let (mut first, received) = (agent.clone(), world.sim.records().len());
        world.step(&mut first).await;
        assert_eq!(first.errors.iter().map(|it| it.status).collect::<Vec<_>>(), [status]);
        assert!(
            world.sim.records().len() == received + 1 || matches!(fault, Fault::Error(_)),
            "{fault:?}"
        );
        world.sim.clear_faults();
        world.step(&mut agent).await;
        assert!(world.last().holds_signed_block && world.last().thinking_kept > 0, "{fault:?}");
    }
}

#[tokio::test]
async fn the_form_that_reads_the_cache_is_preferred() {
    let unknowns = Unknowns { compaction_reads_cache: false, ..Unknowns::default() };
    let world = world(Config { unknowns, ..Config::default() }, &[]);
    world.finish(&mut working(&world)).await;
    let kinds: Vec<_> = world.summaries().iter().map(|it| it.kind).collect();
    assert_eq!(kinds[..3], [Kind::SignedSummary, Kind::TextSummary, Kind::TextSummary]);
}

#[tokio::test]
async fn after_a_401_we_wait_for_the_next_token_and_after_refusals_we_stop() {
    let world = world(Config::default(), &[("idle.mode", "off")]);
    world.sim.inject(Aim::Summary, Fault::Unauthorized);
    let mut agent = working(&world);
    until_ready(&world, &mut agent).await;
    world.sim.clock().advance(30 * MINUTE);
    world.step(&mut agent).await;
    assert_eq!(world.summaries().len(), 1);

    agent.config.credential = sim::Credential::ApiKey("renewed".into());
    world.sim.inject_times(Aim::Summary, Fault::Bare429, usize::MAX);
    for _ in 0..4 {
        world.step(&mut agent).await;
        world.sim.clock().advance(61 * MINUTE);
    }
    assert_eq!(world.summaries()[1].header("x-api-key"), Some("renewed"));
    assert_eq!(world.summaries().len(), 4);
    assert!(
        world.said("keeps refusing") && world.home.run(&["status"]).ok().contains("keeps refusing")
    );
}

#[tokio::test]
async fn media_starts_a_summary_which_is_retried_without_it() {
    let config = Config { window: Some(200_000), ..Config::default() };
    let world = World::start(config, &[("compaction.form", "text")]);
    world.sim.inject(Aim::Summary, Fault::Error(ApiError::new(413, "Too large.")));
    let mut agent = world.agent(AgentConfig::default());
    for _ in 0..5 {
        agent.prompt_with_images("look", 20, 500);
        world.finish(&mut agent).await;
    }
    let summaries = world.summaries();
    assert!(summaries[0].mentions("base64") && !summaries[1].mentions("base64"));
    assert!(world.last().holds_summary() && agent.errors.is_empty());
}

#[tokio::test]
async fn the_same_words_with_another_screenshot_or_another_call_never_match() {
    let world = world(Config::default(), &[]);
    let mut agent = world.agent(AgentConfig::default());
    agent.prompt_with_images("work on this", 1, 300);
    until_ready(&world, &mut agent).await;
    let send = async |body: String| {
        testkit::net::post_as(&agent, body.clone()).await;
        world.sim.records().pop().unwrap().body == body
    };
    let body: serde_json::Value = serde_json::from_str(&agent.next_body()).unwrap();
    let changed = |pointer: &str, value| {
        let mut body = body.clone();
        *body.pointer_mut(pointer).expect(pointer) = value;
        body.to_string()
    };
    assert!(send(changed("/messages/0/content/2/source/data", json!("QUJD"))).await);
    assert!(send(changed("/messages/0/content/1/text", json!("work on that"))).await);
    assert!(
        send(body.to_string().replacen(r#"{"skill":"release"}"#, r#"{"skill":"other"}"#, 1)).await
    );
    // The client drops old images by itself, and that is the same history.
    assert!(
        !send(changed(
            "/messages/0/content/2",
            json!({ "type": "text", "text": "[media removed: request limit.]" })
        ))
        .await
    );
}

#[tokio::test]
async fn a_rewind_takes_the_newest_summary_that_still_matches_and_says_so() {
    let world = world(Config::default(), &[]);
    let mut agent = working(&world);
    world.finish(&mut agent).await;
    let mut fork = agent.fork();
    world.run(&mut agent, "work more").await;
    agent.rewind();
    world.run(&mut agent, "no, something else").await;
    assert!(
        world.last().holds_summary()
            && world.said("no longer fits: the history changed at message")
    );
    world.run(&mut fork, "a fork").await;
    assert!(world.last().holds_summary() && world.last().mentions("do not push"));
    assert!(matches!(fork.aside("what now?").await.outcome, Outcome::Answered(_)));
    assert!(world.served(Kind::Side)[0].holds_summary());
    agent.clear();
    world.run(&mut agent, "hello").await;
    assert!(!world.last().holds_summary() && world.sim.violations().is_empty());
}

#[tokio::test]
async fn effort_added_tools_and_newer_context_stay_in_force() {
    for form in ["auto", "text"] {
        let world = world(Config::default(), &[("compaction.form", form)]);
        let mut agent =
            world.agent(AgentConfig { gzip: true, hints: false, ..AgentConfig::default() });
        world.run(&mut agent, "hello").await;
        agent.set_effort("high");
        agent.add_tool("mcp__late__tool");
        agent.add_context("Plan mode is active.");
        agent.prompt("work");
        until_ready(&world, &mut agent).await;
        agent.add_context("Plan mode has ended.");
        world.finish(&mut agent).await;
        let last = world.last();
        assert!(world.swaps() >= 3 && last.loaded_tools.contains("mcp__late__tool"));
        assert_eq!(last.effort.as_deref(), Some("high"));
        let body = String::from_utf8_lossy(&last.body);
        assert!(
            body.rfind("Plan mode is active").unwrap() < body.rfind("Plan mode has ended").unwrap()
        );
        assert!(last.mentions("Primary working directory") && world.sim.violations().is_empty());
    }
}

#[tokio::test]
async fn a_lone_surrogate_in_the_history_breaks_nothing() {
    let world = world(Config::default(), &[]);
    let mut agent = working(&world);
    until_ready(&world, &mut agent).await;
    let body = agent.next_body().replace("do not push", r"do not push \ud83d");
    testkit::net::post_as(&agent, body.clone()).await;
    assert_eq!(world.sim.records().pop().unwrap().body_bytes, body.len());
    assert_eq!(world.home.status().unreadable, 0);
}

#[tokio::test]
async fn notices_go_to_the_next_hook_and_events_to_the_users_command() {
    let world = world(Config::default(), &[("events.triggers", r#"["manual"]"#)]);
    let log = world.home.root.join("events");
    world.home.set(&[("events.command", &format!("cat >> {}", log.display()))]);
    let mut agent = working(&world);
    until_ready(&world, &mut agent).await;
    world.step(&mut agent).await;
    assert!(world.home.hook("PostToolUse", agent.session(), json!({ "agent_id": "a" })).is_null());
    assert!(world.home.hook("PostToolUse", "another-session", json!({})).is_null());
    let output = world.home.hook("PostToolUse", agent.session(), json!({}));
    assert_eq!(output.as_object().unwrap().keys().collect::<Vec<_>>(), ["systemMessage"]);
    assert!(
        output["systemMessage"]
            .as_str()
            .unwrap()
            .lines()
            .last()
            .unwrap()
            .starts_with("pauseless: context down")
    );
    assert!(world.home.hook("Stop", agent.session(), json!({})).is_null() && !log.exists());

    world.step(&mut agent).await;
    world.home.run(&["compact", agent.session()]).ok();
    world.settle().await;
    let events = std::fs::read_to_string(log).unwrap();
    let events: Vec<serde_json::Value> =
        events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        events.len() == 2
            && events
                .iter()
                .all(|it| it["trigger"] == "manual" && it["session"] == agent.session())
    );
}

#[tokio::test]
async fn a_client_whose_history_never_matches_buys_few_summaries() {
    for window in [1_000_000, 40_000] {
        let world = world(Config::default(), &[("compaction.enabled", "false")]);
        let mut agent = working(&world);
        world.finish(&mut agent).await;
        // Without thinking, which would not survive the changes.
        agent.switch_model("claude-opus-5-6");
        agent.prompt("hello");
        world.home.set(&[("compaction.enabled", "true")]);
        world.sim.configure(|config| config.window = Some(window));
        for round in 0..12 {
            world.sim.clock().advance(Duration::from_secs(1));
            let body = agent.next_body().replace("do not push", &format!("it is round {round}"));
            testkit::net::post_as(&agent, body).await.bytes().await.unwrap();
            world.settle().await;
        }
        let paid = world.summaries().iter().filter(|it| it.status == 200).count();
        assert!((2..=8).contains(&paid), "{paid} summaries with a window of {window}");
    }
}

#[tokio::test]
async fn an_upstream_that_crashes_on_signed_summaries_gets_text_ones() {
    let world = world(Config { window: Some(45_000), ..Config::default() }, &[]);
    let crash = Fault::Error(ApiError::new(500, "Internal error."));
    world.sim.inject_times(Aim::Kind(Kind::SignedSummary), crash, usize::MAX);
    let mut agent = working(&world);
    world.finish(&mut agent).await;
    assert!(agent.errors.is_empty() && agent.pauses == 0 && world.last().holds_text_summary);
}

#[tokio::test]
async fn a_clock_that_is_set_back_does_not_stop_summaries() {
    let world = world(Config::default(), &[]);
    let mut agent = working(&world);
    world.step(&mut agent).await;
    world.skew.store(-7_200, std::sync::atomic::Ordering::Relaxed);
    world.finish(&mut agent).await;
    assert!(world.swaps() >= 3);
}

#[tokio::test]
async fn a_fork_that_repeats_a_request_leaves_its_parents_view_alone() {
    for crash in [false, true] {
        let mut world = world(Config::default(), &[("compaction.form", "text")]);
        let mut parent = working(&world);
        world.sim.hold_summaries();
        until_summary_starts(&world, &mut parent).await;
        let mut fork = parent.fork();
        for _ in 0..2 {
            world.step_now(&mut parent).await;
        }
        world.sim.release_summaries();
        world.settle().await;
        for agent in [&mut fork, &mut parent] {
            assert_eq!(served_step(&world, agent).await.outcome, Outcome::CalledTools);
            assert!(world.last().holds_summary());
            if crash {
                world.restart();
            }
        }
        assert!(world.sim.violations().is_empty());
    }
}

#[tokio::test]
async fn a_forks_view_stays_from_a_parent_that_makes_none_of_its_own() {
    let world = world(Config::default(), &[("compaction.form", "text")]);
    world.sim.on("plod", Script::new().bash_loop(40, 10).answer("done"));
    let mut parent = working(&world);
    world.sim.hold_summaries();
    until_summary_starts(&world, &mut parent).await;
    let mut fork = parent.fork();
    world.step_now(&mut parent).await;
    world.sim.release_summaries();
    world.settle().await;
    world.step(&mut fork).await;
    assert!(world.last().holds_summary());
    world.home.run(&["off", parent.session()]).ok();
    parent.prompt("plod");
    while parent.is_busy() {
        world.step(&mut parent).await;
        assert!(!world.last().holds_summary());
    }
    assert!(world.sim.violations().is_empty());
}

#[tokio::test]
async fn branches_that_repeat_a_request_each_keep_their_own_view_of_it() {
    let mut world = world(Config::default(), &[]);
    let mut parent = working(&world);
    until_ready(&world, &mut parent).await;
    let mut fork = parent.fork();
    world.step(&mut parent).await;
    assert!(world.last().holds_signed_block);
    let mut cached = world.last().usage.prompt();
    let rejection = ApiError::new(400, "Invalid `signature` in `thinking` block");
    world.sim.inject(Aim::Ordinary, Fault::Error(rejection));
    world.step(&mut fork).await;
    assert_eq!(world.last().thinking_kept, 0);
    world.restart();
    for _ in 0..2 {
        let usage = served_step(&world, &mut parent).await.usage;
        assert!(usage.cache_read >= cached, "{usage:?} after {cached}");
        assert!(world.last().thinking_kept > 0);
        cached = usage.prompt();
        world.step(&mut fork).await;
    }
    assert!(world.sim.violations().is_empty());
}

#[tokio::test]
async fn a_change_of_model_during_a_summary_draws_no_rejection() {
    let world = world(Config::default(), &[]);
    testkit::net::take_for_anthropic(&world.home, &world.sim.url());
    world.gateway().tick().await;
    let mut agent = working(&world);
    world.sim.hold_summaries();
    until_summary_starts(&world, &mut agent).await;
    agent.switch_model("claude-sonnet-5-6");
    for _ in 0..2 {
        world.step_now(&mut agent).await;
    }
    world.sim.release_summaries();
    world.settle().await;
    world.step(&mut agent).await;
    assert!(world.last().holds_signed_block && world.sim.violations().is_empty());
}

#[tokio::test]
async fn a_summary_request_that_is_shortened_leaves_its_thinking_out() {
    let world = world(Config::default(), &[("compaction.form", "text")]);
    let too_long = ApiError::new(400, "prompt is too long");
    world.sim.inject_times(Aim::Summary, Fault::Error(too_long), 4);
    until_ready(&world, &mut working(&world)).await;
    let served = world.served(Kind::TextSummary).pop().unwrap();
    assert!(served.mentions("bytes left out") && world.sim.violations().is_empty());
}

#[tokio::test]
async fn a_session_without_hooks_is_not_summarised_in_an_excluded_folder() {
    for (excluded, is_summarised) in [("['/home/user']", false), ("['/home/other']", true)] {
        let world = world(Config::default(), &[("compaction.exclude", excluded)]);
        world.finish(&mut working(&world)).await;
        assert_eq!(!world.summaries().is_empty(), is_summarised, "{excluded}");
    }
}
