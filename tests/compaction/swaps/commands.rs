//! What a hook's call does to a session: its commands, and whether it counts as open.

use std::time::Duration;

use serde_json::json;
use sim::{AgentConfig, Kind};

use crate::compaction::swaps::{call_hook, session, swap, world};

#[tokio::test]
async fn free_text_after_a_command_changes_nothing_and_buys_nothing() {
    let world = world();
    let agent = session(&world).await;
    let type_in = |prompt: &str| {
        let output = call_hook(&world, &agent, "UserPromptSubmit", json!({ "prompt": prompt }));
        assert_eq!(output["decision"], "block", "{prompt}");
        output["reason"].as_str().unwrap().to_owned()
    };
    let settings = || std::fs::read_to_string(&world.home.paths.settings).unwrap();
    let state = || (settings(), world.home.status().conversations[0].summary);
    let before = state();
    for (prompt, form) in [
        ("/pauseless:off while I write the report", "`/pauseless:off repository`"),
        ("/pauseless:off repository is too large", "`/pauseless:off` alone"),
        ("/pauseless:on\nrepo, and fix the build", "`/pauseless:on` alone"),
        ("/pauseless:compact is slow, find out why", "`/pauseless:compact --focus TEXT`"),
        ("/pauseless:compact --focus", "`/pauseless:compact --focus TEXT`"),
        ("/pauseless:compact --focused work", "`/pauseless:compact --focus TEXT`"),
        ("/pauseless:restore the old file", "`/pauseless:restore` alone."),
    ] {
        let answer = type_in(prompt);
        assert!(answer.contains("nothing was done") && answer.contains(form), "{answer}");
    }
    world.settle().await;
    assert!(state() == before && world.summaries().is_empty());

    type_in("/pauseless:compact --focus the lexer's tables");
    world.settle().await;
    assert!(world.summaries()[0].mentions("the lexer's tables"));
    type_in("/pauseless:off Repository");
    assert!(settings().contains("exclude"));
}

#[tokio::test]
async fn a_client_whose_process_cannot_be_seen_is_open_until_it_has_long_been_silent() {
    // No system gives out the second id, so it is like one from another container.
    for pid in ["", "2000000000"] {
        let world = world();
        world.home.set(&[("compaction.threshold", "50k")]);
        let mut agent = world.agent(AgentConfig::default());
        let env = [(claude::app::env::CLIENT_PID, pid)];
        world.home.hook_with("SessionStart", agent.session(), json!({ "source": "startup" }), &env);
        world.wait(Duration::from_secs(5)).await;
        for _ in 0..8 {
            world.run(&mut agent, "work").await;
        }
        let is_open = || world.home.status().conversations.iter().any(|it| it.open);
        assert_eq!((is_open(), world.summaries().is_empty()), (true, false), "{pid}");
        world.wait(Duration::from_hours(13)).await;
        assert!(!is_open(), "{pid}");
    }
}

#[tokio::test]
async fn a_typed_compact_makes_room_with_a_summary_of_ours_and_runs_no_hook_again() {
    for restarts in [false, true] {
        let mut world = world();
        let mut agent = session(&world).await;
        swap(&world, &mut agent).await;
        for _ in 0..3 {
            world.run(&mut agent, "work").await;
        }
        let before = world.last().usage.prompt();
        let hook = json!({ "type": "command", "command": "touch ~/ran" });
        let hooks = json!({ "hooks": { "PreCompact": [{ "hooks": [hook] }] } });
        world.home.write(".claude/settings.json", hooks.to_string());
        if restarts {
            world.restart();
        }
        call_hook(&world, &agent, "SessionStart", json!({ "source": "resume" }));
        agent.compact(None).await;
        world.run(&mut agent, "hello").await;

        assert!(world.last().usage.prompt() + 15_000 < before, "{:?}", world.last().usage);
        assert_eq!((world.summaries().len(), world.served(Kind::ClientCompaction).len()), (2, 0));
        assert!(!world.home.root.join("ran").exists() && world.sim.violations().is_empty());
        for command in ["restore", "summary"] {
            let refusal = world.home.run(&[command, agent.session()]).failed();
            assert!(refusal.contains("the agent has compacted"), "{refusal}");
        }
    }
}
