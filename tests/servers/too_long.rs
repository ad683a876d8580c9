//! An error that names no cause, and the probe that finds out whether it means "too long".

use sim::{Aim, ApiError, CodexConfig, Fault, Kind, Personality};

use crate::servers::{CLIENTS, problems, shrink_window_unseen, world};

#[tokio::test(flavor = "multi_thread")]
async fn words_that_nobody_lists_are_found_out_for_one_conversation() {
    for (status, client) in [400, 413, 422].into_iter().flat_map(|it| CLIENTS.map(|c| (it, c))) {
        let world =
            world(Personality { unlisted_too_long: Some(status), ..Default::default() }, &[]);
        let (mut agent, mut other) = (client(&world), client(&world));
        shrink_window_unseen(&world, &mut agent, 30_000).await;
        world.run(&mut agent, "work").await;
        assert_eq!(agent.errors_and_compactions(), (0, 0), "{status}");
        // The request is refused before the probe and after it. Later summaries come in time.
        let refused = world.sim.records_where(|record| record.is_too_long).len();
        assert_eq!((refused, world.pauses()), (2, 1), "{status}");
        assert!(world.swaps() >= 2 && world.said("takes a smaller request"), "{status}");
        for event in world.event_kinds() {
            if let control::EventKind::Swapped { before, .. } = event {
                assert!(before <= 32_000, "{before}");
            }
        }

        world.sim.configure(|config| config.window = None);
        let summaries = world.summaries().len();
        world.run(&mut other, "work").await;
        assert_eq!(world.summaries().len(), summaries, "{status}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fault_in_the_newest_messages_fails_the_one_probe() {
    for client in CLIENTS {
        let world = world(Personality::default(), &[]);
        let mut agent = client(&world);
        world.run(&mut agent, "work").await;
        let before = world.sim.records().len();
        world.sim.inject_times(Aim::Any, Fault::Error(ApiError::new(400, "Nicht erlaubt")), 100);
        for prompt in ["this is forbidden", "try again"] {
            world.run(&mut agent, prompt).await;
        }
        let sent = world.sim.records_from(before);
        let probes: Vec<_> =
            sent.iter().filter(|it| it.body_bytes < sent[0].body_bytes / 2).collect();
        assert!(matches!(&probes[..], [probe] if probe.mentions("this is forbidden")));
        assert!(world.summaries().is_empty() && agent.errors_and_compactions().0 > 0);
        assert_eq!(problems(&world, r#"400 ("Nicht erlaubt")"#).len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_probe_that_meets_an_outage_is_made_again_and_pieces_shrink_until_they_fit() {
    let world = world(Personality::default(), &[]);
    let mut agent = CLIENTS[1](&world);
    world.run(&mut agent, "work").await;
    world.sim.configure(|config| {
        (config.window, config.personality.unlisted_too_long) = (Some(40_000), Some(400))
    });
    world.sim.inject(Aim::Ordinary, Fault::Overloaded);
    world.run(&mut agent, "hello").await;
    assert_eq!((agent.errors_and_compactions().0, world.swaps()), (1, 0));
    world.run(&mut agent, "again").await;
    assert_eq!((agent.errors_and_compactions().0, world.swaps()), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_that_passes_teaches_no_limit() {
    for client in CLIENTS {
        let world = world(Personality::default(), &[("compaction.threshold", "200k")]);
        let mut agent = client(&world);
        world.run(&mut agent, "work").await;
        world.sim.inject(Aim::Ordinary, Fault::Error(ApiError::new(400, "Try later")));
        world.run(&mut agent, "work on").await;
        assert!(world.summaries().is_empty() && agent.errors_and_compactions() == (0, 0));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_conversation_is_not_probed() {
    let world = world(Personality::default(), &[]);
    let mut agent = CLIENTS[1](&world);
    world.run(&mut agent, "hello").await;
    world.sim.inject(Aim::Ordinary, Fault::Error(ApiError::new(400, "No")));
    world.run(&mut agent, "again").await;
    assert_eq!(world.sim.records_where(|record| record.kind == Kind::Ordinary).len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn if_no_summary_can_be_had_the_client_is_told_in_words_that_make_it_compact() {
    let world = world(Personality { unlisted_too_long: Some(400), ..Default::default() }, &[]);
    let mut agent = CLIENTS[0](&world);
    shrink_window_unseen(&world, &mut agent, 50_000).await;
    world.sim.inject_times(Aim::Summary, Fault::Refusal, 100);
    world.run(&mut agent, "work").await;
    assert!(!world.sim.records_where(|record| record.kind == Kind::ClientCompaction).is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_that_names_no_status_is_probed_too() {
    for client in CLIENTS {
        let unlisted = Personality { unlisted_too_long: Some(400), ..Default::default() };
        let world = world(Personality { errors_in_stream: true, ..unlisted }, &[]);
        let mut agent = client(&world);
        shrink_window_unseen(&world, &mut agent, 30_000).await;
        world.run(&mut agent, "work").await;
        assert_eq!(agent.errors_and_compactions(), (0, 0));
        assert!(world.said("takes a smaller request"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_first_request_of_a_summarised_threads_fork_is_probed() {
    let world = world(Personality { unlisted_too_long: Some(400), ..Default::default() }, &[]);
    let mut agent = world.codex(CodexConfig::default());
    world.run(&mut agent, "hello").await;
    world.run(&mut agent, "work").await;
    world.home.run(&["compact", agent.session()]).ok();
    world.settle().await;
    world.run(&mut agent, "work again").await;
    assert_eq!(world.swaps(), 1);
    let sent = world.last().usage.prompt();
    world.sim.configure(|config| config.window = Some(sent - 1_000));
    let mut fork = agent.fork();
    world.run(&mut fork, "hello").await;
    assert!(fork.errors.is_empty() && world.said("takes a smaller request"), "{:?}", fork.errors);
}
