//! A server with a small window, which runs the model itself.

use std::time::Duration;

use sim::{Aim, ApiError, Fault, Kind, Personality, Scripted};
use testkit::World;

use crate::servers::{CLIENTS, Client, world};

async fn until_summary_starts(world: &World, agent: &mut Client) {
    world.sim.hold_summaries();
    agent.prompt("work");
    while !world.said("summarising the first") {
        world.step_now(agent).await;
    }
    world.sim.wait_for(1, |record| record.kind == Kind::TextSummary).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_window_is_asked_for_and_the_summary_is_scaled_to_it() {
    let told = Personality { tells_window: true, ..Personality::lenient() };
    for (personality, client) in
        [told, Personality::llama_cpp()].into_iter().flat_map(|it| CLIENTS.map(|c| (it, c)))
    {
        let world = world(personality, &[]);
        let mut agent = client(&world);
        world.sim.configure(|config| config.window = Some(24_000));
        world.run(&mut agent, "work").await;
        assert!(world.sim.records_where(|record| record.is_too_long).is_empty());
        assert!(world.swaps() >= 3 && agent.errors_and_compactions() == (0, 0));
        let asked = world.served(Kind::TextSummary).remove(0);
        let limit =
            ["max_tokens", "max_output_tokens"].iter().find_map(|it| asked.json()[it].as_u64());
        assert!(asked.mentions("at most 750 words") && limit <= Some(6_000) && limit.is_some());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_waits_for_a_summary_and_that_is_a_pause() {
    for client in CLIENTS {
        let world = world(Personality::llama_cpp(), &[]);
        let mut agent = client(&world);
        world.sim.configure(|config| config.window = Some(24_000));
        until_summary_starts(&world, &mut agent).await;
        let (steps, pauses) = (world.served(Kind::Ordinary).len(), world.pauses());
        let requests = world.home.status().requests;
        let release = async {
            while world.home.status().requests == requests {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
            assert_eq!(world.served(Kind::Ordinary).len(), steps);
            world.sim.release_summaries();
        };
        tokio::join!(world.step_now(&mut agent), release);
        assert!(world.last().holds_summary());
        assert_eq!((world.pauses(), crate::servers::total(&world, "pauses")), (pauses + 1, 1));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_fails_beside_a_summary_is_sent_again_after_it() {
    let world = world(Personality { tells_window: true, ..Personality::lenient() }, &[]);
    let mut agent = CLIENTS[0](&world);
    world.sim.configure(|config| config.window = Some(24_000));
    until_summary_starts(&world, &mut agent).await;
    let overflow = ApiError::new(500, "Context size has been exceeded.");
    world.sim.inject(Aim::Ordinary, Fault::Error(overflow));
    let release = async {
        while !world.said("they take turns") {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        world.sim.release_summaries();
    };
    tokio::join!(world.step_now(&mut agent), release);
    assert!(world.last().holds_summary() && agent.errors_and_compactions() == (0, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn status_goes_by_a_window_that_an_error_has_named() {
    let world = world(Personality::default(), &[]);
    let mut agent = CLIENTS[1](&world);
    world.run(&mut agent, "hello").await;
    let error = ApiError::new(400, "This model's maximum context length is 12288 tokens");
    world.sim.inject_times(Aim::Any, Fault::Error(error), 100);
    world.run(&mut agent, "again").await;
    assert!(world.home.status().conversations[0].threshold.is_some_and(|tokens| tokens < 12_288));
}
