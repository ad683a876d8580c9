//! Idle sessions, through the gateway on a virtual clock.

use std::time::Duration;

use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Config, Kind, Script, Unknowns};
use testkit::World;

const MINUTE: Duration = Duration::from_secs(60);

fn world(settings: &[(&str, &str)]) -> World {
    let world = World::start(
        Config::default(),
        &[&[("idle.floor", "20k"), ("idle.keep_warm", "2")], settings].concat(),
    );
    world.sim.on("work", Script::new().bash_loop(6, 20_000).answer("done"));
    world
}

/// A subscriber's open session of about 30k tokens. `env` is the client's environment.
async fn session(world: &World, env: &[(&str, &str)]) -> Agent {
    let mut agent = world.agent(AgentConfig::subscriber());
    world.home.hook_with("SessionStart", agent.session(), json!({ "source": "startup" }), env);
    world.run(&mut agent, "work").await;
    agent
}

/// Keep-warm reads and summaries so far.
fn work(world: &World) -> (usize, usize) {
    (world.served(Kind::KeepWarm).len(), world.summaries().len())
}

fn prompt_hook(world: &World, agent: &Agent, prompt: &str) -> Value {
    world.home.hook("UserPromptSubmit", agent.session(), json!({ "prompt": prompt }))
}

#[tokio::test]
async fn two_reads_then_a_held_summary_that_a_late_return_gets() {
    let mut world = world(&[]);
    let mut agent = session(&world, &[]).await;
    for (minutes, expected) in
        [(53, (0, 0)), (2, (1, 0)), (54, (2, 0)), (54, (2, 1)), (300, (2, 1))]
    {
        world.wait(MINUTE * minutes).await;
        assert_eq!(work(&world), expected, "after {minutes} more minutes");
    }
    assert!(
        world
            .served(Kind::KeepWarm)
            .iter()
            .chain(&world.summaries())
            .all(|it| it.usage.cache_write() == 0)
    );
    let line = testkit::Ran::of(
        &mut world.home.command(&["statusline"]),
        &json!({ "session_id": agent.session() }).to_string(),
    );
    assert!(
        line.ok().contains("summary held")
            && world.home.run(&["status"]).ok().contains("summary held")
    );

    world.restart();
    world.run(&mut agent, "back").await;
    assert!(world.last().holds_summary() && world.sim.violations().is_empty());
    assert!(
        world.said("(idle); the cache had expired, so this saved about $")
            && world.said("/pauseless:restore")
    );
    let status: Value = serde_json::from_str(&world.home.run(&["status", "--json"]).ok()).unwrap();
    assert_eq!(status["conversations"][0]["trigger"], "idle");
}

#[tokio::test]
async fn a_return_to_a_warm_cache_or_a_decline_keeps_the_full_history() {
    for decline in [false, true] {
        let world = world(&[]);
        let mut agent = session(&world, &[]).await;
        world.wait(MINUTE * 170).await;
        assert_eq!(work(&world), (2, 1));
        if decline {
            assert!(world.home.run(&["decline"]).ok().contains("is declined"));
            world.wait(MINUTE * 120).await;
        }
        let before = world.last().usage.prompt();
        world.run(&mut agent, "back").await;
        assert!(!world.last().holds_summary());
        assert_eq!(world.last().usage.cache_read >= before, !decline);
    }
}

#[tokio::test]
async fn in_ask_mode_the_user_chooses_at_the_next_prompt() {
    for accept in [true, false] {
        let world = world(&[("idle.mode", "ask")]);
        let mut agent = session(&world, &[]).await;
        world.wait(MINUTE * 300).await;
        assert!(
            prompt_hook(&world, &agent, "back")["reason"]
                .as_str()
                .unwrap()
                .contains("/pauseless:compact")
        );
        if accept {
            prompt_hook(&world, &agent, "/pauseless:compact");
        }
        assert!(prompt_hook(&world, &agent, "back")["decision"].is_null());
        world.run(&mut agent, "back").await;
        assert_eq!((world.last().holds_summary(), work(&world).1), (accept, 1));
    }
}

