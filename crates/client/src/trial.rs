//! The client's part in `doctor --live`, which runs a small tool loop with no terminal.
//!
//! The task is to run `sh step.sh` in the working folder until the script says that the last step
//! is done. One of the steps lasts until a summary is ready.

use std::process::Command;
use std::time::Duration;

pub trait Trial: Sync {
    /// Tells the user roughly what the trial costs with the default model.
    fn cost(&self) -> &'static str;

    /// Starts the task. `launcher` is the command `pauseless run` for this client, to which the
    /// client's arguments are still to be added.
    fn start(&self, launcher: Command, model: Option<&str>) -> anyhow::Result<Box<dyn Task>>;

    /// Returns a finding from the trial gateway's debug log, for an API that reports details there.
    fn read_log(&self, _log: &str) -> Option<String> {
        None
    }

    /// Asks the client whether its features work in the mode `proxy`, in which `launcher` starts
    /// it. Returns a text for the user.
    fn verdict_on_proxy(&self, _launcher: Command) -> anyhow::Result<Option<String>> {
        Ok(None)
    }
}

/// A running task. The client's session stays open until this value is dropped.
pub trait Task {
    /// Reads the client's output since the last call, without waiting. Returns true once the task
    /// is done. An error may quote a credential.
    fn poll(&mut self) -> anyhow::Result<bool>;

    fn session(&self) -> Option<&str>;

    /// Tells the task that the summary is ready, so that its next request will be the swap.
    fn expect_swap(&mut self) {}

    /// The results of the checks that were made on the client's side of the swap.
    fn findings(&self) -> Vec<anyhow::Result<String>>;
}

/// Replaces the words of a client's message that could be an address, an id or a key, so that the
/// report can be shared.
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
