//! What the simulator and its client add to each request of a test, by the size of the history.

use std::time::{Duration, Instant};

use pauseless_sim::{Agent, AgentConfig, Config, Script, Sim};

const STEPS: u32 = 20;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    for (results, bytes) in [(5, 20_000), (100, 20_000), (400, 20_000), (4000, 400)] {
        let sim =
            Sim::start(Config { window: Some(u64::MAX), keep_bodies: false, ..Config::default() })?;
        sim.on(
            "go",
            Script::new().parallel_loop(5, results / 5, bytes).bash_loop(STEPS as usize + 1, 100),
        );
        let mut agent =
            Agent::new(sim.url(), AgentConfig { auto_compact: false, ..AgentConfig::default() });
        agent.prompt("go");
        for _ in 0..6 {
            agent.step().await;
        }
        let (began, mut waited) = (Instant::now(), Duration::ZERO);
        for _ in 0..STEPS {
            waited += agent.step().await.elapsed;
        }
        let (api, client) = (waited / STEPS, (began.elapsed() - waited) / STEPS);
        assert!(agent.errors.is_empty(), "{:?}", agent.errors);
        let size = agent.next_body().len() / 1000;
        println!("{size:>5} KB, {results:>4} results: API {api:>8.1?}, client {client:>8.1?}");
    }
    Ok(())
}
