//! The demo's repositories, in which the real gateway writes and commits scripted handoffs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::ensure;
use control::handoff::{Environment, HandoffContext, Variables};
use control::hook::ClientFacts;
use serde_json::json;
use tempfile::TempDir;

use super::model;
use super::scenes::Scene;

pub struct Workspace {
    root: PathBuf,
    /// All that git and the handoff's writer run with, so none of the user's own settings apply.
    variables: Variables,
    /// Without it there are no branches and no handoffs.
    has_git: bool,
    _folder: TempDir,
}

impl Workspace {
    pub fn new() -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("pauseless-demo-").tempdir()?;
        let root = folder.path().canonicalize()?;
        // The PATH is this folder alone, so the user's real agent can never be started.
        let programs = root.join("bin");
        fs_err::create_dir(&programs)?;
        let writer = programs.join(crate::CLIENTS.default.spec().program);
        fs_err::write(&writer, WRITER)?;
        fs_err::set_permissions(&writer, PermissionsExt::from_mode(0o700))?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let git = std::env::split_paths(&path).map(|it| it.join("git")).find(|it| it.is_file());
        if let Some(git) = git {
            fs_err::os::unix::fs::symlink(git, programs.join("git"))?;
        }
        fs_err::write(root.join(".gitconfig"), "[user]\nname = Demo\nemail = demo@example.com\n")?;
        fs_err::write(root.join(TRANSCRIPT), "")?;
        let variables = Variables::from([
            ("PATH".into(), programs.display().to_string()),
            ("HOME".into(), root.display().to_string()),
            ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
        ]);
        let mut workspace = Self { root, variables, has_git: false, _folder: folder };
        workspace.has_git = workspace.git(&workspace.root, &["version"]).is_ok();
        Ok(workspace)
    }

    /// Checks out the scene's branch, and lays out the reply of its handoff's writer.
    pub fn prepare(&self, scene: &Scene) -> anyhow::Result<()> {
        let folder = self.folder(scene);
        fs_err::create_dir_all(&folder)?;
        if !self.has_git {
            return Ok(());
        }
        if !folder.join(".git").exists() {
            fs_err::write(folder.join(handoff::NAME), "")?;
            self.git(&folder, &["init"])?;
            self.git(&folder, &["add", handoff::NAME])?;
            self.git(&folder, &["commit", "-m", "Start keeping handoffs"])?;
        }
        self.git(&folder, &["checkout", "-B", scene.branch])?;
        let reply = json!({ "is_error": false, "result": model::handoff(scene) });
        Ok(fs_err::write(folder.join(".git/scripted-reply"), format!("{reply}\n"))?)
    }

    /// What the scene's hooks say of its client.
    pub fn facts(&self, scene: &Scene) -> ClientFacts {
        ClientFacts {
            folder: self.folder(scene),
            name: scene.name.map(str::to_owned),
            transcript: Some(self.root.join(TRANSCRIPT)),
            attended: true,
            ..ClientFacts::default()
        }
    }

    pub fn handoff_context(&self, scene: &Scene) -> Option<HandoffContext> {
        let environment = Environment { plain: self.variables.clone(), ..Environment::default() };
        self.has_git.then(|| HandoffContext {
            repository: self.folder(scene),
            environment,
            launch: None,
        })
    }

    fn folder(&self, scene: &Scene) -> PathBuf {
        self.root.join(scene.repository.name)
    }

    fn git(&self, folder: &Path, args: &[&str]) -> anyhow::Result<()> {
        let mut git = Command::new("git");
        let output =
            git.args(args).current_dir(folder).env_clear().envs(&self.variables).output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git failed in the demo's folder: {}", complaint.trim());
        Ok(())
    }
}

const TRANSCRIPT: &str = "transcript.jsonl";
/// It stands in for the client's fork: it takes the prompt, and prints the scripted reply.
const WRITER: &str = r#"#!/bin/sh
while read -r _; do :; done
IFS= read -r reply <.git/scripted-reply
printf '%s\n' "$reply"
"#;
