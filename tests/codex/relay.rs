//! What the gateway passes on, where to, and what it never does.

use std::io::Write;
use std::net::TcpStream;

use config::{Upstream, routes};
use sim::{
    AgentConfig, Aim, CodexAgent, CodexConfig, Config, Credential, Fault, OpenAiUnknowns, Outcome,
    Sim,
};
use testkit::World;
use testkit::net::{http, read_head};

use crate::codex::support::*;

fn with_headers(request: reqwest::RequestBuilder, agent: &CodexAgent) -> reqwest::RequestBuilder {
    agent
        .next_headers()
        .into_iter()
        .fold(request, |request, (name, value)| request.header(name, value))
}

#[tokio::test]
async fn a_short_thread_leaves_byte_for_byte_with_all_its_headers() {
    for config in CodexConfig::both_logins() {
        let world = world(Config::default(), &[]);
        let mut agent = working(&world, config);
        world.step(&mut agent).await;
        let headers = agent.next_headers();
        world.step(&mut agent).await;
        let received = world.last();
        assert_eq!(received.body, agent.last_body());
        assert_eq!(
            received.header("x-codex-turn-state").is_some(),
            agent.config.login.is_chatgpt()
        );
        for (name, value) in headers {
            assert_eq!(received.header(name), Some(&*value), "{name}");
        }
    }
}

#[tokio::test]
async fn a_rewritten_body_is_packed_as_the_clients_was_unless_it_stays_on_loopback() {
    for (host, encoding) in [("127.0.0.1", None), ("0.0.0.0", Some("zstd"))] {
        let world = world(Config::default(), &[]);
        // The second address reaches the same listener, and is not known to be loopback.
        world.home.set(&[("upstream.chatgpt_url", &world.sim.url().replace("127.0.0.1", host))]);
        worked(&world, CodexConfig::chatgpt()).await;
        assert!(world.last().holds_text_summary);
        for sent in [&world.last(), &world.summaries()[0]] {
            assert_eq!(sent.header("content-encoding"), encoding);
        }
    }
}

