//! A secondary that fails, is slow, or is particular.

use std::time::Duration;

use sim::{AgentConfig, Aim, ApiError, Fault, Profile};

use crate::{FOREIGN, KEY, Rig};

#[tokio::test(flavor = "multi_thread")]
async fn each_failure_is_named_with_the_reset_time() {
    let error = |status, message: &str| Fault::Error(ApiError::new(status, message));
    for profile in [Profile::Chat, Profile::Messages, Profile::Anthropic] {
        let rig = Rig::new(profile, &[]);
        let resets = rig.reach_limit();
        for (fault, words, retried) in [
            (error(401, &format!("bad key {KEY}")), "refuses the key in the keychain", false),
            (error(402, "pay"), "wants more credit", false),
            (error(404, "what"), "check `overflow.model`", false),
            (error(400, "odd"), "refuses the request (400: odd)", true),
            (Fault::Bare429, "is limiting requests", true),
            (Fault::Overloaded, "has failed (529", true),
            (Fault::Cut { after_events: 5 }, "broke off its reply", true),
            (Fault::StreamError { after_events: 5 }, "Overloaded", true),
        ] {
            for stream in [true, false] {
                rig.secondary.inject(Aim::Any, fault.clone());
                let mut agent =
                    rig.world.agent(AgentConfig { stream, ..AgentConfig::subscriber() });
                let (status, message, retries) = rig.refusal(&mut agent).await;
                assert!(
                    message.contains(words) && message.contains(&resets),
                    "{profile:?}: {message}"
                );
                assert!(
                    retries == retried && ![401, 404].contains(&status) && !message.contains(KEY),
                    "{message}"
                );
            }
        }
        assert!(rig.state().problem.is_some() && rig.prompt_overflows(&mut rig.subscriber()).await);
        assert_eq!(rig.state().problem, None);

        // Nothing listens there, and no key is stored for it.
        let url = format!("http://{}/v1", testkit::free_address());
        rig.world.home.set(&[("overflow.url", &url)]);
        let (status, message, _) = rig.refusal(&mut rig.subscriber()).await;
        let words = if profile == Profile::Anthropic { "no key for" } else { "is down" };
        assert!(status == 502 && message.contains(words) && message.contains(&resets), "{message}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_gives_way_to_a_provider_once_and_for_all() {
    for profile in FOREIGN {
        let rig = Rig::new(profile, &[]);
        rig.reach_limit();
        rig.secondary
            .inject(Aim::Any, Fault::Error(ApiError::new(500, "image input is not supported")));
        for _ in 0..2 {
            let mut agent = rig.subscriber();
            agent.prompt_with_images("look", 1, 300);
            assert!(rig.overflows(&mut agent).await);
        }
        let blind: Vec<_> =
            rig.secondary.records().iter().map(|it| it.mentions("cannot see")).collect();
        assert_eq!(blind, [false, true, true]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_client_gets_pings_while_the_provider_is_silent() {
    // Before the reply's headers, and after them.
    let silent = async |before_headers: bool| {
        let rig = Rig::new(Profile::Chat, &[]);
        rig.reach_limit();
        let hour = Duration::from_secs(3_600);
        rig.secondary.configure(|config| match before_headers {
            true => config.reply_latency = hour,
            false => config.summary_latency = hour,
        });
        let mut agent = rig.subscriber();
        agent.prompt("CRITICAL: Respond with TEXT ONLY");
        let mut response = testkit::net::post_as(&agent, agent.next_body()).await;
        let mut seen = String::new();
        while let Some(chunk) = response.chunk().await.unwrap() {
            seen += str::from_utf8(&chunk).unwrap();
            if seen.contains("event: ping") {
                rig.secondary.clock().advance(hour);
            }
        }
        assert!(
            seen.contains("event: ping") && seen.ends_with("{\"type\":\"message_stop\"}\n\n"),
            "{seen}"
        );
    };
    tokio::join!(silent(true), silent(false));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_key_is_hidden_also_in_an_error_that_keeps_its_words() {
    let rig = Rig::new(Profile::Anthropic, &[]);
    rig.reach_limit();
    let error = ApiError::new(400, format!("prompt is too long for the key {KEY}"));
    rig.secondary.inject_times(Aim::Any, Fault::Error(error), usize::MAX);
    let (_, message, _) = rig.refusal(&mut rig.subscriber()).await;
    assert!(message.starts_with("prompt is too long") && !message.contains(KEY), "{message}");
}
