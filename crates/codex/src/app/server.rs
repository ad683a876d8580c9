//! Talking to `codex app-server`, in JSON-RPC on its standard input and output.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

pub struct Server {
    child: Child,
    messages: Receiver<Value>,
    deadline: Instant,
    calls: u64,
}

impl Server {
    /// `command` starts the server. Every wait fails once `limit` has passed.
    pub fn start(command: &mut Command, limit: Duration) -> anyhow::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().context("cannot start `codex`")?;
        let (sender, messages) = channel();
        let lines = child.stdout.take().into_iter().flat_map(|out| BufReader::new(out).lines());
        std::thread::spawn(move || {
            let parsed = lines.map_while(Result::ok).flat_map(|line| serde_json::from_str(&line));
            parsed.for_each(|message| _ = sender.send(message));
        });
        let mut server = Self { child, messages, deadline: Instant::now() + limit, calls: 0 };
        let client = json!({ "name": "pauseless", "version": control::VERSION });
        let capabilities = json!({ "experimentalApi": true });
        server.call("initialize", json!({ "clientInfo": client, "capabilities": capabilities }))?;
        server.send(&json!({ "method": "initialized" }))?;
        Ok(server)
    }

    /// The call's result. The error has the server's words.
    pub fn call(&mut self, method: &str, params: Value) -> anyhow::Result<Value> {
        self.calls += 1;
        let id = self.calls;
        self.send(&json!({ "id": id, "method": method, "params": params }))?;
        let mut answer = self.wait_for(|it| it["id"] == id && it["method"].is_null())?;
        if let Some(message) = answer["error"]["message"].as_str() {
            bail!("{message}");
        }
        Ok(answer["result"].take())
    }

    /// The next message that is `wanted`.
    pub fn wait_for(&mut self, wanted: impl Fn(&Value) -> bool) -> anyhow::Result<Value> {
        loop {
            match self.next_message(self.deadline) {
                Ok(message) if wanted(&message) => return Ok(message),
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) => bail!("Codex did not answer in time"),
                Err(RecvTimeoutError::Disconnected) => bail!(ENDED),
            }
        }
    }

    /// The next message, if one has come.
    pub fn poll(&mut self) -> anyhow::Result<Option<Value>> {
        match self.next_message(Instant::now()) {
            Err(RecvTimeoutError::Disconnected) => bail!(ENDED),
            message => Ok(message.ok()),
        }
    }

    /// Ends the server, after giving it time to write its files.
    pub fn finish(mut self) {
        drop(self.child.stdin.take());
        let deadline = Instant::now() + MAX_EXIT_TIME;
        while self.next_message(deadline).is_ok() {}
    }

    fn next_message(&self, deadline: Instant) -> Result<Value, RecvTimeoutError> {
        self.messages.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    }

    pub fn send(&mut self, message: &Value) -> anyhow::Result<()> {
        let input = self.child.stdin.as_mut().context(ENDED)?;
        // The failure is not returned as an I/O error, which would be taken for our own output
        // being closed.
        input.write_all(format!("{message}\n").as_bytes()).ok().context(ENDED)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        // npm's wrapper can pass this signal on, unlike SIGKILL.
        _ = kill(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGTERM);
        let deadline = Instant::now() + MAX_TERM_TIME;
        while self.next_message(deadline).is_ok() {}
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

const ENDED: &str = "`codex app-server` ended early";
const MAX_EXIT_TIME: Duration = Duration::from_secs(10);
const MAX_TERM_TIME: Duration = Duration::from_millis(300);
