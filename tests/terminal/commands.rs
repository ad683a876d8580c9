//! A snapshot of each command: its help, a success, and its commonest error. Here are those for
//! sessions, settings and the gateway.

use serde_json::json;
use sim::Config;
use testkit::World;

use crate::terminal::snapshot::{self, Snapshot};
use crate::terminal::{
    NOWHERE, close, home, install_compacting_client, make_repository, session, world,
};

/// The project has the open session "parser", which has been summarised, and a closed one.
async fn at_work() -> World {
    let world = world(Config { window: Some(70_000), ..Config::default() }, &[]);
    let project = &world.home.project;
    make_repository(&world.home, project);
    let earlier = session(&world, project, None, "Why is the lexer slow?").await;
    close(&world, &earlier, project);
    let mut agent = session(&world, project, Some("parser"), "work on the quokka parser").await;
    world.run(&mut agent, "work").await;
    world.run(&mut agent, "hello").await;
    world
}

#[test]
fn every_command_has_a_snapshot_of_its_use() {
    let home = home(NOWHERE);
    Snapshot::empty(&home, "help").help("").run("stauts").run("--version").check();
    let commands = snapshot::subcommands(&home, "");
    assert!(commands.contains(&"compact".into()));
    // While they are being recorded, some are not there yet.
    for command in commands.iter().filter(|_| std::env::var_os("RECORD").is_none()) {
        let recorded = std::fs::read_to_string(snapshot::path(command)).unwrap_or_default();
        for used in [vec![command.clone()], snapshot::subcommands(&home, command)].concat() {
            let is_use =
                |line: &str| format!("{line} ").starts_with(&format!("$ pauseless {used} "));
            assert!(
                recorded.lines().any(is_use),
                "`{used}` has no snapshot: add one to {}",
                file!()
            );
        }
    }
}

#[tokio::test]
async fn commands_that_look() {
    let (world, empty) = (at_work().await, home(NOWHERE));
    let home = &world.home;
    let unused = |line: &str| empty.run(&[line]);
    (Snapshot::of(home, "status").run("status").run("status pars").run("status lexer")).check();
    (Snapshot::of(home, "stats").run("stats").run("stats --by agent --session parser"))
        .run("stats --agent codex")
        .run("stats --days 0")
        .note("With nothing recorded:")
        .add("stats", unused("stats"))
        .check();
    Snapshot::of(home, "context").run("context parser").run("context lexer").check();
    let mut usage = home.run(&["usage", "--days", "2"]);
    let clock = regex::Regex::new(r"(\w{3} \d+ )?\d\d:\d\d").unwrap();
    usage.stdout = clock.replace_all(&usage.stdout, "HH:MM").into_owned();
    (Snapshot::of(home, "usage").add("usage --days 2", usage))
        .run("usage --agent codex")
        .run("usage --session wombat")
        .note("With nothing recorded, and no transcripts:")
        .add("usage", unused("usage"))
        .check();
    let id = home.status().conversations[0].session.clone();
    (Snapshot::of(home, "statusline"))
        .run_with("statusline", &json!({ "session_id": id }).to_string(), |_| {})
        .run("statusline parser --format '{name} on {branch} · {overflow} · {model}'")
        .run("statusline --format {cost}")
        .run_with("statusline", "not JSON", |_| {})
        .note("With no gateway:")
        .add("statusline", unused("statusline"))
        .check();
    (Snapshot::of(home, "recall").run("recall --session parser quokka"))
        .run("recall wombat")
        .run("recall --id 99999")
        .run("recall --id first")
        .run("recall")
        .check();
}

#[tokio::test]
async fn pins() {
    let world = world(Config::default(), &[]);
    let (home, mut agent) = (&world.home, world.agent(Default::default()));
    // The hook names no process, since this test's own is the parent of every command that it runs.
    let no_process = [(claude::app::env::CLIENT_PID, "")];
    home.hook_with("SessionStart", agent.session(), json!({ "source": "startup" }), &no_process);
    world.run(&mut agent, "hello").await;
    (Snapshot::of(home, "pin").run("pin We use SQS.").run("pin -- --force is forbidden"))
        .run("pin")
        .check();
    Snapshot::of(home, "pins").run("pins").run("pins --session lexer").check();
    Snapshot::of(home, "unpin").run("unpin 1").run("unpin 1").run("unpin --all").check();
}

#[tokio::test]
async fn commands_that_act_on_a_session() {
    let world = at_work().await;
    let home = &world.home;
    let mut summary = home.run(&["summary"]);
    // The rest is the simulated model's.
    summary.stdout = format!("{}\n", summary.stdout.lines().next().unwrap());
    Snapshot::of(home, "summary").add("summary", summary).run("summary why").check();
    Snapshot::of(home, "decline").run("decline").run("decline lexer").check();
    Snapshot::of(home, "restore").run("restore").run("restore why").check();
    Snapshot::of(home, "compact").run("compact why").run("compact w").check();
    Snapshot::of(home, "off")
        .run("off")
        .run("off --repository")
        .run("off parser --repository")
        .check();
    Snapshot::of(home, "on").run("on").run("on --repository").run("on").check();

    install_compacting_client(home);
    let mut release = Snapshot::of(home, "release");
    release.run("release why").run("release").run("release --all").note("Once it is closed:");
    let id = home.status().conversations[0].session.clone();
    home.hook("SessionEnd", &id, json!({}));
    release.run("release").check();
    (Snapshot::of(home, "forget").run("forget").run("forget lexer").run("forget parser"))
        .run("forget --disk")
        .run("forget --all")
        .check();
}

#[test]
fn config() {
    let home = home(NOWHERE);
    home.install("editor", "true");
    let mut config = Snapshot::of(&home, "config");
    (config.run("config path").run("config set compaction.threshold 300k"))
        .run("config set storage.keep 3months")
        .run("config get compaction")
        .run("config get storage")
        .run("config get events")
        .run("config get events.triggers")
        .run("config get storage.max_size")
        .run("config set compaction.treshold 300k")
        .run("config set handoff.min_prompts many")
        .run("config set idle.mode false")
        .run("config unset compaction.threshold")
        .run_with("config edit", "", |command| _ = command.env("EDITOR", "editor"));
    let file = std::fs::read_to_string(&home.paths.settings).unwrap();
    std::fs::write(&home.paths.settings, "").unwrap();
    config.note("With the file emptied:").run("config get idle.mode");
    std::fs::write(&home.paths.settings, file.replace("keep =", "# keep =")).unwrap();
    config
        .note("With a line gone:")
        .run("config get storage.keep")
        .run("config unset storage.keep");
    std::fs::write(&home.paths.settings, file + "[idle]\nfloor = 100k\n").unwrap();
    config
        .note("With a mistake in the file:")
        .run("config get")
        .run("config set log.level debug")
        .check();
}

#[test]
fn the_gateway() {
    let home = home(NOWHERE);
    let mut serve = Snapshot::of(&home, "serve");
    let taken = std::net::TcpListener::bind(home.address).unwrap();
    serve.note("With its port taken:").run("serve").run("serve --listen 0.0.0.0:80");
    drop(taken);
    home.serve();
    serve.note("With one running:").run("serve").check();
    Snapshot::of(&home, "stop").run("stop").run("stop").run("status").check();
}
