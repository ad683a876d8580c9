//! Claude Code's part in `doctor --live`: a headless session, and what its output shows.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, TryRecvError, channel};

use anyhow::{Context, bail, ensure};
use client::trial::{PATIENCE, Task, Trial, without_identifiers};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

pub struct Headless;

impl Trial for Headless {
    fn cost(&self) -> &'static str {
        "about 10 cents at Sonnet's API prices"
    }

    fn start(&self, mut command: Command, model: Option<&str>) -> anyhow::Result<Box<dyn Task>> {
        command.args([
            "-p",
            "--verbose",
            "--input-format=stream-json",
            "--output-format=stream-json",
        ]);
        command.args(["--no-session-persistence", "--strict-mcp-config", "--permission-mode=auto"]);
        command.arg(format!("--tools=Bash,{SEARCH_TOOL},{DEFERRED_TOOL}"));
        // The script is allowed by name, so that the task also runs where auto mode is not offered.
        command.args(["--allowedTools=Bash(sh step.sh)", "--max-turns=12"]);
        // The fifth step lasts as long as the summary takes.
        command.env("BASH_DEFAULT_TIMEOUT_MS", PATIENCE.as_millis().to_string());
        command.arg(format!("--model={}", model.unwrap_or("sonnet")));
        Ok(Box::new(Session::start(&mut command)?))
    }

    /// Asks the client whether Remote Control is available, which starts no remote session.
    fn verdict_on_proxy(&self, mut launcher: Command) -> anyhow::Result<Option<String>> {
        let output = launcher.arg("doctor").stdin(Stdio::null()).output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let part = text.lines().skip_while(|line| line.trim() != "Remote Control").skip(1);
        let part: Vec<_> =
            part.take_while(|line| !line.trim().is_empty()).map(without_identifiers).collect();
        let verdict = match part.is_empty() {
            true => "It says nothing of it. Try /remote-control in a session.".into(),
            false => part.join("\n  "),
        };
        Ok(Some(format!("Remote Control, as `claude doctor` sees it in proxy mode:\n  {verdict}")))
    }
}

struct Session {
    child: Child,
    lines: Receiver<Value>,
    id: Option<String>,
    result: Option<Value>,
    /// The permission mode that the client says it is in.
    mode: Option<String>,
    /// The model's tool calls, oldest first.
    calls: Vec<ToolCall>,
    calls_before_swap: usize,
}

struct ToolCall {
    id: Value,
    tool: String,
    /// The call has run, and gave no error.
    succeeded: bool,
}

impl Task for Session {
    fn poll(&mut self) -> anyhow::Result<bool> {
        while self.result.is_none() {
            match self.lines.try_recv() {
                Ok(line) => self.read(line),
                Err(TryRecvError::Empty) => return Ok(false),
                Err(TryRecvError::Disconnected) => bail!("`pauseless run` exited: try it by hand"),
            }
        }
        match self.result.as_ref().filter(|result| result["is_error"] == true) {
            Some(result) => {
                bail!(
                    "{}",
                    result["result"].as_str().or(result["subtype"].as_str()).unwrap_or_default()
                )
            }
            None => Ok(true),
        }
    }

    fn session(&self) -> Option<&str> {
        self.id.as_deref()
    }

    fn expect_swap(&mut self) {
        self.calls_before_swap = self.calls.len();
    }

    fn findings(&self) -> Vec<anyhow::Result<String>> {
        vec![self.auto_mode(), self.deferred_tool()]
    }
}

impl Session {
    fn start(command: &mut Command) -> anyhow::Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let stdout = BufReader::new(child.stdout.take().context("no output")?);
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            let mut values =
                stdout.lines().map_while(Result::ok).flat_map(|it| serde_json::from_str(&it));
            values.try_for_each(|value| sender.send(value))
        });
        let message = json!({ "type": "user", "message": { "role": "user", "content": TASK } });
        writeln!(child.stdin.as_ref().context("no input")?, "{message}")?;
        Ok(Self {
            child,
            lines,
            id: None,
            result: None,
            mode: None,
            calls: Vec::new(),
            calls_before_swap: 0,
        })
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

    fn auto_mode(&self) -> anyhow::Result<String> {
        if self.mode.as_deref() != Some("auto") {
            return Ok("auto mode: not offered for this account or model, so not tried".into());
        }
        let ran = self.calls[self.calls_before_swap..]
            .iter()
            .any(|call| call.tool == "Bash" && call.succeeded);
        ensure!(ran, "auto mode: no command ran after the swap");
        Ok("auto mode: on throughout, and a command ran after the swap".into())
    }

    fn deferred_tool(&self) -> anyhow::Result<String> {
        let mut before = self.calls[..self.calls_before_swap].iter();
        let was_loaded = before.any(|call| call.tool == SEARCH_TOOL && call.succeeded);
        ensure!(was_loaded, "deferred tool: the model never loaded it: try another with --model");
        let mut calls = self.calls[self.calls_before_swap..].iter();
        match calls.find(|call| [SEARCH_TOOL, DEFERRED_TOOL].contains(&call.tool.as_str())) {
            Some(call) if call.tool == SEARCH_TOOL => {
                bail!("deferred tool: the model had to load it again after the swap")
            }
            Some(call) if call.succeeded => {
                Ok("deferred tool: still loaded after the swap, and called".into())
            }
            Some(_) => bail!("deferred tool: its call after the swap failed"),
            None => bail!("deferred tool: the model did not call it after the swap"),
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

const SEARCH_TOOL: &str = "ToolSearch";
/// A tool that the client defers, and that takes no input and changes nothing.
const DEFERRED_TOOL: &str = "CronList";
const TASK: &str = "This is a test of a local gateway. Make one tool call at a time. First load CronList \
    with ToolSearch, and do not call it yet. Then run exactly `sh step.sh` with the Bash tool, in the \
    foreground, again and again until it says that the last step is done. Then call CronList once, and \
    answer: done";
