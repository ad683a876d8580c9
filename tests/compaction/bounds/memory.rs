//! The real binary's memory, as Linux reports it.

use sim::{Agent, AgentConfig, Config, Outcome, Script, Sim};
use testkit::Home;

use crate::compaction::bounds::until;

const SUBAGENTS: usize = 200;
const RESULT_BYTES: usize = 250_000;

/// `--nocapture` shows the figures.
#[tokio::test]
async fn parallel_subagents_give_their_memory_back() {
    let sim = Sim::start(Config { keep_bodies: false, ..Config::default() }).unwrap();
    sim.on("survey", Script::new().bash_loop(1, RESULT_BYTES).answer("surveyed"));
    let home = Home::new(&sim.url());
    home.serve();
    let status = format!("/proc/{}/status", home.gateway_pid().unwrap());
    let megabytes = || -> f64 {
        let text = std::fs::read_to_string(&status).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1e3
    };
    let mut main = Agent::new(home.url(), AgentConfig::default());
    main.run("survey").await;
    let before = megabytes();

    // Each has sent its first request before any sends its result.
    let mut subagents: Vec<_> = (0..SUBAGENTS).map(|_| main.subagent()).collect();
    for (number, subagent) in subagents.iter_mut().enumerate() {
        subagent.prompt(&format!("survey part {number}"));
    }
    futures_util::future::join_all(subagents.iter_mut().map(Agent::step)).await;
    let mut turns = Box::pin(futures_util::future::join_all(subagents.iter_mut().map(Agent::step)));
    let mut peak = before;
    let steps = loop {
        let steps = tokio::time::timeout(crate::compaction::bounds::MOMENT / 10, &mut turns).await;
        peak = peak.max(megabytes());
        if let Ok(steps) = steps {
            break steps;
        }
    };
    assert!(steps.iter().all(|step| step.outcome == Outcome::Answered("surveyed".into())));
    let bodies = (SUBAGENTS * RESULT_BYTES) as f64 / 1e6;
    assert!(peak > before + bodies / 2.0, "the figure misses the bodies: {peak} MB");

    // A connection keeps its buffers for as long as the client holds it open.
    drop(turns);
    drop((subagents, main));
    until("the memory", || megabytes() < before + bodies / 4.0).await;
    tokio::time::sleep(5 * crate::compaction::bounds::SECOND).await;
    println!("{before:.0} MB before, {peak:.0} MB at most, {:.0} MB after", megabytes());
}
