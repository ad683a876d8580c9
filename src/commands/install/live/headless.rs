//! The client, at work on one task without a terminal.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::Context;
use control::daemon;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

pub struct Session {
    child: Child,
    lines: Receiver<Value>,
    pub id: Option<String>,
    pub result: Option<Value>,
    /// The permission mode that the client says it is in.
    pub mode: Option<String>,
    /// The model's tool calls, oldest first.
    pub calls: Vec<ToolCall>,
}

pub struct ToolCall {
    id: Value,
    pub tool: String,
    /// It has run, and gave no error.
    pub succeeded: bool,
}

impl Session {
    pub fn start(command: &mut Command, task: &str) -> anyhow::Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let stdout = BufReader::new(child.stdout.take().context("no output")?);
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            let mut values =
                stdout.lines().map_while(Result::ok).flat_map(|it| serde_json::from_str(&it));
            values.try_for_each(|value| sender.send(value))
        });
        let message = json!({ "type": "user", "message": { "role": "user", "content": task } });
        writeln!(child.stdin.as_ref().context("no input")?, "{message}")?;
        Ok(Self { child, lines, id: None, result: None, mode: None, calls: Vec::new() })
    }

    /// Or until the task is over.
    pub fn wait_until(
        &mut self,
        what: &str,
        mut has_come: impl FnMut() -> bool,
    ) -> anyhow::Result<()> {
        daemon::wait_for(PATIENCE, || {
            std::thread::sleep(LOOK_AGAIN);
            let has_exited = !matches!(self.child.try_wait(), Ok(None));
            while let Ok(line) = self.lines.try_recv() {
                self.read(line);
            }
            match &self.result {
                Some(result) if result["is_error"] == true => {
                    let text = result["result"].as_str().or(result["subtype"].as_str());
                    Some(Err(anyhow::Error::msg(without_identifiers(text.unwrap_or_default()))))
                }
                None if has_exited => {
                    Some(Err(anyhow::anyhow!("`pauseless run` exited: try it by hand")))
                }
                result => (result.is_some() || has_come()).then_some(Ok(())),
            }
        })
        .with_context(|| format!("gave up waiting for {what}"))?
    }

    fn read(&mut self, line: Value) {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        self.id = text(&line["session_id"]).or(self.id.take());
        self.mode = text(&line["permissionMode"]).or(self.mode.take());
        for block in line["message"]["content"].as_array().into_iter().flatten() {
            if block["type"] == "tool_use" {
                let tool = text(&block["name"]).unwrap_or_default();
                self.calls.push(ToolCall { id: block["id"].clone(), tool, succeeded: false });
            } else if let Some(call) =
                self.calls.iter_mut().find(|call| call.id == block["tool_use_id"])
            {
                call.succeeded = block["is_error"] != true;
            }
        }
        if line["type"] == "result" {
            self.result = Some(line);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let pid = Pid::from_raw(self.child.id().cast_signed());
            _ = kill(pid, Signal::SIGTERM);
        }
        _ = self.child.wait();
    }
}

/// The client's words, without those that could be an address, an id or a key.
pub fn without_identifiers(text: &str) -> String {
    let is_safe = |word: &&str| {
        let is_coded = word.len() > 15 && word.contains(|it: char| it.is_ascii_digit());
        !word.contains('@') && !word.contains("://") && !is_coded
    };
    let words: Vec<_> =
        text.split(' ').map(|word| Some(word).filter(is_safe).unwrap_or("…")).collect();
    words.join(" ")
}

pub const PATIENCE: Duration = Duration::from_secs(300);
pub const LOOK_AGAIN: Duration = Duration::from_millis(200);
