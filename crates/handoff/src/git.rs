//! Calling git as the user's session would have.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use control::handoff::Variables;
use tokio::process::Command;

use crate::secrets::failure_line;

#[derive(Clone)]
pub struct Git {
    pub(crate) root: PathBuf,
    variables: Variables,
    limit: Duration,
}

impl Git {
    /// It runs with `variables` and no others, so a stray `GIT_DIR` cannot lead it elsewhere.
    pub fn new(root: &Path, variables: &Variables) -> Self {
        let git = Self { root: root.to_owned(), variables: variables.clone(), limit: TIMEOUT };
        // `git status` must not take the index's lock from under the user.
        git.with("GIT_OPTIONAL_LOCKS", "0").with("GIT_TERMINAL_PROMPT", "0")
    }

    /// `None` on a detached HEAD.
    pub async fn branch(&self) -> Option<String> {
        let name = self.text(&["symbolic-ref", "--quiet", "HEAD"]).await.ok()?;
        Some(name.strip_prefix("refs/heads/")?.to_owned())
    }

    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        let mut git = self.clone();
        git.variables.insert(name.into(), value.into());
        git
    }

    pub(crate) fn within(&self, limit: Duration) -> Self {
        Self { limit, ..self.clone() }
    }

    /// Where git keeps one of its own files for this work tree.
    pub(crate) async fn path(&self, name: &str) -> anyhow::Result<PathBuf> {
        let path = self.bytes(&["rev-parse", "--git-path", name], b"").await?;
        Ok(self.root.join(OsStr::from_bytes(path.trim_ascii_end())))
    }

    pub(crate) async fn text(&self, args: &[&str]) -> anyhow::Result<String> {
        self.text_for(args, b"").await
    }

    pub(crate) async fn text_for(&self, args: &[&str], input: &[u8]) -> anyhow::Result<String> {
        Ok(String::from_utf8_lossy(self.bytes(args, input).await?.trim_ascii_end()).into_owned())
    }

    pub(crate) async fn bytes(&self, args: &[&str], input: &[u8]) -> anyhow::Result<Vec<u8>> {
        self.run(Command::new("git").args(["-c", "core.quotePath=false"]).args(args), input).await
    }

    /// Runs any program where git would, and returns what it printed.
    pub(crate) async fn run(&self, command: &mut Command, input: &[u8]) -> anyhow::Result<Vec<u8>> {
        command.current_dir(&self.root).env_clear().envs(&self.variables);
        let output = host::program::output(command, input, self.limit)
            .await
            .with_context(|| format!("cannot run {}", command.as_std().get_program().display()))?;
        ensure!(output.status.success(), "{}", failure_line(&output, &[]));
        Ok(output.stdout)
    }
}

const TIMEOUT: Duration = Duration::from_secs(30);
