//! Replies are read by their content.

use std::time::Duration;

use sim::{Aim, CodexConfig, Fault, Kind, Personality, TooLong, UsageReport};

use crate::servers::{CLIENTS, EARLY_SUMMARIES, problems, shrink_window_unseen, total, world};

#[tokio::test(flavor = "multi_thread")]
async fn a_chatgpt_login_is_summarised_and_counted_with_no_content_type() {
    let world = world(Personality::chatgpt(), EARLY_SUMMARIES);
    let mut agent = world.codex(CodexConfig::chatgpt());
    world.run(&mut agent, "work").await;
    assert!(world.swaps() >= 3 && world.last().usage.prompt() < 30_000);
    assert_eq!(total(&world, "requests"), world.served(Kind::Ordinary).len() as u64);
    assert_eq!(world.home.status().problems, [""; 0]);

    // The token leads a summary to the backend that has the turn's cache, and ends with the turn.
    let token = |record: &sim::Record| record.header("x-codex-turn-state").map(str::to_owned);
    assert!(token(&world.last()).is_some());
    assert_eq!(token(&world.summaries()[0]), token(&world.last()));
    world.home.run(&["compact", agent.session(), "--focus", "the tests"]).ok();
    world.settle().await;
    assert_eq!(token(world.summaries().last().unwrap()), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_usable_usage_summaries_start_by_the_bytes() {
    for (usage, client) in UsageReport::UNUSABLE.into_iter().flat_map(|it| CLIENTS.map(|c| (it, c)))
    {
        let world = world(Personality { usage, ..Personality::lenient() }, EARLY_SUMMARIES);
        let mut agent = client(&world);
        if let crate::servers::Client::Claude(agent) = &mut agent {
            agent.config.auto_compact = false;
        } else if let crate::servers::Client::Codex(agent) = &mut agent {
            agent.config.auto_compact = false;
        }
        world.run(&mut agent, "work").await;
        let largest = world.served(Kind::Ordinary).iter().map(|it| it.usage.prompt()).max();
        assert!(world.swaps() >= 3 && largest < Some(26_000), "{usage:?}: {largest:?}");
        assert_eq!(problems(&world, "estimated from its bytes").len(), 1, "{usage:?}");

        world.sim.configure(|config| config.personality = Personality::lenient());
        world.run(&mut agent, "hello").await;
        assert_eq!(world.home.status().problems, [""; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn too_long_in_a_stream_is_rescued() {
    let forms = [TooLong::default(), TooLong::Failed];
    for (too_long, client) in forms.into_iter().flat_map(|it| CLIENTS.map(|client| (it, client))) {
        let world = world(Personality { errors_in_stream: true, ..Personality::default() }, &[]);
        let mut agent = client(&world);
        world.sim.configure(|config| config.too_long = too_long);
        shrink_window_unseen(&world, &mut agent, 40_000).await;
        world.run(&mut agent, "work").await;
        assert_eq!(agent.errors_and_compactions(), (0, 0));
        assert_eq!(world.sim.records_where(|record| record.is_too_long).len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_in_a_stream_is_a_limit() {
    let world = world(Personality { errors_in_stream: true, ..Personality::chatgpt() }, &[]);
    let mut agent = world.codex(CodexConfig::chatgpt());
    world.run(&mut agent, "hello").await;
    let limit = Fault::PlanLimit { claim: "five_hour", resets_in: Duration::from_hours(2) };
    world.sim.inject(Aim::Ordinary, limit);
    world.run(&mut agent, "again").await;
    assert_eq!(problems(&world, "a limit is reached").len(), 1);
    let known: serde_json::Value = world.home.client().get("/overflow").unwrap();
    assert!(known.to_string().contains("all models"), "{known}");
}
