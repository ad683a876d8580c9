//! A home that may be enabled, and an API with what Remote Control needs of it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::routing::get;
use control::daemon;
use hyper_util::rt::TokioIo;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use sim::{Config, Kind, Script, Sim};
use testkit::{Claude, Home, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub const SETTINGS: &str = ".claude/settings.json";
pub const API: &str = "https://api.anthropic.com";
pub const NOWHERE: &str = "http://127.0.0.1:1";

/// It has no service manager, whatever this computer has.
pub struct Computer(Home);

impl Computer {
    pub fn new(upstream: &str) -> Self {
        let home = Home::new(upstream);
        ["systemctl", "launchctl"].iter().for_each(|name| home.install(name, "exit 1"));
        Self(home)
    }

    pub fn settings(&self) -> Value {
        serde_json::from_str(self.read(SETTINGS).trim_start_matches('\u{feff}')).unwrap()
    }

    pub fn variable(&self, name: &str) -> String {
        self.settings()["env"][name].as_str().unwrap_or_default().to_owned()
    }

    /// All under `HOME` that is not pauseless's own, or the test's.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, Option<String>> {
        let all = walkdir::WalkDir::new(&self.root).into_iter();
        let theirs = all.filter_entry(|it| it.path() != self.paths.data && it.file_name() != "bin");
        let paths = theirs.flatten().map(|it| it.into_path());
        paths
            .map(|it| (it.clone(), fs::read(it).ok().map(|it| it.escape_ascii().to_string())))
            .collect()
    }

    pub fn problems(&self) -> Value {
        serde_json::from_str::<Value>(&self.run(&["status", "--json"]).ok()).unwrap()["problems"]
            .take()
    }

    /// SIGKILL for the supervisor, and then for the gateway.
    pub fn kill_all(&self) {
        if let Some(supervisor) = daemon::supervisor_pid(&self.paths) {
            signal(supervisor, Signal::SIGKILL);
            eventually("the supervisor's end", || {
                daemon::supervisor_pid(&self.paths) != Some(supervisor)
            });
        }
        self.kill_gateway();
    }
}

impl Deref for Computer {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.0
    }
}

pub fn signal(pid: u32, signal: Signal) {
    _ = kill(Pid::from_raw(pid.cast_signed()), signal);
}

/// `/ws` echoes after an upgrade, `/events` never ends, and `/who` answers with `name`.
pub fn api(name: &'static str) -> Router {
    let upgrade = async |request: Request| {
        tokio::spawn(async move {
            let socket = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
            let (mut from, mut to) = tokio::io::split(socket);
            _ = tokio::io::copy(&mut from, &mut to).await;
        });
        (
            http::StatusCode::SWITCHING_PROTOCOLS,
            [("connection", "upgrade"), ("upgrade", "websocket")],
        )
    };
    let events = async || {
        let events = futures_util::stream::unfold(0, async |n| {
            tokio::time::sleep(Duration::from_millis(20)).await;
            Some((Ok::<_, Infallible>(format!("data: {n}\n\n")), n + 1))
        });
        ([("content-type", "text/event-stream")], Body::from_stream(events))
    };
    Router::new().route("/ws", get(upgrade)).route("/events", get(events)).route("/who", get(name))
}

pub fn trusting(pem: &str) -> reqwest::ClientBuilder {
    let roots = reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap();
    reqwest::Client::builder().no_proxy().tls_certs_only(roots).pool_max_idle_per_host(0)
}

pub async fn fetch(client: &reqwest::Client, url: &str) -> reqwest::Result<String> {
    client.get(url).send().await?.error_for_status()?.text().await
}

/// A WebSocket and an event stream go on, with nothing lost, while the gateway is replaced.
pub async fn assert_streams_survive(client: &reqwest::Client, computer: &Computer) {
    let upgrade = client.get(format!("{API}/ws")).header("connection", "upgrade");
    let upgrade = upgrade.header("upgrade", "websocket").send().await.unwrap();
    let mut socket = upgrade.upgrade().await.unwrap();
    let mut events = client.get(format!("{API}/events")).send().await.unwrap();
    let mut received = Vec::new();
    for _ in 0..2 {
        let (frame, mut echo) = (b"\x81\x02hi", [0; 4]);
        socket.write_all(frame).await.unwrap();
        socket.read_exact(&mut echo).await.unwrap();
        assert_eq!(&echo, frame);
        let old = computer.gateway_pid();
        daemon::stop(&computer.paths).unwrap();
        eventually("a new gateway", || computer.gateway_pid().is_some_and(|it| Some(it) != old));
        let goal = received.len() + 500;
        while received.len() < goal {
            received.extend(events.chunk().await.unwrap().expect("the stream ended"));
        }
    }
    let sent: String = (0..1000).map(|n| format!("data: {n}\n\n")).collect();
    assert!(sent.as_bytes().starts_with(&received));
}

pub fn simulator() -> Sim {
    let sim = Sim::start(Config { window: Some(120_000), ..Config::default() }).unwrap();
    let script = Script::new().bash("env > \"$HOME/shell-env\"").bash_loop(24, 26_000);
    sim.on("build it", script.answer("built"));
    sim
}

pub fn make_window_small(computer: &Computer) {
    computer.set(&[("compaction.threshold", "60k"), ("models.claude-opus-5-6.window", "120000")]);
}

/// The real client works through more than a window, and never compacts by itself.
pub fn assert_compacts(computer: &Computer, sim: &Sim, client: &mut Command) -> Claude {
    let mut claude = Claude::start(client);
    assert_eq!(claude.ask("build it"), "built");
    assert_eq!((claude.count("compact_boundary"), claude.count("api_retry")), (0, 0));
    // The simulator has none of the account's endpoints, which the client calls on the real host.
    let refused = sim.violations().into_iter().filter(|it| it.path.starts_with("/v1/messages"));
    assert_eq!(refused.map(|it| it.error.clone()).collect::<Vec<_>>(), []);
    let conversation = computer.status().conversations.remove(0);
    assert!(conversation.open && conversation.swaps >= 1, "{conversation:?}");
    assert!(conversation.held_tokens > 120_000, "{conversation:?}");
    let last = sim.records_where(|it| it.kind == Kind::Ordinary).pop().unwrap();
    assert!(last.holds_signed_block);

    let start = claude.seen.iter().find(|it| it["subtype"] == "init").unwrap();
    let count = |list: &str, name: &str| {
        start[list].as_array().unwrap().iter().filter(|it| *it == name).count()
    };
    assert_eq!(count("slash_commands", "pauseless:compact"), 1, "{start}");
    assert_eq!(count("tools", "mcp__pauseless__recall"), 1, "{start}");
    let hooks = claude
        .seen
        .iter()
        .filter(|it| it["subtype"] == "hook_started" && it["hook_event"] == "SessionStart");
    assert_eq!(hooks.count(), 1);
    claude
}
