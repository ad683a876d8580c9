//! When requests leave the plan, and when they come back.

use std::time::Duration;

use control::overflow::Serving;
use control::{Answer, Lookup, Recall};
use serde_json::json;
use sim::{AgentConfig, Aim, Fault, Profile, Script};

use crate::overflow::{ALL, FOREIGN, Rig, limit};

#[tokio::test(flavor = "multi_thread")]
async fn one_tool_loop_goes_to_the_secondary_and_comes_back() {
    for profile in ALL {
        let rig = Rig::new(profile, &[]);
        let fetch = json!({ "url": "https://example.test" });
        let script =
            Script::new().bash_loop(2, 500).tool_search("WebFetch").call("WebFetch", fetch);
        rig.on("work", script.parallel_loop(4, 3, 500).answer("done"));
        let mut agent = rig.subscriber();
        agent.prompt_with_images("work", 1, 300);
        let mut ways = Vec::new();
        while agent.is_busy() {
            match ways.len() {
                2 => _ = rig.reach_limit(),
                6 => rig.reset(),
                _ => {}
            }
            ways.push(u8::from(rig.overflows(&mut agent).await));
        }
        assert_eq!(ways, [0, 0, 1, 1, 1, 1, 0, 0, 0], "{profile:?}");
        rig.assert_no_violation();
        assert_eq!(rig.world.sim.records_where(|it| it.status == 429).len(), 1);
        assert!(rig.world.last().thinking_kept >= 4, "the plan's own thinking stays valid");
        let notices: Vec<_> = rig.world.event_kinds().iter().map(ToString::to_string).collect();
        let [start, end] = &notices[..] else { panic!("{notices:?}") };
        assert!(start.contains("now goes to") && start.contains("5-hour limit resets"), "{start}");
        assert!(end.contains("back on claude-opus-5-6"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secondary_gets_its_own_reasoning_back_and_the_client_never_sees_it() {
    for profile in FOREIGN.into_iter().chain([Profile::Mistral]) {
        for stream in [true, false] {
            let rig = Rig::new(profile, &[]);
            rig.on("work", Script::new().bash_loop(2, 100));
            rig.reach_limit();
            let mut agent = rig.world.agent(AgentConfig { stream, ..AgentConfig::subscriber() });
            rig.world.run(&mut agent, "work").await;
            assert!(agent.errors.is_empty() && !agent.next_body().contains("Working out"));
            assert!(
                rig.served()[2].mentions("Working out reply 1")
                    && rig.served()[2].mentions("Working out reply 2")
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_gateway_says_who_answers_a_session_for_as_long_as_that_lasts() {
    let rig = Rig::new(Profile::Chat, &[]);
    let mut agent = rig.subscriber();
    let path = format!("/overflow/sessions/{}", agent.session());
    let serving = || rig.world.home.client().get::<Option<Serving>>(&path).unwrap();
    assert!(!rig.prompt_overflows(&mut agent).await);
    assert!(serving().is_none() && !rig.state().limit_reached);

    rig.reach_limit();
    assert!(rig.prompt_overflows(&mut agent).await);
    let now = serving().unwrap();
    assert_eq!((&*now.model, now.limit.as_deref()), ("other/model", Some("5-hour limit")));
    assert!(now.provider.is_some() && now.spent_today > 0.0);
    assert!(rig.state().limit_reached && !rig.state().cap_reached);
    rig.world.home.set(&[("overflow.daily_cap", "0.0001")]);
    assert!(rig.state().cap_reached);

    rig.reset();
    assert!(serving().is_none() && !rig.state().limit_reached);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_plans_limit_overflows() {
    let rig = Rig::new(Profile::Chat, &[]);
    let throttled = Fault::Throttled { retry_after: Duration::from_secs(7) };
    let faults = [
        (Fault::Bare429, 429),
        (throttled, 429),
        (Fault::Overloaded, 529),
        (Fault::TierCap, 429),
        (Fault::SpendCap, 400),
    ];
    for (fault, status) in faults {
        rig.world.sim.inject(Aim::Any, fault);
        let (got, message, _) = rig.refusal(&mut rig.subscriber()).await;
        assert!(got == status && !message.contains("pauseless"), "{got} {message}");
    }
    assert!(
        !rig.prompt_overflows(&mut rig.subscriber()).await && rig.secondary.records().is_empty()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_api_key_can_opt_in_on_its_spend_cap() {
    for fault in [Fault::TierCap, Fault::SpendCap] {
        let rig = Rig::new(Profile::Chat, &[("overflow.on_spend_cap", "true")]);
        rig.world.sim.inject(Aim::Any, fault);
        let mut agent = rig.world.agent(AgentConfig::default());
        assert!(rig.prompt_overflows(&mut agent).await && rig.prompt_overflows(&mut agent).await);
        rig.reset();
        assert!(!rig.prompt_overflows(&mut agent).await && !rig.prompt_overflows(&mut agent).await);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_models_limit_leaves_the_others_on_the_plan_and_outlasts_a_restart() {
    let mut rig = Rig::new(Profile::Chat, &[]);
    rig.world.sim.inject(Aim::Any, limit("seven_day_opus"));
    let mut opus = rig.subscriber();
    let mut sonnet = rig
        .world
        .agent(AgentConfig { model: "claude-sonnet-5-6".into(), ..AgentConfig::subscriber() });
    assert!(rig.prompt_overflows(&mut opus).await && !rig.prompt_overflows(&mut sonnet).await);
    rig.world.restart();
    assert!(rig.prompt_overflows(&mut opus).await && !rig.prompt_overflows(&mut sonnet).await);
    let account = rig.state().accounts.remove(0);
    assert_eq!(
        (&*account.reached[0].limit, &*account.reached[0].models),
        ("weekly opus limit", "opus models")
    );
    assert_eq!(
        account.allowances.iter().map(|it| &it.name).collect::<Vec<_>>(),
        ["5-hour", "weekly"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_that_lifts_early_is_noticed() {
    let rig = Rig::new(Profile::Chat, &[]);
    let resets_in = Duration::from_secs(5 * 86_400);
    rig.world.sim.inject_times(Aim::Any, Fault::PlanLimit { claim: "seven_day", resets_in }, 2);
    let mut agent = rig.subscriber();
    for expected in [true, true, false] {
        assert_eq!(
            [rig.prompt_overflows(&mut agent).await, rig.prompt_overflows(&mut agent).await],
            [expected; 2]
        );
        rig.world.sim.clock().advance(Duration::from_secs(1_800));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_plans_other_models_are_tried_first() {
    // The first takes no system messages, so it cannot stand in.
    let rig =
        Rig::new(Profile::Chat, &[("overflow.chain", "['claude-haiku-4-5', 'claude-sonnet-5-6']")]);
    rig.on("work", Script::new().bash_loop(6, 100));
    let mut agent = rig.subscriber();
    agent.prompt("work");
    assert!(!rig.overflows(&mut agent).await);
    rig.world.sim.inject(Aim::Any, limit("seven_day_opus"));
    for _ in 0..2 {
        assert!(!rig.overflows(&mut agent).await && rig.world.last().model == "claude-sonnet-5-6");
    }
    assert!(rig.world.said("claude-sonnet-5-6 on the same plan"));
    rig.world.sim.inject(Aim::Any, limit("seven_day_sonnet"));
    assert!(rig.overflows(&mut agent).await);
    rig.reset();
    for _ in 0..2 {
        assert!(!rig.overflows(&mut agent).await && rig.world.last().model == "claude-opus-5-6");
    }
    assert!(rig.world.sim.violations().iter().all(|it| it.model == "claude-haiku-4-5"));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_only_anthropic_can_answer_never_goes_to_the_secondary() {
    let rig = Rig::new(Profile::Chat, &[]);
    rig.reach_limit();
    let mut agent = rig.subscriber();
    assert!(rig.prompt_overflows(&mut agent).await);
    agent.prompt("again");
    let thread = json!({ "type": "continue", "previous_message_id": "msg_1" });
    let search = json!([{ "type": "web_search_20250305", "name": "web_search" }]);
    for (change, status, words) in [
        (json!({ "thread": thread }), 400, "thread_unsupported_request"),
        (json!({ "tools": search }), 429, "rate limit"),
        (json!({ "max_tokens": 0, "stream": false }), 429, "rate limit"),
    ] {
        let mut body: serde_json::Map<_, _> = serde_json::from_str(&agent.next_body()).unwrap();
        body.extend(change.as_object().unwrap().clone());
        let request = testkit::net::http().post(format!("{}/v1/messages", rig.world.home.url()));
        let request = agent
            .next_headers()
            .into_iter()
            .fold(request, |it, (name, value)| it.header(name, value));
        let response = request.body(json!(body).to_string()).send().await.unwrap();
        assert_eq!(response.status(), status);
        assert!(response.text().await.unwrap().contains(words));
    }
    assert_eq!(rig.secondary.records().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn recall_gives_the_secondary_only_the_sessions_that_it_has_had_itself() {
    let rig = Rig::new(Profile::Chat, &[]);
    let session = async |prompt: &str| {
        let mut agent = rig.subscriber();
        let start = json!({ "source": "startup", "cwd": rig.world.home.project });
        rig.world.home.hook("SessionStart", agent.session(), start);
        rig.world.run(&mut agent, prompt).await;
        agent
    };
    session("the walrus is for the plan").await;
    let mut asking = session("good day").await;
    let found = |agent: &sim::Agent| {
        ["walrus", "heron"].map(|word| {
            let lookup = Lookup { query: Some(word.into()), ..Lookup::default() };
            let call =
                Recall { session: Some(agent.session().into()), lookup, ..Recall::default() };
            let answer: Answer = rig.world.home.client().post("/recall", &call).unwrap();
            answer.text.contains(&format!("{word} is for"))
        })
    };
    rig.reach_limit();
    session("the heron is for the secondary").await;
    assert!(rig.prompt_overflows(&mut asking).await);
    rig.world.settle().await;
    assert_eq!(found(&asking), [false, true]);
    rig.reset();
    assert!(!rig.prompt_overflows(&mut asking).await);
    assert_eq!(found(&asking), [true, false]);
}