#[tokio::test]
async fn a_body_that_cannot_be_read_is_relayed_untouched_and_counted() {
    let world = world(Config::default(), &[]);
    let agent = working(&world, CodexConfig::chatgpt());
    let cut_off = &agent.next_body()[..500];
    let packed = zstd::encode_all(cut_off.as_bytes(), 1).unwrap();
    let cases = [
        ("identity", cut_off.into(), cut_off),
        ("zstd", packed, cut_off),
        ("zstd", b"no frame".into(), ""),
        ("identity", br#"{"model":"gpt-6.3-astra","input":[7]}"#.into(), "\"input\":[7]"),
    ];
    for (count, (encoding, body, expected)) in (1..).zip(cases) {
        let request = with_headers(http().post(format!("{}/responses", agent.base_url)), &agent);
        let response =
            request.header("content-encoding", encoding).body(body).send().await.unwrap();
        let record =
            world.sim.record(response.headers()["x-request-id"].to_str().unwrap()).unwrap();
        assert_eq!((response.status().as_u16(), record.status), (400, 400));
        assert!(String::from_utf8_lossy(&record.body).contains(expected));
        assert_eq!(record.header("content-encoding"), Some(encoding));
        assert_eq!(world.home.status().unreadable, count);
    }
}

#[tokio::test]
async fn our_own_requests_stop_when_they_are_refused() {
    let openai = OpenAiUnknowns { own_requests: false, ..OpenAiUnknowns::default() };
    let world = world(Config { openai, ..Config::default() }, &[("idle.floor", "1k")]);
    let mut agent = working(&world, CodexConfig::chatgpt());
    // An image must not earn each refused summary a second try.
    agent.prompt_with_images("work on this too", 1, 2_000);
    while agent.is_busy() {
        world.step(&mut agent).await;
        world.sim.clock().advance(MINUTE * 8);
    }
    world.run(&mut agent, "hello").await;
    world.wait(MINUTE * 60).await;
    assert_eq!((world.sim.violations().len(), &agent.errors[..]), (3, &[][..]));
    assert!(world.home.run(&["status"]).ok().contains("keeps refusing"));

    // A key is another account.
    worked(&world, CodexConfig::default()).await;
    assert!(world.last().holds_text_summary);
}

#[tokio::test]
async fn errors_that_are_not_ours_reach_the_client_once() {
    let plan = Fault::PlanLimit { claim: "five_hour", resets_in: 60 * MINUTE };
    for (fault, status, code) in [
        (plan, 429, Some("usage_limit_reached")),
        (Fault::SpendCap, 429, Some("insufficient_quota")),
        (Fault::Overloaded, 503, Some("server_error")),
        (Fault::StreamError { after_events: 2 }, 503, Some("server_error")),
        (Fault::Unauthorized, 401, None),
    ] {
        let world = world(Config::default(), &[]);
        let mut agent = working(&world, CodexConfig::chatgpt());
        until_summary_starts(&world, &mut agent).await;
        world.settle().await;
        world.sim.inject(Aim::Ordinary, fault.clone());
        let (mut first, received) = (agent.clone(), world.sim.records().len());
        world.step(&mut first).await;
        let errors: Vec<_> =
            first.errors.iter().map(|it| (it.status, it.code.as_deref())).collect();
        assert_eq!((errors, world.sim.records().len()), (vec![(status, code)], received + 1));
        world.step(&mut agent).await;
        assert!(world.last().holds_text_summary, "{fault:?}");
    }
}

#[tokio::test]
async fn each_credential_reaches_its_own_vendor_alone() {
    let world = world(Config::default(), &[]);
    let [anthropic, openai, chatgpt] = [(); 3].map(|()| Sim::start(Config::default()).unwrap());
    let [routed_anthropic, routed_openai] =
        [(); 2].map(|()| Sim::start(Config::default()).unwrap());
    world.home.set(&[
        ("upstream.url", &anthropic.url()),
        ("upstream.openai_url", &openai.openai_url()),
        ("upstream.chatgpt_url", &chatgpt.chatgpt_url()),
    ]);
    let route = Upstream {
        url: routed_anthropic.url().parse().unwrap(),
        openai_url: routed_openai.openai_url().parse().unwrap(),
        chatgpt_url: routed_openai.openai_url().parse().unwrap(),
        ..Upstream::default()
    };
    let route = routes::save(&world.home.paths, &route).unwrap();

    for route in [None, Some(&*route)] {
        let base_url = routes::base_url(world.home.address, route);
        for config in CodexConfig::both_logins() {
            let mut agent = CodexAgent::new(format!("{base_url}/v1"), config);
            agent.run("hello").await;
            let url = |path| format!("{}/{path}", agent.base_url);
            for request in [
                http().get(url("models?client_version=0.177.4")),
                http().post(url("alpha/search")),
                http().post(url("images/generations")),
            ] {
                assert_eq!(with_headers(request, &agent).send().await.unwrap().status(), 200);
            }
        }
        let mut claude = sim::Agent::new(&base_url, AgentConfig::default());
        claude.run("hello").await;
        let models = http().get(format!("{base_url}/v1/models")).header("x-api-key", "sim-api-key");
        let models = models.header("anthropic-version", "2023-06-01").send().await.unwrap();
        assert_eq!(models.status(), 200);
    }

    let [key, login] = CodexConfig::both_logins().map(|it| format!("Bearer {}", it.login.secret()));
    for (sim, expected) in [
        (&anthropic, vec!["sim-api-key"; 2]),
        (&routed_anthropic, vec!["sim-api-key"; 2]),
        (&openai, vec![&*key; 4]),
        (&chatgpt, vec![&*login; 4]),
        (&routed_openai, [[&*key; 4], [&*login; 4]].concat()),
    ] {
        let records = sim.records_where(|it| !it.path.starts_with("/v1/models/"));
        let credentials =
            records.iter().map(|it| it.header("x-api-key").or(it.header("authorization")));
        assert_eq!(credentials.flatten().collect::<Vec<_>>(), expected);
        assert_no_violation(sim);
    }
}

#[tokio::test]
async fn a_route_for_a_proxy_alone_still_keeps_the_vendors_apart() {
    let world = world(Config::default(), &[]);
    let settings = config::Settings::load(&world.home.paths).unwrap();
    let upstream = Upstream { no_proxy: Some("localhost".into()), ..settings.upstream };
    let id = routes::save(&world.home.paths, &upstream).unwrap();
    let base_url = routes::base_url(world.home.address, Some(&id));
    for (path, key) in [("responses", "sk-ant-api03-made-up"), ("messages", testkit::codex::KEY)] {
        let reply = http().post(format!("{base_url}/v1/{path}")).bearer_auth(key).send().await;
        assert!(reply.unwrap().text().await.unwrap().contains("Check the agent's key"));
    }
    assert_eq!(world.sim.records().len(), 0);
}

#[tokio::test]
async fn a_script_that_inherits_claude_codes_base_url_still_reaches_the_users_server() {
    let world = world(Config::default(), &[]);
    let own = Upstream { url: world.sim.url().parse().unwrap(), ..Upstream::default() };
    // Were the request sent to OpenAI after all, it would end at this proxy, which is not there.
    let own = Upstream { proxy: Some(format!("http://{}", testkit::free_address())), ..own };
    let id = routes::save(&world.home.paths, &own).unwrap();
    let base_url = routes::base_url(world.home.address, Some(&id));
    for path in ["/key/info", "/v1/chat/completions", "/v1/responses"] {
        http().post(format!("{base_url}{path}")).bearer_auth("sk-1234").send().await.unwrap();
        assert_eq!(world.sim.records().last().unwrap().path, path);
    }
}

#[tokio::test]
async fn a_credential_in_the_other_vendors_request_goes_nowhere() {
    let world = world(Config::default(), &[]);
    let login = sim::CodexLogin::ApiKey("sk-ant-api03-made-up".into());
    let mut codex = world.codex(CodexConfig { login, ..CodexConfig::default() });
    let mut steps = codex.run("hello").await;
    let key = testkit::codex::KEY.to_owned();
    for credential in [Credential::ApiKey(key.clone()), Credential::Subscription(key.clone())] {
        steps.extend(
            world.agent(AgentConfig { credential, ..Default::default() }).run("hello").await.pop(),
        );
    }
    for step in steps {
        let Outcome::Failed(error) = step.outcome else { panic!("{step:?}") };
        assert!(error.message.contains("Check the agent's key"), "{error:?}");
    }
    assert_eq!(world.sim.records().len(), 0);

    // With nothing but its token, a request still shows whose it is.
    world.home.set(&[("upstream.url", &format!("{}/anthropic", world.sim.url()))]);
    for token in [key, testkit::codex::token()] {
        let models = http().get(format!("{}/v1/models", world.home.url())).bearer_auth(&token);
        models.send().await.unwrap();
        assert!(world.sim.records().iter().all(|it| !it.path.starts_with("/anthropic")), "{token}");
    }
}

#[test]
fn the_upgrade_to_a_websocket_gets_426_and_never_reaches_the_upstream() {
    let world = World::start(Config::default(), &[]);
    let mut stream = TcpStream::connect(world.home.address).unwrap();
    let head = format!(
        "GET /v1/responses HTTP/1.1\r\nhost: {}\r\nconnection: Upgrade\r\nupgrade: websocket\r\n\
         sec-websocket-version: 13\r\nsec-websocket-key: c2ltdWxhdGVkIG5vbmNlIQ==\r\n\
         authorization: Bearer sk-proj-made-up\r\noriginator: codex_exec\r\n\r\n",
        world.home.address
    );
    stream.write_all(head.as_bytes()).unwrap();
    assert!(read_head(&stream).starts_with("HTTP/1.1 426 "));
    assert!(world.sim.records().is_empty());
}
