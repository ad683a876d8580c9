//! A thread whose own copy of the history nears the gateway's limit on bodies.

use serde_json::Value;
use sim::{CodexAgent, CodexConfig, Config, Kind, Script, Sim};
use testkit::Home;
use testkit::codex::{Exec, Login};

use crate::codex::support::{noise_png, worked, world};

/// Sends the agent's next request at this size. White space costs little to read.
async fn send_padded(agent: &CodexAgent, bytes: usize) -> reqwest::Response {
    let body = agent.next_body();
    let padded = format!("{}{}}}", &body[..body.len() - 1], " ".repeat(bytes - body.len()));
    let request = testkit::net::http().post(format!("{}/responses", agent.base_url)).body(padded);
    let headers = agent.next_headers().into_iter();
    headers
        .fold(request, |request, (name, value)| request.header(name, value))
        .send()
        .await
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_thread_is_served_and_told_that_its_context_is_full() {
    let mut world = world(Config::default(), &[]);
    let mut agent = worked(&world, CodexConfig::default()).await;
    world.gateway().tick().await;
    world.restart();
    agent.prompt("hello");
    for (bytes, is_full) in [(wire::BODY_LIMIT + 1, true), (1 << 20, false)] {
        let mut reply = send_padded(&agent, bytes).await;
        if reply.status() == 413 {
            // After a restart, the gateway knows of the summary from the client's retry on.
            reply = send_padded(&agent, bytes).await;
        }
        let events = reply.text().await.unwrap();
        let last = events.lines().rfind(|line| line.contains("response.completed")).unwrap();
        let event: Value = serde_json::from_str(last.strip_prefix("data: ").unwrap()).unwrap();
        let usage = &event["response"]["usage"];
        assert_eq!(usage["total_tokens"].as_u64() > Some(1_000_000), is_full, "{usage}");
        assert_eq!(usage["input_tokens"], world.last().usage.prompt());
    }
    assert!(world.said("it is compacted now"));
}

#[test]
#[ignore = "needs the real Codex: scripts/e2e"]
fn the_real_codex_compacts_in_mid_turn_and_finishes() {
    let sim = Sim::start(Config { keep_bodies: false, ..Config::default() }).unwrap();
    let home = Home::new(&sim.url());
    home.install_codex(Login::ApiKey, &sim);
    home.write("project/noise.png", noise_png(1_400));
    let look = r#"image((await tools.view_image({path: "noise.png"})).image_url)"#;
    let script = (0..16).fold(Script::new(), |script, _| script.exec(look));
    sim.on("look", script.answer("all seen"));

    let exec = Exec::run(home.codex(&[]), &["look"]);
    assert_eq!((exec.answer(), exec.errors()), ("all seen", Vec::new()));
    let compactions = sim.records_where(|record| record.kind == Kind::ClientCompaction);
    assert!(matches!(&compactions[..], [only] if only.status == 200 && only.holds_summary()));
}
