//! Background summaries and swaps, through all that a thread goes through.

use serde_json::Value;
use sim::{Aim, CodexConfig, CodexLogin, Config, Fault, Kind, OpenAiUnknowns, Outcome, Script};
use testkit::World;

use crate::codex::support::*;

#[tokio::test]
async fn with_each_unknown_either_way_the_client_sees_no_error_and_the_cache_holds() {
    for (index, openai) in OpenAiUnknowns::each_way().into_iter().enumerate() {
        let is_odd = index % 2 == 1;
        let config =
            Config { openai, noisy_streams: true, gzip_replies: is_odd, ..Config::default() };
        let world = world(config, &[]);
        let agent = worked(&world, CodexConfig::chatgpt()).await;
        assert_eq!(
            (&agent.errors[..], agent.pauses, world.pauses()),
            (&[][..], 0, 0),
            "{openai:?}"
        );
        let swaps = world.swaps() as usize;
        assert_eq!(cache_misses(&world.served(Kind::Ordinary)), swaps, "{openai:?}");
        assert_eq!(swaps >= 3, openai.own_requests, "{openai:?}");
        if openai.own_requests {
            assert_no_violation(&world.sim);
        }
    }
}

#[tokio::test]
async fn a_swap_in_mid_loop_keeps_the_tail_and_the_fields_as_they_were_sent() {
    for config in CodexConfig::both_logins() {
        let world = world(Config::default(), &[]);
        let mut agent = working(&world, config);
        until_summary_starts(&world, &mut agent).await;
        world.settle().await;
        let mut sent: Value = serde_json::from_str(&agent.next_body()).unwrap();
        assert_eq!(world.step(&mut agent).await.outcome, Outcome::CalledTools);

        let (summary, swapped) = (&world.summaries()[0], world.last());
        assert!(summary.usage.cache_read > summary.usage.prompt() / 10 * 9, "{:?}", summary.usage);
        assert!(swapped.holds_text_summary && !swapped.holds_signed_block);
        assert!(swapped.mentions(PROMPT) && !swapped.mentions(EARLY_OUTPUT));
        assert_eq!(swapped.header("x-codex-turn-state").is_some(), agent.config.login.is_chatgpt());
        let mut received = swapped.json();
        let [theirs, ours] = [&mut sent, &mut received].map(|body| body["input"].take());
        let [theirs, ours] = [&theirs, &ours].map(|input| input.as_array().unwrap());
        assert_eq!((&ours[..6], ours.last()), (&theirs[..6], theirs.last()));
        assert_eq!(received, sent);

        // The reasoning that the swap cost is the only loss.
        world.step(&mut agent).await;
        let next = world.last();
        assert_eq!(next.thinking_dropped, swapped.thinking_dropped);
        assert_eq!(next.thinking_kept, swapped.thinking_kept + 1);
    }
}

