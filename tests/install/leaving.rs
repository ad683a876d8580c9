//! Leaving pauseless with sessions that have outgrown the window, under both real clients.

use std::process::Command;
use std::sync::Arc;

use sim::{Config, Kind, Record, Script, Sim};
use testkit::codex::{Exec, Login};
use testkit::{Claude, Ran};

use crate::install::support::{Computer, SETTINGS};

struct Rig {
    computer: Computer,
    sim: Sim,
}

/// Its length is far above what a hook can bring back after the client's own compaction.
fn rules() -> String {
    (1..=300).map(|number| format!("Rule {number}: leave module {number} alone. ")).collect()
}

impl Rig {
    /// Both agents are enabled. `work` passes the window, and ends long after its last summary.
    fn new() -> Self {
        let sim = Sim::start(Config::default()).unwrap();
        let script = Script::new().bash("echo quokka-$((7000 + 731))").parallel_loop(16, 3, 26_000);
        sim.on("work", script.bash("echo wombat-$((4000 + 412))").answer("worked"));
        sim.on("go on", Script::new().answer("went on"));
        let computer = Computer::new(&sim.url());
        computer.install_claude();
        computer.install_codex(Login::ChatGpt, &sim);
        for agent in ["claude", "codex"] {
            computer.run(&["enable", "--agent", agent]).ok();
        }
        Self { computer, sim }
    }

    fn outgrow_claude(&self) -> String {
        let mut claude = Claude::start(&mut self.computer.plain_claude(&["--model", SMALL_MODEL]));
        assert_eq!(claude.ask(&format!("work. {}", rules())), "worked");
        claude.session()
    }

    fn outgrow_codex(&self) -> String {
        let exec = Exec::run(self.computer.plain_codex(&[]), &[&format!("work. {}", rules())]);
        assert_eq!(exec.answer(), "worked");
        exec.thread().to_owned()
    }

    /// A command of ours, in a shell that has the user's key.
    fn run(&self, args: &[&str]) -> Ran {
        let mut command = self.computer.command(args);
        command
            .env("ANTHROPIC_API_KEY", "made-up-key")
            .env("TMPDIR", self.computer.root.join("tmp"));
        Ran::of(&mut command, "")
    }

    fn claude_alone(&self, session: &str) -> Command {
        let mut command =
            self.computer.plain_claude(&["--model", SMALL_MODEL, "--resume", session]);
        command.env("ANTHROPIC_BASE_URL", self.sim.url());
        command
    }

    /// Runs a turn, which must take one request and no compaction, and returns that request.
    #[track_caller]
    fn only_request_of(&self, turn: impl FnOnce() -> String) -> Arc<Record> {
        let requests = || {
            self.sim.records_where(|it| matches!(it.kind, Kind::Ordinary | Kind::ClientCompaction))
        };
        let before = requests().len();
        assert_eq!(turn(), "went on");
        let [request] = &requests()[before..] else { panic!("not exactly one request") };
        request.clone()
    }
}

#[test]
#[ignore = "needs the real client"]
fn both_plain_agents_resume_at_their_first_request_after_leaving() {
    for leave in [&["disable"][..], &["uninstall", "--purge"]] {
        let rig = Rig::new();
        let (session, thread) = (rig.outgrow_claude(), rig.outgrow_codex());
        let ran = rig.run(leave);
        assert!(ran.stderr.contains("2 sessions have outgrown"), "{ran:#?}");
        assert_eq!(ran.ok().matches("Released session").count(), 2);
        assert!(rig.computer.gateway_pid().is_none() && !rig.computer.root.join(SETTINGS).exists());

        rig.only_request_of(|| Claude::start(&mut rig.claude_alone(&session)).ask("go on"));
        let codex = rig.computer.codex_at(&rig.sim.openai_url(), &[]);
        rig.only_request_of(|| Exec::run(codex, &["resume", &thread, "go on"]).answer().into());
    }
}

#[test]
#[ignore = "needs the real client"]
fn back_with_pauseless_a_released_session_has_its_summary_its_dialogue_and_its_archive() {
    let rig = Rig::new();
    let (session, thread) = (rig.outgrow_claude(), rig.outgrow_codex());
    rig.run(&["disable"]).ok();

    let mut claude = rig.computer.claude(&["--model", SMALL_MODEL, "--resume", &session]);
    let claude = rig.only_request_of(|| Claude::start(&mut claude).ask("go on"));
    let codex = rig.computer.codex(&[]);
    let codex =
        rig.only_request_of(|| Exec::run(codex, &["resume", &thread, "go on"]).answer().into());
    assert!(claude.mentions("Simulated summary") && codex.holds_signed_block);
    for (id, request) in [(session, claude), (thread, codex)] {
        for word in ["quokka-7731", "wombat-4412"] {
            let found = rig.run(&["recall", "--session", &id, word]).ok();
            assert!(found.contains(word) && !found.contains("No archived"), "{id} {word}: {found}");
        }
        assert!(request.mentions(rules().trim_end()), "{id}");
    }
}

#[test]
#[ignore = "needs the real client"]
fn a_session_that_fails_is_named_and_the_others_are_released() {
    let rig = Rig::new();
    let (session, thread) = (rig.outgrow_claude(), rig.outgrow_codex());
    let (projects, away) =
        (rig.computer.root.join(".claude/projects"), rig.computer.root.join("away"));
    std::fs::rename(&projects, &away).unwrap();
    let ran = rig.run(&["disable"]);
    let remedy = format!("pauseless release {}", &session[..8]);
    assert!(
        ran.stderr.contains("No conversation found") && ran.stderr.contains(&remedy),
        "{ran:#?}"
    );
    assert!(ran.ok().contains(&format!("codex resume {thread}")));

    _ = std::fs::remove_dir_all(&projects);
    std::fs::rename(away, projects).unwrap();
    rig.run(&["release", &session[..8]]).ok();
    rig.only_request_of(|| Claude::start(&mut rig.claude_alone(&session)).ask("go on"));
}

const SMALL_MODEL: &str = "claude-sonnet-4-6";
