//! The client's own limit, under the real Claude Code. `scripts/e2e compaction::limits` runs these.

use std::process::Command;

use control::session::SummaryState;
use serde_json::json;
use sim::{Aim, Config, Fault, Kind, Script, Sim};
use testkit::{Claude, Home, eventually};

struct Rig {
    home: Home,
    sim: Sim,
}

impl Rig {
    /// The prompt `work` adds 6.5k tokens in each of `steps`.
    fn new(steps: usize) -> Self {
        let sim = Sim::start(Config { keep_bodies: false, ..Config::default() }).unwrap();
        sim.on("work", Script::new().bash_loop(steps, 26_000).answer("done"));
        let home = Home::new(&sim.url());
        home.install_claude();
        // Only the client's limit can start a summary.
        home.set(&[("compaction.threshold", "900k")]);
        Self { home, sim }
    }

    /// Starts plain `claude` after `enable`, or else `pauseless run`, with a window of 200k.
    fn start_in_200k(&self, is_enabled: bool) -> Claude {
        let args = ["--model", "claude-sonnet-4-6"];
        if !is_enabled {
            return Claude::start(&mut self.home.claude(&args));
        }
        ["systemctl", "launchctl"].iter().for_each(|name| self.home.install(name, "exit 1"));
        self.home.run(&["enable"]).ok();
        Claude::start(&mut self.home.plain_claude(&args))
    }

    /// A `PreCompact` hook of the user's, which adds a line to `hook.log`.
    fn add_own_hook(&self) {
        let hook = json!({ "type": "command", "command": "echo ran >> \"$HOME/hook.log\"" });
        let settings = json!({ "hooks": { "PreCompact": [{ "hooks": [hook] }] } });
        self.home.write(".claude/settings.json", settings.to_string());
    }

    fn largest_step(&self) -> u64 {
        let steps = self.sim.records_where(|it| it.kind == Kind::Ordinary && it.status == 200);
        steps.iter().map(|step| step.usage.prompt()).max().unwrap_or(0)
    }

    /// Our summary came, no step passed `ceiling`, and nothing stood still.
    #[track_caller]
    fn assert_ours_came_first(&self, claude: &Claude, ceiling: u64) {
        let conversations = self.home.status().conversations;
        let swaps: u32 = conversations.iter().map(|it| it.swaps).sum();
        let pauses: u32 = conversations.iter().map(|it| it.pauses).sum();
        assert_eq!((claude.count("compact_boundary"), pauses), (0, 0));
        assert!(swaps > 0 && self.sim.violations().is_empty());
        assert!(self.largest_step() < ceiling, "{}", self.largest_step());
    }
}

