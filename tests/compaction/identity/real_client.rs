//! The same under the real Claude Code. `scripts/e2e` runs these.

use std::process::Command;
use std::sync::Arc;

use serde_json::json;
use sim::{Config, Kind, Record, Script, Sim};
use testkit::{Claude, Home, eventually};

use super::{always_say, recalls};

struct Rig {
    home: Home,
    sim: Sim,
}

impl Rig {
    fn new() -> Self {
        let sim = Sim::start(Config::default()).unwrap();
        let home = Home::new(&sim.url());
        home.install_claude();
        home.set(&[("handoff.enabled", "false")]);
        Self { home, sim }
    }

    fn last(&self) -> Arc<Record> {
        let served = |record: &Record| record.kind == Kind::Ordinary && record.status == 200;
        self.sim.records_where(served).pop().unwrap()
    }

    fn summaries(&self) -> usize {
        self.sim.records_where(|record| record.kind.is_summary()).len()
    }

    /// Has the session summarised, and prompts until a request carries the summary.
    fn compact(&self, claude: &mut Claude) {
        self.home.run(&["compact", &claude.session()]).ok();
        let is_ready = || {
            let events = self.home.status().events;
            let ready =
                |event: &&control::Event| matches!(event.kind, control::EventKind::Ready { .. });
            events.iter().filter(ready).count() == self.summaries().max(1)
        };
        eventually("the summary", is_ready);
        claude.ask("next");
        assert!(self.last().holds_summary());
    }

    /// Starts a session in `folder` whose first prompt attaches a spec with this word in it.
    fn attach(&self, folder: &str, word: &str) -> Claude {
        let spec = self.home.write(&format!("{folder}/spec.md"), word);
        let mut command = self.home.claude(&[]);
        command.current_dir(spec.parent().unwrap()).env("ANTHROPIC_API_KEY", format!("key-{word}"));
        let mut claude = Claude::start(&mut command);
        claude.ask("Here is @spec.md now. Reply only with ok");
        claude.ask("Once more");
        claude
    }
}

#[test]
#[ignore = "needs the real client"]
fn the_same_words_about_another_file_get_no_summary_of_the_first() {
    let rig = Rig::new();
    // More than a swap carries of the dialogue, and so worth a summary.
    always_say(&rig.sim, "ok ".repeat(60_000));
    let mut first = rig.attach("project", "aardvark");
    rig.compact(&mut first);
    for (folder, word) in [("other", "bandicoot"), ("project", "capybara")] {
        let mut second = rig.attach(folder, word);
        second.ask("next");
        let sent = rig.last();
        assert!(!sent.holds_summary() && sent.mentions(word) && !sent.mentions("aardvark"));
        assert!(!recalls(&rig.home, &second.session(), "aardvark"));
    }
    first.ask("again");
    assert!(rig.last().holds_summary() && recalls(&rig.home, &first.session(), "aardvark"));
}

#[test]
#[ignore = "needs the real client"]
fn a_summary_survives_reminders_that_move_out_of_tool_results() {
    let rig = Rig::new();
    rig.home.write("project/spec.md", "aardvark");
    rig.home.write("project/.claude/skills/tag/SKILL.md", "---\ndescription: Tag\n---\nSign it.");
    rig.home.write(".claude/settings.json", json!({ "outputStyle": "Explanatory" }).to_string());
    let script = Script::new()
        .parallel([("Skill", json!({ "skill": "tag" })), ("Bash", json!({ "command": "echo a" }))])
        .bash("echo 'a stray <system-reminder> tag'")
        .bash_loop(3, 26_000);
    rig.sim.on("work on", script.answer("worked"));
    let mut claude = Claude::start(&mut rig.home.claude(&["--model", "claude-sonnet-4-6"]));
    claude.ask("work on @spec.md");
    assert!(rig.last().mentions("Launching skill: tag\n\n<system-reminder>"));
    rig.compact(&mut claude);
    claude.ask("/model claude-opus-5-6");
    claude.ask("hello");
    assert!(rig.last().holds_summary() && rig.summaries() == 1);
    assert!(recalls(&rig.home, &claude.session(), "aardvark"));
}

#[test]
#[ignore = "needs the real client"]
fn a_session_with_every_kind_of_attachment_keeps_its_one_summary() {
    let rig = Rig::new();
    let home = &rig.home;
    home.write("project/CLAUDE.md", "Tabs are forbidden.\n\nSo are spaces.");
    home.write("project/sub/CLAUDE.md", "Nothing is forbidden here.");
    home.write("project/spec.md", "aardvark <system-reminder>in a file</system-reminder>\n\nend");
    let notes = home.write("project/sub/notes.txt", "a <system-reminder>b</system-reminder> c");
    let hooks = ["SessionStart", "UserPromptSubmit", "PostToolUse"].map(|event| {
        let context = "from a hook\n\n\n  <system-reminder>tagged</system-reminder>\n\nend\n";
        let output =
            json!({ "hookSpecificOutput": { "hookEventName": event, "additionalContext": context } });
        let path = home.write(&format!("{event}.json"), output.to_string());
        let hook = json!({ "type": "command", "command": format!("cat {}", path.display()) });
        (event.to_owned(), json!([{ "hooks": [hook] }]))
    });
    let hooks = serde_json::Map::from_iter(hooks);
    home.write(".claude/settings.json", json!({ "hooks": hooks }).to_string());
    let script = Script::new()
        .tool_search("WebFetch")
        .call("Read", json!({ "file_path": notes }))
        .call("Bash", json!({ "command": "echo behind", "run_in_background": true }))
        .bash("touch started; until [ -e typed ]; do sleep 0.1; done; sleep 1")
        .bash_loop(3, 26_000);
    rig.sim.on("work on", script.answer("worked"));

    let mut claude = Claude::start(&mut home.claude(&[]));
    claude.send("work on @spec.md");
    eventually("the tool", || home.project.join("started").exists());
    claude.send("typed in mid-turn");
    home.write("project/typed", "");
    claude.result();
    for attached in ["aardvark", "from a hook", "forbidden here", "task-notification", "mid-turn"] {
        assert!(rig.last().mentions(attached), "the client did not attach {attached}");
    }
    rig.compact(&mut claude);

    let session = claude.session();
    let assert_found = |claude: &mut Claude, after: &str| {
        claude.ask("hello");
        assert!(rig.last().holds_summary() && rig.summaries() == 1, "no summary after {after}");
        assert!(recalls(home, &claude.session(), "aardvark"), "no archive after {after}");
    };
    for model in ["claude-sonnet-4-6", "claude-fable-5-2", "claude-haiku-4-5", "claude-opus-5-6"] {
        claude.ask(&format!("/model {model}"));
        assert_found(&mut claude, model);
        assert_eq!(rig.last().model, model);
    }
    drop(claude);

    home.write("project/CLAUDE.md", "Tabs are welcome.");
    home.write("project/spec.md", "Another text.");
    let resume =
        |args: &[&str]| -> Command { home.claude(&[&["--resume", &session], args].concat()) };
    assert_found(&mut Claude::start(&mut resume(&[])), "an edit of CLAUDE.md");
    assert_found(&mut Claude::start(Claude::subscriber(&mut resume(&[]))), "a change of login");
    let fork = ["--fork-session", "--model", "claude-sonnet-4-6"];
    assert_found(&mut Claude::start(&mut resume(&fork)), "a fork");
}
