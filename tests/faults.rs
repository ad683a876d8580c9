//! The real binary when it is killed, and when its disk or its database fails.

use std::os::unix::fs::PermissionsExt;

use sim::{Agent, AgentConfig, Config, Credential, Script, Sim};
use testkit::{Home, eventually};

fn rig() -> (Sim, Home, Agent) {
    let sim = Sim::start(Config::default()).unwrap();
    sim.on("work", Script::new().bash_loop(14, 8_000).answer("done"));
    let home = Home::new(&sim.url());
    home.set(&[("compaction.threshold", "20k")]);
    let credential = Credential::Subscription("planted-login-token".into());
    let agent = Agent::new(home.url(), AgentConfig { credential, ..AgentConfig::default() });
    (sim, home, agent)
}

async fn until_swapped(sim: &Sim, agent: &mut Agent) {
    for _ in 0..20 {
        let step = agent.run("work on planted-prompt-text").await.pop().unwrap();
        if sim.record(&step.request_id.unwrap()).unwrap().holds_summary() {
            return;
        }
    }
    panic!("no swap");
}

#[tokio::test(flavor = "multi_thread")]
async fn after_sigkill_the_same_view_is_sent_and_nothing_secret_was_written() {
    let (sim, home, mut agent) = rig();
    home.serve();
    until_swapped(&sim, &mut agent).await;
    home.run(&["off", agent.session()]).ok();
    let before = agent.run("hello").await.pop().unwrap().usage.prompt();
    home.kill_gateway();
    home.serve();
    let after = agent.run("hello").await.pop().unwrap();
    assert!(after.usage.cache_read >= before && sim.violations().is_empty());

    assert!(home.files_holding("planted-login-token").is_empty());
    assert!(home.log().contains("context down") && !home.log().contains("planted"));
    for file in walkdir::WalkDir::new(&home.paths.data)
        .into_iter()
        .flatten()
        .filter(|it| it.file_name() != "config.lock")
    {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_or_newer_database_stops_summaries_and_is_left_untouched() {
    for (newer, remedy) in [(false, "move it away"), (true, "upgrade")] {
        let (sim, home, mut agent) = rig();
        let path = home.paths.database();
        match newer {
            true => rusqlite::Connection::open(&path)
                .unwrap()
                .pragma_update(None, "user_version", 999)
                .unwrap(),
            false => std::fs::write(&path, "not a database, ".repeat(500)).unwrap(),
        }
        let bytes = std::fs::read(&path).unwrap();
        home.serve();
        agent.run("work").await;
        assert!(agent.errors.is_empty() && sim.records().iter().all(|it| !it.kind.is_summary()));
        let notice =
            home.hook("Stop", agent.session(), serde_json::json!({}))["systemMessage"].to_string();
        for text in [notice, home.run(&["status"]).ok()] {
            assert!(
                text.contains("no new summary")
                    && text.contains("pauseless.db")
                    && text.contains(remedy),
                "{text}"
            );
        }
        assert_eq!(std::fs::read(&path).unwrap(), bytes);

        std::fs::remove_file(path).unwrap();
        eventually("the recovery", || home.status().problems.is_empty());
        until_swapped(&sim, &mut agent).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_stops_summaries_and_traffic_goes_on() {
    let (sim, home, mut agent) = rig();
    // Past this size every write fails, as on a full disk.
    let mut limited = home.program("/bin/sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 400; exec \"$0\" serve --background"])
        .arg(Home::binary());
    home.serve_with(&mut limited);
    let stopped = || {
        home.status()
            .problems
            .iter()
            .any(|it| it.contains("no new summary") && it.contains("disk space"))
    };
    for _ in 0..10 {
        agent.run("work").await;
        if stopped() {
            break;
        }
    }
    eventually("the complaint", stopped);
    let summaries = || sim.records_where(|it| it.kind.is_summary()).len();
    let before = summaries();
    agent.run("work").await;
    agent.run("work").await;
    assert!(agent.errors.is_empty() && summaries() <= before + 1, "{} after {before}", summaries());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_log_rotates() {
    let (_sim, home, _) = rig();
    for round in 0..4 {
        std::fs::write(home.paths.log(), format!("round {round}\n").repeat(400_000)).unwrap();
        home.serve();
        eventually("a new log", || home.log().contains("listening"));
        home.kill_gateway();
    }
    assert!(home.log().len() < 1_000);
    assert_eq!(
        [0, 1, 2, 3].map(|round| home.files_holding(&format!("round {round}")).len()),
        [0, 0, 1, 1]
    );
}
