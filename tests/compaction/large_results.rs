//! A huge tool result costs memory in proportion to itself.

use std::time::{Duration, Instant};

use serde_json::json;
use sim::{Agent, AgentConfig, Config, Script, Sim};
use testkit::{Home, PATIENCE};

const RESULT_BYTES: usize = 30_000_000;
/// More than a release build takes when idle.
const IDLE_RELEASE_BYTES: usize = 15_000_000;

/// The most memory that the process has ever had resident, in bytes, without the pages of its code.
/// A debug build has several times those of a release.
fn peak_memory(pid: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let bytes = |name| {
        let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() * 1024
    };
    bytes("VmHWM:") - bytes("RssFile:")
}

/// The index skips runs of spaces, so this is quick, and counts the copies of the text.
#[tokio::test(flavor = "multi_thread")]
async fn archiving_30_mb_of_padded_lines_peaks_at_four_times_their_size() {
    archive_a_result(|number| format!("{:<999}\n", format!("\"line\" {number}"))).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes in a debug build"]
async fn archiving_a_log_of_30_mb_peaks_at_four_times_its_size() {
    archive_a_result(|number| {
        let id = u64::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        format!(
            "{number:09} INFO \"GET /api/orders/{id:x}\" 200 in {} ms from the cache\n",
            id % 900
        )
    })
    .await;
}

async fn archive_a_result(line: fn(u32) -> String) {
    let sim =
        Sim::start(Config { window: Some(20_000_000), keep_bodies: false, ..Config::default() })
            .unwrap();
    let home = Home::new(&sim.url());
    home.set(&[("models.claude-opus-5-6.window", "20M"), ("compaction.threshold", "100k")]);
    home.serve();
    let pid = home.gateway_pid().unwrap();
    let idle = peak_memory(pid);
    sim.on("read", Script::new().call("Read", json!({ "file_path": "/big.log" })).answer("read"));
    let mut agent =
        Agent::new(home.url(), AgentConfig { auto_compact: false, ..AgentConfig::default() });
    agent.set_tools(move |_, _| {
        let (mut text, mut lines) = (String::new(), (0..).map(line));
        while text.len() < RESULT_BYTES {
            text.extend(lines.next());
        }
        Some(json!(text + "quokka"))
    });
    agent.run("read the log").await;
    for _ in 0..2 {
        agent.run("go on").await;
    }
    let start = Instant::now();
    // Text is found before it is indexed, and the indexing counts towards the peak.
    let archive = rusqlite::Connection::open(home.paths.archive()).unwrap();
    let sql =
        "SELECT total(end_part - first_part) >= 0.99 * (SELECT max(id) FROM part) FROM segment";
    let is_indexed = || archive.query_row(sql, [], |row| row.get(0)) == Ok(Some(true));
    while !is_indexed() || !home.run(&["recall", "quokka"]).ok().contains("Read /big.log") {
        assert!(start.elapsed() < 10 * PATIENCE, "the result was never archived");
        std::thread::sleep(Duration::from_secs(1));
    }
    let growth = peak_memory(pid) - idle;
    println!("{} MB over the {} MB of an idle gateway", growth / 1_000_000, idle / 1_000_000);
    assert!(agent.errors.is_empty() && growth + IDLE_RELEASE_BYTES <= 4 * RESULT_BYTES);
}
