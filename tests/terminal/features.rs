//! The snapshots of the commands that start a client, install, or belong to an optional part.

use serde_json::json;
use sim::{Config, Profile, Script, Sim};
use testkit::{Home, Ran};

use crate::terminal::snapshot::Snapshot;
use crate::terminal::{NOWHERE, home, make_repository};

/// With a client that only prints a word, and no service manager, whatever this computer has.
fn with_client(upstream: &str) -> Home {
    let home = home(upstream);
    ["systemctl", "launchctl"].iter().for_each(|name| home.install(name, "exit 1"));
    home.install("claude", r#"[ "$1" = --version ] && echo "2.1.358 (Claude Code)" || echo hello"#);
    home
}

/// For output that is long, or not ours.
fn first_lines(mut ran: Ran, count: usize) -> Ran {
    ran.stdout = ran.stdout.lines().take(count).chain(["[…]\n"]).collect::<Vec<_>>().join("\n");
    ran
}

#[test]
fn run() {
    let home = with_client(NOWHERE);
    let mut run = Snapshot::of(&home, "run");
    run.run("run -p hello");
    std::fs::remove_file(home.root.join("bin/claude")).unwrap();
    run.note("With no client installed:").run("run").check();
}

#[test]
fn demo_and_dashboard() {
    let home = home(NOWHERE);
    let demo = Ran::of(home.command(&["demo"]).env("TMPDIR", &home.root), "");
    crate::terminal::wording::assert_plain(&(demo.stdout.clone() + &demo.stderr));
    Snapshot::of(&home, "demo").add("demo", first_lines(demo, 2)).run("demo --fast").check();
    (Snapshot::of(&home, "dashboard").run("dashboard --no-open"))
        .note("With no browser:")
        .run_with("dashboard", "", |command| _ = command.env("PATH", home.root.join("bin")))
        .check();
}

#[test]
fn estimate() {
    let home = home(NOWHERE);
    home.write("project/session.jsonl", include_bytes!("../transcripts/session.jsonl"));
    (Snapshot::of(&home, "estimate").run("estimate session.jsonl"))
        .run("estimate missing.jsonl")
        .run("estimate")
        .check();
}

#[test]
fn handoff() {
    let home = home(NOWHERE);
    make_repository(&home, &home.project);
    (Snapshot::of(&home, "handoff").run("handoff show").run("handoff init"))
        .run("handoff status")
        .add("handoff show", first_lines(home.run(&["handoff", "show"]), 1))
        .run("handoff write")
        .check();
}

#[test]
fn overflow() {
    let secondary = Sim::start(Config { profile: Profile::Chat, ..Config::default() }).unwrap();
    secondary.on("weather", Script::new().call("get_weather", json!({ "city": "Paris" })));
    let home = home(NOWHERE);
    let options = "--model a/B --window 64k --prices 1 2 --daily-cap 3 --key-stdin";
    let setup = format!("overflow setup --url {}/v1 {options}", secondary.url());
    (Snapshot::of(&home, "overflow").run("overflow on").run("overflow setup"))
        .run_with(&setup, "made-up-key", |_| {})
        .run("overflow test")
        .run("overflow test --timeout 0")
        .run("overflow status")
        .run("overflow on")
        .run("overflow off")
        .run("overflow auto")
        .run("overflow remove")
        .check();
}

#[test]
fn completions_and_man() {
    let home = home(NOWHERE);
    let script = first_lines(home.run(&["completions", "bash"]), 1);
    Snapshot::of(&home, "completions")
        .add("completions bash", script)
        .run("completions sh")
        .check();
    Snapshot::of(&home, "man")
        .add("man", first_lines(home.run(&["man"]), 3))
        .run("man run")
        .check();
}

/// Their words name the system.
#[test]
#[cfg(target_os = "linux")]
fn install() {
    let sim = Sim::start(Config::default()).unwrap();
    let home = with_client(&sim.url());
    let [mut enable, mut doctor, mut disable, mut uninstall] =
        ["enable", "doctor", "disable", "uninstall"].map(|name| Snapshot::of(&home, name));
    enable.run("enable").run("enable").run("enable --mode vpn").check();
    doctor.run("doctor").run("doctor --live").check();
    disable.run("disable").run("disable").check();
    uninstall.run("uninstall").run("uninstall --purge").check();
}

/// The home has no system bus. On macOS, these would ask the computer itself.
#[test]
#[cfg(target_os = "linux")]
fn lid_and_hotspot() {
    let home = home(NOWHERE);
    (Snapshot::of(&home, "awake").run("awake status").run("awake on --yes"))
        .run("awake on --limit soon")
        .run("awake off")
        .check();
    (Snapshot::of(&home, "hotspot").run("hotspot status").run("hotspot set Phone"))
        .run("hotspot test")
        .run("hotspot off")
        .check();
}
