//! What `run` leaves behind, and what it uses up.

use std::process::Stdio;

use sim::{Config, Script, Sim};
use testkit::{Home, Ran, Screen, eventually};

const GIVEN: &str = r#"--settings={"env":{"SECRET":"made-up-secret"}}"#;
const NOTICE: &str = "requests of its own";

fn has_copy(home: &Home) -> bool {
    !home.files_holding("made-up-secret").is_empty()
}

#[test]
fn a_copy_of_the_given_settings_goes_with_the_last_session_that_uses_it() {
    let home = Home::new("http://127.0.0.1:1");
    let wait =
        r#"case "$*" in *wait) touch ../started; until [ -e ../end ]; do sleep 0.05; done; esac"#;
    home.install("claude", wait);
    home.run(&["run", GIVEN]).ok();
    assert!(!has_copy(&home));

    for is_killed in [false, true] {
        let mut first =
            home.command(&["run", GIVEN, "wait"]).stderr(Stdio::null()).spawn().unwrap();
        eventually("the client", || home.root.join("started").exists());
        home.run(&["run", GIVEN]).ok();
        assert!(has_copy(&home));
        if is_killed {
            first.kill().unwrap();
        }
        let end = home.write("end", "");
        first.wait().unwrap();
        if is_killed {
            home.run(&["run"]).ok();
        }
        assert!(!has_copy(&home));
        [end, home.root.join("started")].iter().try_for_each(std::fs::remove_file).unwrap();
    }
}

#[test]
#[ignore = "needs the real client"]
fn a_background_session_keeps_its_copy_until_it_is_removed() {
    let sim = Sim::start(Config::default()).unwrap();
    sim.on("work", Script::new().bash("echo $SECRET > ../worked").answer("done"));
    let home = Home::new(&sim.url());
    home.install_claude();
    let claude = |args: &[&str]| Ran::of(home.program(home.root.join("bin/claude")).args(args), "");
    let started = Ran::of(&mut home.claude(&[GIVEN, "--bg", "work"]), "").ok();
    let id = started.split("claude attach ").nth(1).unwrap().split(' ').next().unwrap();
    eventually("the work", || home.read("worked") == "made-up-secret\n");
    claude(&["stop", id]).ok();
    home.run(&["run", "mcp", "list"]);
    assert!(has_copy(&home), "a stopped session can be respawned");
    claude(&["rm", id]).ok();
    home.run(&["run", "mcp", "list"]);
    claude(&["daemon", "stop", "--any"]);
    assert!(!has_copy(&home));
}

#[test]
#[ignore = "needs the real client"]
fn a_session_that_leaves_its_terminal_for_the_background_keeps_its_copy() {
    let sim = Sim::start(Config::default()).unwrap();
    sim.on("hello", Script::new().answer("Greetings."));
    sim.on("work", Script::new().bash("echo $SECRET > ../worked").answer("done"));
    let home = Home::new(&sim.url());
    home.install_claude();
    for (leave, stays) in [("/exit", false), ("/background work", true)] {
        let screen = Screen::start(&home, &home.claude(&[GIVEN]));
        screen.type_line("hello");
        screen.wait_for("Greetings.");
        assert!(has_copy(&home));
        screen.type_line(leave);
        screen.wait_for("exited with");
        assert_eq!(has_copy(&home), stays, "{leave}");
    }
    eventually("the work", || home.read("worked") == "made-up-secret\n");
}

#[test]
fn the_first_real_session_gets_the_notice() {
    let home = Home::new("http://127.0.0.1:1");
    home.install("claude", r#"echo "$@"; case "$*" in *--wrong*) exit 1; esac"#);
    for args in [&["--help"][..], &["-h"], &["--version"], &["-v"], &["mcp", "add", "--help"]] {
        let ran = home.run(&[&["run"], args].concat());
        assert_eq!((ran.stdout.trim(), &*ran.stderr), (&*args.join(" "), ""));
        assert_eq!(home.gateway_pid(), None);
    }
    assert_eq!(home.run(&["run", "mcp", "list"]).stderr, "");
    home.run(&["run", "--wrong"]).failed();
    assert!(home.run(&["run", "hi", "--", "--help"]).stderr.contains(NOTICE));
    assert!(!home.run(&["run"]).stderr.contains(NOTICE));
}

#[cfg(target_os = "linux")]
#[test]
fn the_port_of_an_open_session_stays_taken_while_its_gateway_is_down() {
    let home = Home::new("http://127.0.0.1:1");
    home.install("claude", "touch ../started; sleep 600");
    let mut run = home.command(&["run"]).stderr(Stdio::null()).spawn().unwrap();
    eventually("the client", || home.root.join("started").exists());
    let signal = |name| {
        Ran::of(home.program("sh").args(["-c", &format!("kill -s {name} {}", run.id())]), "").ok()
    };
    // Stopped, `run` starts no successor.
    signal("STOP");
    home.kill_gateway();
    eventually("the listener's end", || std::net::TcpStream::connect(home.address).is_err());
    assert!(std::net::TcpListener::bind(home.address).is_err());
    signal("CONT");
    eventually("the next gateway", || home.gateway_pid().is_some());

    // Another home of the same user cannot share it.
    let other = Home::new("http://127.0.0.1:1");
    assert!(
        other
            .run(&["serve", &format!("--listen={}", home.address)])
            .failed()
            .contains("cannot listen")
    );
    signal("TERM");
    run.wait().unwrap();
}
