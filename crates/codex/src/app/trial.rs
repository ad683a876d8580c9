//! Codex's part in `doctor --live`. It runs as a server, since `codex exec` would end the session
//! before its cache is kept warm.

use std::process::Command;

use anyhow::{Context, bail, ensure};
use client::trial::{PATIENCE, Task, Trial};
use serde_json::json;

use super::server::Server;
use crate::api::TRANSFORMATIONS;

pub struct Served;

impl Trial for Served {
    fn cost(&self) -> &'static str {
        "about 15 cents at the API prices of gpt-6.2-sol"
    }

    fn start(&self, mut launcher: Command, model: Option<&str>) -> anyhow::Result<Box<dyn Task>> {
        let folder = launcher.get_current_dir().map(ToOwned::to_owned);
        let mut server = Server::start(launcher.arg("app-server"), PATIENCE)?;
        let options = json!({
            "model": model.unwrap_or(MODEL),
            "cwd": folder,
            "ephemeral": true,
            "approvalPolicy": "never",
            "sandbox": "workspace-write",
        });
        let started = server.call("thread/start", options)?;
        let id = started["thread"]["id"].as_str().context("Codex named no thread")?.to_owned();
        let input = json!([{ "type": "text", "text": TASK }]);
        server.call("turn/start", json!({ "threadId": id, "input": input }))?;
        Ok(Box::new(Thread { server, id, is_done: false, has_run_command: false }))
    }

    /// Reports which items the API says it has dropped from the history.
    fn read_log(&self, log: &str) -> Option<String> {
        let reports =
            log.lines().filter_map(|line| Some(line.split_once(TRANSFORMATIONS)?.1.trim()));
        let mut reports: Vec<_> = reports.collect();
        let count = reports.len();
        reports.retain(|reasons| !reasons.is_empty());
        let mut reasons: Vec<_> = reports.iter().flat_map(|it| it.split(' ')).collect();
        reasons.sort_unstable();
        reasons.dedup();
        (count > 0).then(|| match reports.len() {
            0 => format!(
                "input_transformations: none in {count} replies, so the API dropped no reasoning"
            ),
            some => format!(
                "input_transformations: {} in {some} of {count} replies",
                reasons.join(", ")
            ),
        })
    }
}

struct Thread {
    server: Server,
    id: String,
    is_done: bool,
    /// The script has said that its last step is done.
    has_run_command: bool,
}

impl Task for Thread {
    fn poll(&mut self) -> anyhow::Result<bool> {
        while let Some(message) = self.server.poll()? {
            let (turn, item) = (&message["params"]["turn"], &message["params"]["item"]);
            match message["method"].as_str().filter(|_| message["params"]["threadId"] == *self.id) {
                Some("turn/completed") if turn["status"] == "completed" => self.is_done = true,
                Some("turn/completed") => {
                    bail!("{}", turn["error"]["message"].as_str().unwrap_or("it was interrupted"))
                }
                Some("item/completed") => {
                    let output = item["aggregatedOutput"].as_str().unwrap_or_default();
                    self.has_run_command |= output.contains("last step");
                }
                _ => {}
            }
        }
        Ok(self.is_done)
    }

    fn session(&self) -> Option<&str> {
        Some(&self.id)
    }

    fn findings(&self) -> Vec<anyhow::Result<String>> {
        let went_on = || {
            ensure!(self.has_run_command, "tool loop: the model did not finish it after the swap");
            Ok("tool loop: it went on to its last step after the swap".into())
        };
        vec![went_on()]
    }
}

const MODEL: &str = "gpt-6.2-sol";
const TASK: &str = "This is a test of a local gateway. Make one tool call at a time, with one command in \
    each, and print that command's whole output. Run exactly `sh step.sh` again and again until it says \
    that the last step is done. One run takes minutes: wait for it to end before you start the next. Then \
    answer: done";
