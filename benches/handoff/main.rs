//! How long the start and end hooks keep the client waiting, beside the floor for each.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use testkit::{Home, Ran};

fn main() {
    for files in [100, 50_000] {
        let home = Home::new("http://127.0.0.1:9");
        let pauseless = |args: &[&str]| {
            let mut command = home.program(env!("CARGO_BIN_EXE_pauseless"));
            command.args(args).env("CLAUDE_PID", std::process::id().to_string());
            command
        };
        let git = |args: &str| _ = Ran::of(home.program("git").args(args.split(' ')), "").ok();
        fill(&home, files);
        ["init -q", "add .", "commit -qm start"].into_iter().for_each(git);
        // Git rereads a file for as long as it is no older than the index.
        std::thread::sleep(Duration::from_secs(1));
        git("status");
        home.write("project/part0/module0/file0.rs", "changed");
        home.serve_with(&mut pauseless(&["serve", "--background"]));

        let mut times: [Vec<Duration>; 4] = Default::default();
        for round in 0..ROUNDS {
            let hook = |event: &str| {
                let (session, cwd) = (format!("session-{round}"), &home.project);
                let payload = json!({ "hook_event_name": event, "session_id": session, "cwd": cwd, "source": "startup" });
                timed(&mut pauseless(&["hook"]), &payload.to_string())
            };
            let (start, briefing) = hook("SessionStart");
            assert!(briefing.contains(" M part0/module0/file0.rs"), "{briefing}");
            let status = timed(home.program("git").args(["status", "--short"]), "").0;
            let idle = timed(&mut pauseless(&["--version"]), "").0;
            let round = [start, status, hook("SessionEnd").0, idle];
            times.iter_mut().zip(round).for_each(|(times, time)| times.push(time));
        }
        println!("{:<24}{:>10}{:>10}", format!("{files} files"), "fastest", "median");
        let names = ["start hook", "  git status", "end hook", "  pauseless --version"];
        for (name, mut times) in names.into_iter().zip(times) {
            times.sort();
            println!("{name:<24}{:>10.1?}{:>10.1?}", times[0], times[ROUNDS / 2]);
        }
    }
}

/// Source files in two levels of folders, and a HANDOFF.md of 200 sections.
fn fill(home: &Home, files: usize) {
    home.write(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n[gc]\nauto = 0\n");
    for file in 0..files {
        let path = format!("project/part{}/module{}/file{file}.rs", file % 40, file / 40 % 50);
        home.write(&path, "fn main() {}\n");
    }
    let body = "- The lexer is half done, and src/lexer.rs has the rest.\n".repeat(60);
    let section = |id| {
        format!(
            "<!-- pauseless handoff 2027-01-01T00:00:00Z {id} -->\n## 2027-01-01 · master · Task {id}\n\n\
             {body}\n<!-- end of pauseless handoff -->\n\n"
        )
    };
    home.write("project/HANDOFF.md", (0..200).map(section).collect::<String>());
}

fn timed(command: &mut Command, input: &str) -> (Duration, String) {
    let start = Instant::now();
    let output = Ran::of(command, input).ok();
    (start.elapsed(), output)
}

const ROUNDS: usize = 31;
