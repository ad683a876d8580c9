//! The real binary when it is killed, and when its disk or its database fails.

use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use sim::{Agent, AgentConfig, Config, Credential, Outcome, Script, Sim};
use testkit::{Home, eventually};

pub fn rig() -> (Sim, Home, Agent) {
    let sim = Sim::start(Config::default()).unwrap();
    sim.on("work", Script::new().bash_loop(14, 8_000).answer("done"));
    let home = Home::new(&sim.url());
    home.set(&[("compaction.threshold", "20k")]);
    let credential = Credential::Subscription("planted-login-token".into());
    let agent = Agent::new(home.url(), AgentConfig { credential, ..AgentConfig::default() });
    (sim, home, agent)
}

pub async fn until_swapped(sim: &Sim, agent: &mut Agent) {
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

    assert!(home.log().contains("context down") && !home.log().contains("planted"));
    for file in walkdir::WalkDir::new(&home.paths.data).into_iter().flatten() {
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
        .args(["-c", "trap '' XFSZ; ulimit -f 2000; exec \"$0\" serve --background"])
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

/// Three sessions work while the gateway is killed at random moments. `KILLS=200` runs longer.
#[tokio::test(flavor = "multi_thread")]
async fn no_kill_loses_a_view_that_was_used_or_damages_a_database() {
    let (sim, home, first) = rig();
    sim.configure(|config| config.keep_bodies = false);
    home.set(&[("compaction.threshold", "8k")]);
    let (sim, done) = (Arc::new(sim), Arc::new(AtomicBool::new(false)));
    let work = async |sim: Arc<Sim>, done: Arc<AtomicBool>, mut agent: Agent| {
        let (mut swapped, mut checked) = (false, 0);
        while !done.load(Relaxed) {
            if agent.history_tokens() > 100_000 {
                agent.clear();
                swapped = false;
            }
            if !agent.is_busy() {
                agent.prompt("work");
            }
            let step = agent.step().await;
            match step.outcome {
                Outcome::WillRetry(error) | Outcome::Failed(error) => {
                    assert_eq!(error.status, 0, "{error:?}");
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                _ => {
                    let record = sim.record(&step.request_id.unwrap()).unwrap();
                    assert!(record.chain == step.chain && (record.holds_summary() || !swapped));
                    swapped = record.holds_summary();
                    checked += usize::from(swapped);
                }
            }
        }
        checked
    };
    let sessions: Vec<_> =
        (0..3).map(|_| tokio::spawn(work(sim.clone(), done.clone(), first.fork()))).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let kills = std::env::var("KILLS").map_or(20, |it| it.parse().unwrap());
    for kill in 0.. {
        home.serve();
        assert_eq!(home.status().problems, [""; 0]);
        tokio::time::sleep(Duration::from_millis(rng.u64(..250))).await;
        home.kill_gateway();
        if kill >= kills && sim.records_where(|it| it.holds_summary()).len() > 10 {
            break;
        }
    }
    done.store(true, Relaxed);
    let checked: usize = futures_util::future::try_join_all(sessions).await.unwrap().iter().sum();
    // A view that was lost would leave thinking that the API rejects.
    assert!(
        checked > 0 && sim.violations().is_empty(),
        "{:?}",
        sim.violations().first().map(|it| &it.error)
    );
    for path in [home.paths.database(), home.paths.archive()] {
        let check = rusqlite::Connection::open(path).unwrap().query_row(
            "PRAGMA integrity_check",
            [],
            |row| row.get(0),
        );
        assert_eq!(check, Ok("ok".to_owned()));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn with_a_home_that_cannot_be_written_traffic_is_still_relayed() {
    let (sim, home, mut agent) = rig();
    // Permissions would not stop root. A file where the folder should be stops anyone.
    home.write(".config/pauseless/config.toml", std::fs::read(&home.paths.settings).unwrap());
    home.write(".local/share/pauseless", "");
    let mut serve = home.command(&["serve"]);
    let mut gateway =
        serve.env_remove(config::env::HOME).stderr(std::process::Stdio::piped()).spawn().unwrap();
    eventually("the gateway", || TcpStream::connect(home.address).is_ok());
    agent.run("work").await;
    gateway.kill().unwrap();
    let said = String::from_utf8(gateway.wait_with_output().unwrap().stderr).unwrap();
    assert!(agent.errors.is_empty() && sim.records().iter().all(|it| !it.kind.is_summary()));
    assert!(
        said.contains("relaying traffic only") && said.contains(".local/share/pauseless"),
        "{said}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_that_stall_hang_up_or_flood_disturb_no_one_under_a_memory_cap() {
    let (sim, home, mut agent) = rig();
    let mut capped = home.program("/bin/sh");
    capped.args(["-c", "ulimit -d 700000; exec \"$0\" serve --background"]).arg(Home::binary());
    home.serve_with(&mut capped);
    let pid = home.gateway_pid();
    let start = |headers: &str, body: &[u8]| {
        let mut stream = TcpStream::connect(home.address).unwrap();
        write!(stream, "POST /v1/messages HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n").unwrap();
        stream.write_all(body).unwrap();
        stream
    };
    // Each announces a body that would take all the memory there is, and sends next to none.
    let _stalled: Vec<_> = (0..50).map(|_| start("content-length: 120000000\r\n", b"{")).collect();

    let mut flood = start("transfer-encoding: chunked\r\n", b"");
    let chunk = [&b"100000\r\n"[..], &[b' '; 1 << 20], b"\r\n"].concat();
    _ = (0..1_000).try_for_each(|_| flood.write_all(&chunk));
    assert!(testkit::net::read_head(&flood).starts_with("HTTP/1.1 413"));

    // One hangs up while the upstream is still thinking.
    sim.configure(|config| config.reply_latency = Duration::from_secs(3_600));
    agent.prompt("work");
    let headers: String =
        agent.next_headers().iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let body = agent.next_body();
    let impatient = start(&format!("{headers}content-length: {}\r\n", body.len()), body.as_bytes());
    sim.wait_for(1, |_| true).await;
    drop(impatient);
    sim.configure(|config| config.reply_latency = Duration::ZERO);

    until_swapped(&sim, &mut agent).await;
    assert!(agent.errors.is_empty() && home.gateway_pid() == pid);
}
