//! The real Claude Code, with an empty environment and a made-up key.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Map, Value, json};

use crate::{Home, PATIENCE, eventually};

const KEY: &str = "made-up-key";
/// The feature flags that bear on requests, and that published caches of real accounts have on.
/// The client gets them from its server, and reads its cache where it has none.
const FLAGS: [&str; 4] = [
    // It precomputes its compaction.
    "tengu_sepia_moth",
    // Its compaction request shares the conversation's cache.
    "tengu_compact_cache_prefix",
    // It streams a tool call's input.
    "tengu_fgts",
    // It asks the model to suggest the next prompt.
    "tengu_chomp_inflection",
];

impl Home {
    /// Puts the real client on this home's PATH, past its first-run questions.
    pub fn install_claude(&self) {
        let program =
            std::env::var_os("PAUSELESS_TEST_CLAUDE").expect("run this through scripts/e2e");
        std::fs::create_dir_all(self.root.join("bin")).unwrap();
        std::os::unix::fs::symlink(program, self.root.join("bin/claude")).unwrap();
        let state = json!({
            "hasCompletedOnboarding": true,
            "theme": "dark",
            "customApiKeyResponses": { "approved": [KEY], "rejected": [] },
            "projects": { self.project.to_str().unwrap(): { "hasTrustDialogAccepted": true } },
            "cachedGrowthBookFeatures": Map::from_iter(FLAGS.map(|flag| (flag.into(), true.into()))),
        });
        self.write(".claude.json", state.to_string());
    }

    /// `pauseless run` with an API key, and with the tools that scripts use allowed.
    pub fn claude(&self, args: &[&str]) -> Command {
        self.as_client(self.command(&["run"]), args)
    }

    /// The same without pauseless.
    pub fn plain_claude(&self, args: &[&str]) -> Command {
        self.as_client(self.program(self.root.join("bin/claude")), args)
    }

    fn as_client(&self, mut command: Command, args: &[&str]) -> Command {
        command
            .args(["--permission-mode=default", "--allowedTools=Bash,Read,Write,Edit,Skill,Agent"])
            .args(args);
        command.env("ANTHROPIC_API_KEY", KEY).env("TMPDIR", &self.root);
        command
    }
}

/// A headless session.
pub struct Claude {
    child: Child,
    lines: Receiver<Value>,
    /// All that it has printed.
    pub seen: Vec<Value>,
}

impl Claude {
    /// Logs in as a subscriber, in place of the API key.
    pub fn subscriber(command: &mut Command) -> &mut Command {
        command.env_remove("ANTHROPIC_API_KEY").env("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token");
        command.env("CLAUDE_CODE_SUBSCRIPTION_TYPE", "max")
    }

    pub fn start(command: &mut Command) -> Self {
        command.args([
            "-p",
            "--verbose",
            "--input-format=stream-json",
            "--output-format=stream-json",
        ]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            let mut values =
                stdout.lines().map_while(Result::ok).flat_map(|it| serde_json::from_str(&it));
            values.try_for_each(|value| sender.send(value))
        });
        Self { child, lines, seen: Vec::new() }
    }

    pub fn send(&mut self, prompt: &str) {
        let message = json!({ "type": "user", "message": { "role": "user", "content": prompt } });
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    /// Waits for the end of the turn, which must not be an error, and returns its text.
    #[track_caller]
    pub fn result(&mut self) -> String {
        loop {
            let line = self.lines.recv_timeout(PATIENCE).expect("the client went quiet");
            self.take(&line);
            if line["type"] == "result" {
                assert_eq!(line["is_error"], false, "{line}");
                return line["result"].as_str().unwrap_or_default().to_owned();
            }
        }
    }

    /// Grants what the client asks for, in the middle of a turn, until `is_done`.
    pub fn serve_until(&mut self, is_done: impl Fn() -> bool) {
        eventually("the client", || {
            while let Ok(line) = self.lines.try_recv() {
                self.take(&line);
            }
            is_done()
        });
    }

    /// With `--permission-prompt-tool=stdio`, it asks us in place of a person.
    fn take(&mut self, line: &Value) {
        self.seen.push(line.clone());
        if line["type"] == "control_request" {
            let allow = json!({ "behavior": "allow", "updatedInput": line["request"]["input"] });
            let response = json!({ "subtype": "success", "request_id": line["request_id"], "response": allow });
            let message = json!({ "type": "control_response", "response": response });
            writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
        }
    }

    #[track_caller]
    pub fn ask(&mut self, prompt: &str) -> String {
        self.send(prompt);
        self.result()
    }

    pub fn session(&self) -> String {
        self.seen.iter().rev().find_map(|line| line["session_id"].as_str()).unwrap().to_owned()
    }

    /// How many system lines of this subtype it has printed: `compact_boundary`, `api_retry`.
    pub fn count(&self, subtype: &str) -> usize {
        self.seen.iter().filter(|line| line["subtype"] == subtype).count()
    }

    /// The process that was started: `pauseless run`, or the client itself.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Claude {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        if std::thread::panicking() {
            _ = Command::new("kill").arg(self.child.id().to_string()).status();
        }
        _ = self.child.wait();
    }
}
