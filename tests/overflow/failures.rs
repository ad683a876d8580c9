//! A secondary that fails, is slow, or is particular.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use sim::{AgentConfig, Aim, ApiError, Fault, Profile};

use crate::overflow::{FOREIGN, KEY, Rig};

fn error(status: u16, message: &str) -> Fault {
    Fault::Error(ApiError::new(status, message))
}

#[tokio::test(flavor = "multi_thread")]
async fn at_a_limit_each_failure_leaves_the_plans_own_error_and_a_notice() {
    let check = async |profile| {
        let rig = Rig::new(profile, &[]);
        rig.reach_limit();
        let throttled = Fault::Throttled { retry_after: Duration::from_secs(600) };
        for (fault, words) in [
            (error(401, &format!("bad key {KEY}")), "refuses the key in the keychain"),
            (error(402, "pay"), "wants more credit"),
            (error(404, "what"), "check `overflow.model`"),
            (error(400, "you said something private"), "refuses the request with a 400"),
            (throttled, "is limiting requests"),
            (Fault::Overloaded, "has failed with a 529"),
        ] {
            rig.secondary.inject_times(Aim::Any, fault, usize::MAX);
            rig.assert_left_at_the_limit(&mut rig.subscriber(), words).await;
            rig.secondary.clear_faults();
            let problem = rig.state().problem.unwrap();
            assert!(problem.contains("it says: ") && !problem.contains(KEY), "{problem}");
        }
        assert!(!rig.world.said("private"), "notices are logged");
        assert!(rig.prompt_overflows(&mut rig.subscriber()).await && rig.state().problem.is_none());

        // Nothing listens there, and no key is stored for it.
        let url = format!("http://{}/v1", testkit::free_address());
        rig.world.home.set(&[("overflow.url", &url)]);
        let words = if profile == Profile::Chat { "is down" } else { "no key for" };
        rig.assert_left_at_the_limit(&mut rig.subscriber(), words).await;
        rig.world.home.set(&[("overflow.key_env", "UNSET_KEY")]);
        rig.assert_left_at_the_limit(&mut rig.subscriber(), "no variable UNSET_KEY").await;
    };
    tokio::join!(check(Profile::Chat), check(Profile::Anthropic));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_passing_fault_does_not_stop_the_work() {
    let rig = Rig::new(Profile::Chat, &[]);
    rig.reach_limit();
    for fault in [Fault::Overloaded, Fault::Bare429] {
        rig.secondary.inject(Aim::Any, fault);
        assert!(rig.prompt_overflows(&mut rig.subscriber()).await);
    }
    assert!(!rig.world.said("no overflow"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_wait_in_the_body_of_a_gemini_error_is_kept() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let times = asked.clone();
    let gemini = axum::Router::new().fallback(async move |_: bytes::Bytes| {
        let mut times = times.lock().unwrap();
        times.push(Instant::now());
        // The second wait is too long to sit out.
        let delay = if times.len() == 1 { "1.5s" } else { "600s" };
        let details = json!([
            { "@type": "type.googleapis.com/google.rpc.QuotaFailure" },
            { "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay },
        ]);
        let error = json!([{ "error": { "code": 429, "message": "quota", "details": details } }]);
        (http::StatusCode::TOO_MANY_REQUESTS, error.to_string())
    });
    let url = format!("http://{}", testkit::net::serve(gemini).await);
    let rig = Rig::new(Profile::Gemini, &[]);
    rig.world.home.set(&[("overflow.url", &url)]);
    host::secrets::set(&rig.world.home.paths, &format!("overflow {url}"), KEY).unwrap();
    rig.reach_limit();
    rig.assert_left_at_the_limit(&mut rig.subscriber(), "is limiting requests").await;
    let asked = asked.lock().unwrap();
    assert!(asked.len() == 2 && asked[1] - asked[0] >= Duration::from_millis(1_500), "{asked:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_failure_in_an_open_stream_the_retry_gets_the_plans_error() {
    let rig = Rig::new(Profile::Chat, &[]);
    rig.reach_limit();
    let throttled = Fault::Throttled { retry_after: Duration::from_secs(6) };
    rig.secondary.inject(Aim::Any, throttled);
    rig.secondary.inject(Aim::Any, error(402, "pay"));
    let mut agent = rig.subscriber();
    agent.prompt("hello");
    let opened = testkit::net::post_as(&agent, agent.next_body()).await;
    assert!(opened.status() == 200 && opened.text().await.unwrap().contains("rate_limit_error"));
    rig.assert_left_at_the_limit(&mut agent, "wants more credit").await;
    assert_eq!(rig.secondary.records().len(), 2);
    rig.world.sim.clock().advance(Duration::from_secs(31));
    rig.world.step(&mut agent).await;
    assert_eq!(rig.served().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_overflow_forced_and_no_limit_the_client_is_told_each_failure() {
    for profile in [Profile::Chat, Profile::Messages, Profile::Anthropic] {
        let rig = Rig::new(profile, &[("overflow.mode", "on")]);
        for (fault, words, retried) in [
            (error(401, &format!("bad key {KEY}")), "refuses the key in the keychain", false),
            (error(402, "pay"), "wants more credit", false),
            (error(404, "what"), "check `overflow.model`", false),
            (error(400, "odd"), "refuses the request with a 400 (it says: odd)", true),
            (Fault::Bare429, "is limiting requests", true),
            (Fault::Overloaded, "has failed with a 529", true),
            (Fault::Cut { after_events: 5 }, "broke off its reply", true),
            (Fault::StreamError { after_events: 5 }, "Overloaded", true),
        ] {
            for stream in [true, false] {
                rig.secondary.inject(Aim::Any, fault.clone());
                let mut agent =
                    rig.world.agent(AgentConfig { stream, ..AgentConfig::subscriber() });
                let (status, message, retries) = rig.refusal(&mut agent).await;
                assert!(
                    message.contains(words) && message.contains("forced on"),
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
    let rig = Rig::new(Profile::Anthropic, &[("overflow.mode", "on")]);
    let error = ApiError::new(400, format!("prompt is too long for the key {KEY}"));
    rig.secondary.inject_times(Aim::Any, Fault::Error(error), usize::MAX);
    let (_, message, _) = rig.refusal(&mut rig.subscriber()).await;
    assert!(message.starts_with("prompt is too long") && !message.contains(KEY), "{message}");
}