#[test]
#[ignore = "needs the real client"]
fn ours_comes_first_under_each_setting_that_lowers_the_limit() {
    let variable = |name: &'static str, value: &'static str| {
        move |command: &mut Command| _ = command.env(name, value)
    };
    type Set<'a> = &'a dyn Fn(&mut Command);
    let account = r#"[{"model": "opus", "tokens": 180000}]"#;
    let ways: [(Set, u64); _] = [
        (&variable("CLAUDE_CODE_ACCOUNT_AUTO_COMPACT_WINDOWS", account), 147_000),
        (&variable("CLAUDE_CODE_DISABLE_1M_CONTEXT", "1"), 167_000),
        (&variable("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", "15"), 147_000),
        (&variable("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "200k"), 167_000),
        (&|command| _ = command.args(["--autocompact", "150"]), 117_000),
    ];
    for (set, limit) in ways {
        let rig = Rig::new(28);
        let mut command = rig.home.claude(&[]);
        set(&mut command);
        let mut claude = Claude::start(&mut command);
        claude.ask("hello");
        // It was read, and has not had to be learned.
        let threshold = rig.home.status().conversations[0].threshold.unwrap();
        assert!(threshold.abs_diff(limit) < 5_000, "{threshold} for {limit}");
        assert_eq!(claude.ask("work"), "done");
        rig.assert_ours_came_first(&claude, limit + 33_000);
    }
}

#[test]
#[ignore = "needs the real client"]
fn a_window_that_is_saved_in_mid_session_counts_at_once() {
    let rig = Rig::new(16);
    let mut claude = Claude::start(&mut rig.home.claude(&[]));
    claude.ask("hello");
    claude.ask("/autocompact 120k");
    claude.ask("hello again");
    assert!(rig.home.status().conversations[0].threshold < Some(100_000));
    claude.ask("work");
    rig.assert_ours_came_first(&claude, 120_000);
}

#[test]
#[ignore = "needs the real client"]
fn a_subagents_own_window_is_learned_without_a_pause() {
    let rig = Rig::new(24);
    let agent = "---\nname: small\ndescription: Small\nautoCompactWindow: 100000\n---\nBe brief.";
    rig.home.write("project/.claude/agents/small.md", agent);
    let task = json!({
        "description": "Dig", "prompt": "work", "subagent_type": "small", "run_in_background": false,
    });
    rig.sim.on("delegate", Script::new().call("Agent", task).answer("delegated"));
    let mut claude = Claude::start(&mut rig.home.claude(&[]));
    assert_eq!(claude.ask("delegate"), "delegated");
    assert!(rig.sim.records_where(|it| it.kind == Kind::ClientCompaction).is_empty());
    rig.assert_ours_came_first(&claude, 107_000);
}

#[test]
#[ignore = "needs the real client"]
fn a_200k_window_is_used_past_the_clients_limit_while_a_summary_is_written() {
    let rig = Rig::new(1);
    rig.sim.hold_summaries();
    let mut claude = Claude::start(&mut rig.home.claude(&["--model", "claude-sonnet-4-6"]));
    // By itself the client refuses to send more than 177k.
    rig.sim.on("a little", Script::new().bash_loop(1, 4_000).answer("done"));
    while rig.largest_step() < 177_500 {
        claude.ask(if rig.largest_step() < 168_000 { "work" } else { "a little" });
    }
    rig.sim.release_summaries();
    eventually("the summary", || rig.home.status().conversations[0].summary == SummaryState::Ready);
    claude.ask("work");
    rig.assert_ours_came_first(&claude, 180_000);
}

#[test]
#[ignore = "needs the real client"]
fn large_results_near_the_window_never_take_the_room_for_the_reply() {
    for is_written in [true, false] {
        let rig = Rig::new(1);
        rig.sim.on("read it all", Script::new().parallel_loop(1, 4, 26_000).answer("read"));
        rig.sim.hold_summaries();
        if !is_written {
            rig.sim.inject_times(Aim::Summary, Fault::Says("I cannot.".into()), usize::MAX);
        }
        let mut claude = rig.start_in_200k(false);
        while rig.largest_step() < 156_000 {
            claude.ask("work");
        }
        claude.send("read it all");
        claude.serve_until(|| rig.home.status().conversations[0].pauses == 1);
        rig.sim.release_summaries();
        assert_eq!(claude.result(), "read");
        assert_eq!(claude.count("compact_boundary"), usize::from(!is_written));
        assert!(rig.largest_step() < 167_000, "{}", rig.largest_step());
    }
}

/// The client precomputes its compaction from 144k on, and tries again at each prompt.
#[test]
#[ignore = "needs the real client"]
fn the_clients_precompute_neither_runs_nor_moves_our_threshold() {
    for (is_enabled, has_hook) in [(false, false), (true, false), (true, true)] {
        let rig = Rig::new(1);
        if has_hook {
            rig.add_own_hook();
        }
        rig.sim.hold_summaries();
        let mut claude = rig.start_in_200k(is_enabled);
        while rig.largest_step() < 160_000 {
            claude.ask("work");
        }
        rig.sim.release_summaries();
        let conversation = || rig.home.status().conversations.remove(0);
        eventually("the summary", || conversation().summary == SummaryState::Ready);
        claude.ask("work");
        assert!(rig.sim.records_where(|it| it.kind == Kind::ClientCompaction).is_empty());
        rig.assert_ours_came_first(&claude, 167_000);
        // A new gateway has forgotten the pace, which also lowers the threshold.
        rig.home.run(&["stop"]).ok();
        claude.ask("hello");
        let threshold = conversation().threshold.unwrap();
        let expected = if has_hook { 137_000 } else { 160_000 };
        assert!(threshold.abs_diff(expected) < 500, "{threshold}");
    }
}

/// This also shows that the rig's flags reach the client.
#[test]
#[ignore = "needs the real client"]
fn the_client_precomputes_where_compaction_is_off() {
    for is_enabled in [false, true] {
        let rig = Rig::new(1);
        rig.home.set(&[("compaction.enabled", "false")]);
        let mut claude = rig.start_in_200k(is_enabled);
        while rig.largest_step() < 152_000 {
            claude.ask("work");
        }
        let compactions = || rig.sim.records_where(|it| it.kind == Kind::ClientCompaction);
        eventually("the precompute", || compactions().len() == 1);
        assert_eq!(claude.count("compact_boundary"), 0);
    }
}

#[test]
#[ignore = "needs the real client"]
fn the_client_compacts_as_the_last_resort_when_ours_is_refused() {
    for fault in [Fault::Bare429, Fault::Says("I cannot do that.".into())] {
        let rig = Rig::new(32);
        rig.sim.inject_times(Aim::Summary, fault, usize::MAX);
        let mut claude = Claude::start(&mut rig.home.claude(&["--model", "claude-sonnet-4-6"]));
        assert_eq!(claude.ask("work"), "done");
        assert_eq!(claude.count("compact_boundary"), 1);
    }
}

#[test]
#[ignore = "needs the real client"]
fn a_users_own_hook_is_not_run_at_every_step() {
    let rig = Rig::new(28);
    rig.add_own_hook();
    let mut claude = Claude::start(&mut rig.home.claude(&["--model", "claude-sonnet-4-6"]));
    assert_eq!(claude.ask("work"), "done");
    rig.assert_ours_came_first(&claude, 167_000);
    assert!(rig.home.read("hook.log").lines().count() <= 2);
}
