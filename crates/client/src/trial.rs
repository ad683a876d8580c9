//! The client's part in `doctor --live`: a small tool loop, with no terminal.
//!
//! The task is to run `sh step.sh` in the working folder until that says that the last step is done.
//! One of those steps lasts until a summary is ready.

use std::process::Command;
use std::time::Duration;

pub trait Trial: Sync {
    /// With the default model.
    fn cost(&self) -> &'static str;

    /// `launcher` is `pauseless run` for this client, with no arguments of the client's yet.
    fn start(&self, launcher: Command, model: Option<&str>) -> anyhow::Result<Box<dyn Task>>;

    /// Returns a finding from the trial gateway's debug log, for an API that reports details there.
    fn read_log(&self, _log: &str) -> Option<String> {
        None
    }

    /// What the client itself says of the mode `proxy`, in which `launcher` starts it.
    fn verdict_on_proxy(&self, _launcher: Command) -> anyhow::Result<Option<String>> {
        Ok(None)
    }
}

/// The client at work. Its session stays open until this is dropped.
pub trait Task {
    /// Reads what the client has said since the last call, without waiting. `true` once the task is
    /// done. An error may quote a credential.
    fn poll(&mut self) -> anyhow::Result<bool>;

    fn session(&self) -> Option<&str>;

    /// The summary is ready, and the next request will have it.
    fn expect_swap(&mut self) {}

    /// What has shown on the client's side of the swap, good or bad.
    fn findings(&self) -> Vec<anyhow::Result<String>>;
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

/// How long any one part of the task may take.
pub const PATIENCE: Duration = Duration::from_secs(300);