#[tokio::test]
async fn settings_and_the_users_own_client_settings_limit_idle_work() {
    type Pairs = &'static [(&'static str, &'static str)];
    let cases: [(Pairs, Pairs, _); 7] = [
        (&[("idle.mode", "off")], &[], (0, 0)),
        (&[("idle.mode", "warm-only")], &[], (2, 0)),
        (&[("compaction.enabled", "false")], &[], (0, 0)),
        (&[("idle.daily_cap", "0.002")], &[], (1, 0)),
        (&[], &[("PAUSELESS_USER_IDLE_COMPACTION_OFF", "1")], (2, 0)),
        (&[], &[("CLAUDE_CODE_IDLE_COMPACT_MIN_TOKENS", "90000")], (2, 0)),
        // A client in a container has a process id that the gateway cannot see.
        (&[], &[("CLAUDE_PID", "2000000000")], (2, 1)),
    ];
    for (settings, env, expected) in cases {
        let world = world(settings);
        // The daily cap starts again at midnight, so the wait must lie within one day.
        let now = jiff::Timestamp::now();
        let day = |later: Duration| store::ledger::Filter::first_day(now + later, 1);
        let tomorrow = (1..).map(Duration::from_hours).find(|it| day(*it) != day(Duration::ZERO));
        world.sim.clock().advance(tomorrow.unwrap());
        session(&world, env).await;
        world.wait(MINUTE * 200).await;
        assert_eq!(work(&world), expected, "{settings:?} {env:?}");
    }
}

#[tokio::test]
async fn nothing_is_done_for_a_client_that_was_killed() {
    let world = world(&[]);
    let mut client = std::process::Command::new("sleep").arg("600").spawn().unwrap();
    session(&world, &[("CLAUDE_PID", &client.id().to_string())]).await;
    client.kill().unwrap();
    client.wait().unwrap();
    world.wait(MINUTE * 200).await;
    assert_eq!(work(&world), (0, 0));
}

#[tokio::test]
async fn nothing_is_done_without_an_open_client_after_sleep_or_near_a_limit() {
    for case in ["no hooks", "ended", "subagent", "slept", "near limit", "overage", "cache gone"] {
        let world = world(&[]);
        world.sim.configure(|config| match case {
            "near limit" => config.limits.seven_day = 0.85,
            "overage" => config.limits.in_overage = true,
            "cache gone" => config.cache_lifetime = Some(MINUTE * 10),
            _ => {}
        });
        let mut agent = world.agent(AgentConfig::subscriber());
        if case != "no hooks" {
            world.home.hook("SessionStart", agent.session(), json!({ "source": "startup" }));
        }
        if case == "subagent" {
            agent = agent.subagent();
        }
        world.run(&mut agent, "work").await;
        match case {
            "ended" => {
                _ = world.home.hook("SessionEnd", agent.session(), json!({ "reason": "other" }))
            }
            "slept" => world.sim.clock().advance(MINUTE * 56),
            _ => {}
        }
        world.wait(MINUTE * 200).await;
        assert_eq!(work(&world), (usize::from(case == "cache gone"), 0), "{case}");
    }
}

#[tokio::test]
async fn a_long_tool_call_keeps_the_five_minute_cache_warm() {
    let world = world(&[]);
    let mut agent = world.agent(AgentConfig::default());
    world.home.hook("SessionStart", agent.session(), json!({ "source": "startup" }));
    agent.prompt("work");
    for _ in 0..6 {
        world.step(&mut agent).await;
    }
    let before = world.last().usage.prompt();
    world.wait(MINUTE * 11).await;
    world.step(&mut agent).await;
    assert!(work(&world) == (2, 0) && world.last().usage.cache_read >= before);
}

#[tokio::test]
async fn a_field_that_one_read_was_refused_for_is_left_out_of_the_next() {
    let unknowns = Unknowns { safeguards_without_turn: false, ..Unknowns::default() };
    let settings = [("idle.floor", "20k"), ("idle.keep_warm", "2")];
    let world = World::start(Config { unknowns, ..Config::default() }, &settings);
    world.sim.on("work", Script::new().bash_loop(6, 20_000).answer("done"));
    let mut agent = world.agent(AgentConfig { auto_mode: true, ..AgentConfig::subscriber() });
    world.home.hook_with("SessionStart", agent.session(), json!({ "source": "startup" }), &[]);
    world.run(&mut agent, "work").await;
    world.wait(MINUTE * 55).await;
    world.wait(MINUTE * 54).await;
    assert_eq!((work(&world), world.sim.violations().len()), ((2, 0), 1));
}
