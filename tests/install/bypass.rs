//! Clients that have our settings and do not go through the gateway, such as Claude Desktop's.

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use serde_json::{Value, json};
use sim::Sim;
use testkit::Ran;
use testkit::net::{Proxy, serve_tls};

use crate::install::support::{API, Computer, NOWHERE, simulator};

#[test]
fn the_hook_leaves_such_a_session_its_own_compaction() {
    let computer = Computer::new(NOWHERE);
    computer.run(&["enable"]).ok();
    let settings = computer.settings();
    assert_eq!(settings.get("idleCompaction"), None);
    let hook = |session, event, payload, own: &[(&str, &str)]| {
        let ours = settings["env"].as_object().unwrap().iter();
        let ours = ours.map(|(name, value)| (name.as_str(), value.as_str().unwrap()));
        computer.hook_with(
            event,
            session,
            payload,
            &ours.chain(own.iter().copied()).collect::<Vec<_>>(),
        )
    };
    let auto = || json!({ "trigger": "auto" });
    for own in [("ANTHROPIC_BASE_URL", API), ("CLAUDE_CODE_USE_BEDROCK", "1")] {
        assert_eq!(hook("past", "PreCompact", auto(), &[own]), Value::Null);
        let answer =
            hook("past", "UserPromptSubmit", json!({ "prompt": "/pauseless:compact" }), &[own]);
        assert!(answer["reason"].as_str().unwrap().contains("does not go through"));
    }
    assert!(computer.status().conversations.is_empty());
    assert_eq!(hook("through", "PreCompact", auto(), &[])["decision"], "block");
}

/// The simulator under the API's own name, behind a proxy of the user's. Returns that proxy's URL,
/// and the authority of its certificate.
async fn api_behind_proxy(sim: &Sim) -> (String, String) {
    let base = sim.url();
    let relay = async move |request: Request| {
        let (head, body) = request.into_parts();
        let onward = testkit::net::http().request(head.method, format!("{base}{}", head.uri));
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        http::Response::from(onward.headers(head.headers).body(body).send().await.unwrap())
            .map(Body::new)
    };
    let (address, authority) = serve_tls(Router::new().fallback(relay), "api.anthropic.com").await;
    (format!("http://{}", Proxy::to(address).address), authority)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the real client"]
async fn under_each_entrypoint_the_client_works_through_the_gateway_or_past_it() {
    for mode in ["base-url", "proxy"] {
        let (through, past) = (simulator(), simulator());
        let computer = Computer::new(&through.url());
        computer.install_claude();
        let (proxy, authority) = api_behind_proxy(&past).await;
        let bundle = computer.write("desktop.pem", authority);
        let mut enable = computer.command(&["enable", "--mode", mode]);
        Ran::of(enable.env("HTTPS_PROXY", &proxy).env("NO_PROXY", "127.0.0.1"), "").ok();
        let prompts = |sim: &Sim| sim.records_where(|it| it.path.starts_with("/v1/messages"));
        let own = [("ANTHROPIC_BASE_URL", API), ("NODE_EXTRA_CA_CERTS", bundle.to_str().unwrap())];
        let with_proxy = [own[0], own[1], ("HTTPS_PROXY", &proxy)];
        // With no proxy of ours either, only that one leads to the API here.
        let own = if mode == "proxy" { &own[..] } else { &with_proxy };
        let cases = [
            ("claude-desktop", own, &past),
            ("claude-desktop", own, &past),
            ("claude-desktop", &with_proxy, &past),
            ("claude-desktop", &[], &through),
            ("claude-vscode", own, &through),
        ];
        for (nth, (entrypoint, own, sim)) in cases.into_iter().enumerate() {
            let (before, log) = (prompts(sim).len(), computer.log());
            let mut claude = computer.plain_claude(&["-p", "hello"]);
            claude.env("CLAUDE_CODE_ENTRYPOINT", entrypoint).env("CLAUDE_CODE_MAX_RETRIES", "0");
            claude.envs(own.iter().copied());
            Ran::of(&mut claude, "").ok();
            assert!(prompts(sim).len() > before, "{mode} {entrypoint} {own:?}");
            // Only the computer's first such session makes requests before it is known.
            assert!(
                nth == 0
                    || computer.log().matches("no TLS").count() == log.matches("no TLS").count()
            );
        }
        assert_eq!(computer.status().conversations.len(), 2);
        if mode == "base-url" {
            let tools = prompts(&through).pop().unwrap().json()["tools"].to_string();
            assert!(tools.contains("eager_input_streaming"));
        }
    }
}