#[tokio::test]
async fn a_subagent_starts_in_its_parents_view_and_keeps_its_task_through_swaps() {
    let world = world(Config::default(), &[]);
    world.sim.on("delegate", Script::new().subagent("dig deep").answer("delegated"));
    world.sim.on("dig deep", Script::new().bash_loop(24, 8_000).answer("dug"));
    let mut parent = worked(&world, CodexConfig::chatgpt()).await;
    parent.prompt("delegate");
    world.step(&mut parent).await;
    let (before, swaps) = (world.last(), world.swaps());

    let mut child = parent.spawned().unwrap();
    let task = child.clone().next_body();
    let task = task.rsplit_once(r#""encrypted_content":""#).unwrap().1.split('"').next().unwrap();
    let steps = world.finish(&mut child).await;
    assert!(steps[0].usage.prompt() < 25_000, "it sent its parent's whole history");
    assert_eq!(steps.last().unwrap().outcome, Outcome::Answered("dug".into()));
    let last = world.last();
    assert!(world.swaps() >= swaps + 2 && last.agent().is_some());
    assert!(position(&last, task) > position(&last, "newly spawned child agent"));

    let steps = world.finish(&mut parent).await;
    assert!(steps[0].usage.cache_read >= cached(&before) || world.last().holds_text_summary);
    assert!(!world.last().mentions("newly spawned"));
    assert_no_violation(&world.sim);
}

#[tokio::test]
async fn a_resume_a_fork_a_side_chat_and_a_restart_each_get_the_summary() {
    for config in CodexConfig::both_logins() {
        let mut world = world(Config::default(), &[]);
        let mut agent = worked(&world, config).await;
        world.run(&mut agent, "hello").await;
        let (before, summaries) = (world.last(), world.summaries().len());
        world.restart();

        let mut resumed = agent.resume();
        world.run(&mut resumed, "back again").await;
        assert!(
            world.last().holds_text_summary && world.last().usage.cache_read >= cached(&before)
        );

        let mut fork = resumed.fork();
        world.run(&mut fork, "a fork").await;
        assert!(world.last().holds_text_summary && world.last().mentions(PROMPT));
        assert!(recall(&world, &fork, EARLY_OUTPUT).starts_with("id "));

        assert!(matches!(fork.aside("what now?").await.outcome, Outcome::Answered(_)));
        assert!(world.served(Kind::Side)[0].holds_text_summary);
        assert_eq!(world.summaries().len(), summaries);
        fork.clear();
        world.run(&mut fork, "hello").await;
        assert!(!world.last().holds_summary());
        assert_no_violation(&world.sim);
    }
}

#[tokio::test]
async fn a_rewind_takes_the_newest_summary_that_still_matches() {
    let world = world(Config::default(), &[]);
    let mut agent = worked(&world, CodexConfig::default()).await;
    world.run(&mut agent, "work on the wrong thing").await;
    agent.rewind();
    world.run(&mut agent, "no, something else").await;
    assert!(world.last().holds_text_summary && !world.last().mentions("the wrong thing"));
    assert!(world.said("no longer fits"));
    agent.rewind();
    agent.rewind();
    world.run(&mut agent, "start over").await;
    assert!(!world.last().holds_summary());
    assert_no_violation(&world.sim);
}

#[tokio::test]
async fn an_interrupt_a_steer_and_a_broken_stream_cost_no_summary() {
    let world = world(Config::default(), &[]);
    let mut agent = working(&world, CodexConfig::chatgpt());
    world.sim.hold_summaries();
    until_summary_starts(&world, &mut agent).await;
    // The reasoning has arrived by then, and stays in the history.
    world.sim.inject(Aim::Ordinary, Fault::Cut { after_events: 5 });
    assert!(matches!(world.step_now(&mut agent).await.outcome, Outcome::WillRetry(_)));
    assert_eq!(agent.items().last().unwrap()["type"], "reasoning");
    agent.prompt("mind the locale");
    world.step_now(&mut agent).await;
    agent.interrupt();
    world.sim.release_summaries();
    world.settle().await;
    agent.prompt("go on");
    world.step(&mut agent).await;
    assert!(world.last().holds_text_summary && world.summaries().len() == 1);
    world.finish(&mut agent).await;
    assert!(world.last().mentions("mind the locale") && !world.last().mentions("<turn_aborted>"));
    assert_no_violation(&world.sim);
}

#[tokio::test]
async fn the_live_state_is_carried_and_what_it_replaced_is_not() {
    let world = world(Config::default(), &[]);
    let mut agent = world.codex(CodexConfig::default());
    agent.prompt("hello");
    agent.select_skill("release", "Sign the tag twice.");
    agent.set_goal("ship the lexer");
    agent.add_state("collaboration_mode.instructions", "Plan mode is active.");
    agent.add_state("exec.command_sessions", "<command_sessions>running 41</command_sessions>");
    world.finish(&mut agent).await;
    agent.set_goal("ship the parser");
    agent.add_tool("mcp__late__tool");
    agent.add_state("collaboration_mode.instructions", "Plan mode has ended.");
    agent.add_state("exec.command_sessions", "<command_sessions>running 42</command_sessions>");
    agent.add_state("future.feature", "A kind that no release has yet.");
    agent.add_context("A hook says: the build is red.");
    world.run(&mut agent, PROMPT).await;

    let last = world.last();
    assert!(world.swaps() >= 3 && last.loaded_tools.contains("mcp__late__tool"));
    for kept in [
        "Sign the tag twice.",
        "ship the parser",
        "Plan mode has ended.",
        "running 42",
        "A kind that no release has yet.",
        "the build is red",
        "<environment_context>",
        "tools.mcp__pauseless__recall",
    ] {
        assert!(last.mentions(kept), "lost: {kept}");
    }
    for gone in ["ship the lexer", "Plan mode is active.", "running 41"] {
        assert!(!last.mentions(gone), "restated: {gone}");
    }
    assert_no_violation(&world.sim);
}

#[tokio::test]
async fn a_script_may_print_more_after_its_call_was_summarised() {
    let world = world(Config::default(), &[]);
    let mut agent = worked(&world, CodexConfig::default()).await;
    let call = agent.items().find_map(|item| item["call_id"].as_str()).unwrap().to_owned();
    agent.add_late_output(&call, "the server is up");
    // The call is sent again, which the chain would count twice.
    agent.prompt("hello");
    agent.step().await;
    assert!(world.last().holds_text_summary && world.last().mentions("the server is up"));
    assert_no_violation(&world.sim);
}

#[tokio::test]
async fn another_login_or_model_goes_on_with_the_summary() {
    let world = world(Config::default(), &[]);
    let mut agent = worked(&world, CodexConfig::chatgpt()).await;
    agent.config.login = CodexLogin::ApiKey("sk-proj-another".into());
    world.run(&mut agent, "hello").await;
    assert!(world.last().holds_text_summary && world.last().path == "/v1/responses");
    agent.switch_model("gpt-6.2-sol");
    world.run(&mut agent, "hello").await;
    assert!(world.last().holds_text_summary && world.last().model == "gpt-6.2-sol");
    assert_no_violation(&world.sim);
}

#[tokio::test]
async fn reasoning_that_another_account_refuses_is_left_out_of_a_swapped_view() {
    let openai = OpenAiUnknowns { foreign_reasoning_dropped: false, ..OpenAiUnknowns::default() };
    let world = world(Config { openai, ..Config::default() }, &[]);
    let mut agent = worked(&world, CodexConfig::chatgpt()).await;
    agent.config.login = CodexLogin::ApiKey("sk-proj-another".into());
    for _ in 0..2 {
        world.run(&mut agent, "hello").await;
    }
    assert_eq!((&agent.errors[..], world.sim.violations().len()), (&[][..], 1));
    assert!(world.last().holds_text_summary);
}

#[tokio::test]
async fn summaries_start_below_the_size_at_which_the_price_doubles() {
    let mut bills = Vec::new();
    for enabled in ["true", "false"] {
        let world = World::start(Config::default(), &[("compaction.enabled", enabled)]);
        world.sim.on("work", Script::new().bash_loop(22, 64_000).answer("done"));
        // Its window is 500k.
        let agent =
            worked(&world, CodexConfig { model: "gpt-6.2-sol".into(), ..Default::default() }).await;
        let largest = world.sim.records().iter().map(|it| it.usage.prompt()).max().unwrap();
        assert_eq!((largest <= 272_000, agent.pauses), (enabled == "true", 0), "{largest}");

        world.gateway().tick().await;
        let stats: Value =
            serde_json::from_str(&world.home.run(&["stats", "--json"]).ok()).unwrap();
        let spent = stats["total"]["dollars"].as_f64().unwrap_or_else(|| panic!("{stats:#}"));
        assert!((spent - world.sim.dollars()).abs() < 0.001, "{spent} for {}", world.sim.dollars());
        bills.push(spent);
    }
    assert!(bills[0] < bills[1], "{bills:?}");
}
