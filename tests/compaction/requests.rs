//! What the gateway sends differs from the client's request only in the listed ways.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Aim, Config, Fault, Kind, Record, Script, Unknowns};
use testkit::World;

const COMPACTION_BETA: &str = "compact-2026-09-04";

fn world(config: Config, settings: &[(&str, &str)]) -> World {
    let own = [("compaction.threshold", "20k"), ("idle.floor", "1k"), ("idle.keep_warm", "1")];
    let world = World::start(config, &[&own, settings].concat());
    world.sim.on("work", Script::new().tool_search("WebFetch").bash_loop(9, 20_000).answer("done"));
    world
}

/// A subscriber in auto mode, with an open session and a prompt typed.
fn client(world: &World, fallback_credit: bool) -> Agent {
    let config = AgentConfig { auto_mode: true, fallback_credit, ..AgentConfig::subscriber() };
    let mut agent = world.agent(config);
    world.home.hook("SessionStart", agent.session(), json!({ "source": "startup" }));
    agent.prompt("work");
    agent
}

/// A request as the client sent it.
struct Sent {
    headers: BTreeMap<String, String>,
    body: Value,
}

impl Sent {
    fn next(agent: &Agent) -> Self {
        let headers = agent.next_headers().into_iter().map(|(name, value)| (name.into(), value));
        Self { headers: headers.collect(), body: serde_json::from_str(&agent.next_body()).unwrap() }
    }

    /// The headers and fields that `record` has added (`+`), removed (`-`) or changed (`~`).
    fn differences(&self, record: &Record) -> BTreeSet<String> {
        let names = record.headers.keys().map(|name| name.as_str());
        // Those two belong to the connection.
        let names = names.filter(|name| !matches!(*name, "host" | "content-length"));
        let lines = |name| -> Vec<_> {
            record.headers.get_all(name).iter().map(|line| line.to_str().unwrap()).collect()
        };
        let got: Value = names.map(|name| (name, lines(name).join("\n"))).collect();
        let mut sent = json!(self.headers);
        if record.kind == Kind::SignedSummary || record.holds_signed_block {
            let betas = &self.headers["anthropic-beta"];
            sent["anthropic-beta"] = format!("{betas},{COMPACTION_BETA}").into();
        }
        let mut all = changed_members(&sent, &got);
        all.extend(changed_members(&self.body, &record.json()));
        all
    }
}

fn changed_members(before: &Value, after: &Value) -> BTreeSet<String> {
    let names = [before, after].into_iter().flat_map(|side| side.as_object().unwrap().keys());
    let change = |name: &String| match (before.get(name), after.get(name)) {
        (None, _) => Some(format!("+{name}")),
        (_, None) => Some(format!("-{name}")),
        (old, new) => (old != new).then(|| format!("~{name}")),
    };
    names.filter_map(change).collect()
}

/// Every allowed difference, but for the compaction beta at the end of the client's own line.
fn allowed(record: &Record) -> BTreeSet<String> {
    let mut allowed = match record.kind {
        Kind::Ordinary => vec![],
        Kind::SignedSummary => vec!["+compaction", "-context_management"],
        Kind::TextSummary => vec!["~messages"],
        Kind::KeepWarm => vec!["~max_tokens", "-stream"],
        other => panic!("nothing asked for a {other:?} request"),
    };
    if record.holds_summary() {
        allowed.push("~messages");
    }
    if !allowed.is_empty() {
        allowed.push("-fallback_credit_token");
    }
    allowed.into_iter().map(String::from).collect()
}

#[tokio::test]
async fn each_request_differs_from_the_clients_only_as_listed() {
    for (form, summary) in [("auto", Kind::SignedSummary), ("text", Kind::TextSummary)] {
        let world = world(Config::default(), &[("compaction.form", form)]);
        let mut agent = client(&world, true);
        let mut seen = Vec::new();
        while agent.is_busy() {
            let (sent, before) = (Sent::next(&agent), world.sim.records().len());
            world.step(&mut agent).await;
            if !agent.is_busy() {
                world.wait(Duration::from_secs(57 * 60)).await;
            }
            for record in &world.sim.records()[before..] {
                assert_eq!(record.error, None, "{:?}", record.kind);
                assert_eq!(sent.differences(record), allowed(record), "{:?}", record.kind);
                seen.push((record.kind, record.holds_summary()));
            }
        }
        for kind in [Kind::Ordinary, summary] {
            assert!(seen.contains(&(kind, false)) && seen.contains(&(kind, true)), "{seen:?}");
        }
        assert!(seen.contains(&(Kind::KeepWarm, true)), "{seen:?}");
    }
}

#[tokio::test]
async fn a_request_for_another_model_loses_the_credit_token_and_nothing_else() {
    let world = world(Config::default(), &[("overflow.chain", r#"["claude-sonnet-5-6"]"#)]);
    let limit = Fault::PlanLimit { claim: "seven_day_opus", resets_in: Duration::from_secs(3_600) };
    world.sim.inject(Aim::Ordinary, limit);
    let mut agent = client(&world, true);
    let sent = Sent::next(&agent);
    world.step(&mut agent).await;
    assert_eq!(agent.errors, []);
    let expected = ["-fallback_credit_token", "~model"].map(String::from);
    assert_eq!(sent.differences(&world.last()), expected.into());
}

#[tokio::test]
async fn betas_that_came_on_two_lines_leave_on_one_with_ours() {
    let world = world(Config { repeated_headers: &["anthropic-beta"], ..Config::default() }, &[]);
    let mut agent = client(&world, false);
    while !world.sim.records().iter().any(|record| record.holds_signed_block) {
        assert!(agent.is_busy(), "no signed summary was swapped in");
        world.step(&mut agent).await;
    }
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = http.post(format!("{}/v1/messages", world.home.url())).body(agent.next_body());
    let headers = agent.next_headers().into_iter().chain([("anthropic-beta", "second".into())]);
    let request = headers.fold(request, |request, (name, value)| request.header(name, value));
    assert_eq!(request.send().await.unwrap().status(), 200);
    let last = world.last();
    assert!(last.holds_signed_block && last.headers.get_all("anthropic-beta").iter().count() == 1);
    assert!(last.header("anthropic-beta").unwrap().ends_with(&format!("second,{COMPACTION_BETA}")));
}

#[tokio::test]
async fn after_a_400_our_requests_go_without_safeguards_and_the_clients_keep_them() {
    for (form, summary) in [("auto", Kind::SignedSummary), ("text", Kind::TextSummary)] {
        let unknowns = Unknowns { safeguards_without_turn: false, ..Unknowns::default() };
        let world = world(Config { unknowns, ..Config::default() }, &[("compaction.form", form)]);
        let mut agent = client(&world, false);
        world.finish(&mut agent).await;
        world.wait(Duration::from_secs(57 * 60)).await;

        assert!(world.swaps() >= 2 && agent.errors.is_empty());
        assert!(world.summaries().iter().all(|record| record.kind == summary));
        assert_eq!(world.served(Kind::KeepWarm).len(), 1);
        let own = world.served(summary).len() + 1;
        assert!((1..=own).contains(&world.sim.violations().len()), "one refusal each at most");
        let turns = world.sim.records_where(|record| record.kind == Kind::Ordinary);
        assert!(turns.iter().all(|record| record.json().get("safeguards").is_some()));
    }
}
