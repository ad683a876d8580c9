//! The real Claude Code in the modes that need no root, and `doctor --live`.

use serde_json::json;
use sim::{Config, Script, Sim};
use testkit::{Claude, Ran, Screen, eventually};

use crate::install::support::{Computer, SETTINGS, assert_compacts, make_window_small, simulator};

fn computer(sim: &Sim) -> Computer {
    let computer = Computer::new(&sim.url());
    computer.install_claude();
    make_window_small(&computer);
    computer
}

fn assert_outlives_disable(computer: &Computer, sim: &Sim, mut claude: Claude) {
    assert!(computer.run(&["disable"]).ok().contains("keeps serving"));
    // Time for the client to read its settings again.
    sim.on("go on", Script::new().bash("sleep 4").answer("went on"));
    assert_eq!(claude.ask("go on"), "went on");
    drop(claude);
    eventually("the gateway's end", || computer.gateway_pid().is_none());
}

#[test]
#[ignore = "needs the real client"]
fn plain_claude_compacts_through_a_base_url_and_starts_the_gateway() {
    let sim = simulator();
    let computer = computer(&sim);
    computer.run(&["enable"]).ok();
    computer.kill_all();
    let claude = assert_compacts(&computer, &sim, &mut computer.plain_claude(&[]));
    // The client has rewritten its state file, and that is no drift.
    assert_eq!(computer.problems(), json!([]));
    assert_outlives_disable(&computer, &sim, claude);
    assert!(
        !computer.read(".claude.json").contains("\"mcp\"")
            && !computer.root.join(SETTINGS).exists()
    );
}

#[test]
#[ignore = "needs the real client"]
fn plain_claude_compacts_through_the_proxy_on_its_route() {
    let sim = simulator();
    let computer = computer(&sim);
    computer.write(SETTINGS, json!({ "env": { "NO_PROXY": ".anthropic.com" } }).to_string());
    computer.run(&["enable", "--mode=proxy"]).ok();
    // Only a client that names its route still reaches the simulator.
    computer.set(&[("upstream.url", crate::install::support::NOWHERE)]);
    let claude = assert_compacts(&computer, &sim, &mut computer.plain_claude(&[]));
    assert_outlives_disable(&computer, &sim, claude);
    let shell = computer.read("shell-env");
    assert!(shell.contains("NO_PROXY=.anthropic.com\n"), "{shell}");
    assert!(
        !shell.to_lowercase().contains("https_proxy") && !shell.contains("NODE_EXTRA"),
        "{shell}"
    );
}

#[test]
#[ignore = "needs the real client"]
fn run_in_proxy_mode_compacts_on_top_of_another_mode() {
    let sim = simulator();
    let computer = computer(&sim);
    computer.run(&["enable"]).ok();
    computer.set(&[("intercept", "proxy")]);
    assert_compacts(&computer, &sim, &mut computer.claude(&[]));
    // The client asks for its account only on the API's own host.
    assert!(sim.records().iter().any(|it| it.path.starts_with("/api/claude_c")));
}

#[test]
#[ignore = "needs the real client"]
fn a_key_that_came_with_another_base_url_is_not_sent_to_ours() {
    let (usual, other) = (simulator(), simulator());
    let computer = computer(&usual);
    computer.run(&["enable"]).ok();
    let mut plain = computer.plain_claude(&["-p", "hello"]);
    let ran = Ran::of(plain.env("ANTHROPIC_BASE_URL", other.url()), "");
    assert!(ran.stdout.contains("pauseless run"), "{ran:#?}");
    let screen =
        Screen::start(&computer, computer.plain_claude(&[]).env("ANTHROPIC_BASE_URL", other.url()));
    screen.type_line("hello there, how are you today");
    screen.wait_for("pauseless run");
    Ran::of(computer.claude(&["-p", "hello"]).env("ANTHROPIC_BASE_URL", other.url()), "").ok();
    let keyed = |sim: &Sim| sim.records_where(|it| it.headers.contains_key("x-api-key")).len();
    assert!(keyed(&other) > 0);
    assert_eq!(keyed(&usual), 0, "{:?}", usual.records());
}

/// `ending` is what the model does after the script's last step.
fn live(config: Config, ending: fn(Script) -> Script) -> (Ran, Sim) {
    let sim = Sim::start(config).unwrap();
    let loaded = Script::new().tool_search("CronList");
    let steps = (0..6).fold(loaded, |script, _| script.bash("sh step.sh"));
    sim.on("sh step.sh", ending(steps).answer("done"));
    let computer = computer(&sim);
    computer.run(&["enable"]).ok();
    assert!(computer.run(&["doctor", "--live"]).failed().contains("--yes"));
    assert!(sim.records().is_empty());
    let mut doctor = computer.command(&["doctor", "--live", "--yes"]);
    let ran = Ran::of(doctor.env("ANTHROPIC_API_KEY", "made-up-key"), "");
    assert!(!ran.stdout.contains("made-up-key") && sim.dollars() < 0.3, "{}", sim.dollars());
    println!("{}", ran.stdout);
    (ran, sim)
}

fn call_deferred_tool(script: Script) -> Script {
    script.call("CronList", json!({}))
}

#[test]
#[ignore = "needs the real client"]
fn the_live_trial_reports_what_the_api_does() {
    let unknowns = sim::Unknowns { tools_stay_loaded: false, ..Default::default() };
    let (ran, sim) = live(Config { unknowns, ..Config::default() }, call_deferred_tool);
    let report = ran.ok();
    for record in sim.records_where(|record| record.holds_summary() || record.kind.is_summary()) {
        assert!(record.status == 200 && record.json().get("safeguards").is_some());
        assert!(record.loaded_tools.contains("CronList"), "{:?}", record.kind);
    }
    for finding in [
        "the API wrote one",
        "accepted in signed form",
        "ok       auto mode: on",
        "ok       deferred tool: still loaded",
        "ok       cache: keep-warm read",
    ] {
        assert!(report.contains(finding), "{finding}");
    }
    assert!(report.contains("  Remote Control "));
}

#[test]
#[ignore = "needs the real client"]
fn the_live_trial_reports_an_api_without_signed_summaries_or_a_cache() {
    let cache_lifetime = Some(std::time::Duration::ZERO);
    let config = Config { compaction: false, cache_lifetime, ..Config::default() };
    let (ran, _) = live(config, |script| call_deferred_tool(script.tool_search("CronList")));
    assert_eq!(ran.code, Some(1));
    for finding in [
        "a text summary was written",
        "accepted in text form",
        "PROBLEM  cache: the summary read 0",
        "PROBLEM  deferred tool: the model had to load it again",
    ] {
        assert!(ran.stdout.contains(finding), "{finding}");
    }
}
