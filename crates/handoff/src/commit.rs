//! Committing one section, and nothing else.
//!
//! The section is added to each of the file's three versions by itself: HEAD's, the index's and the
//! work tree's. So what the user had staged stays staged, and what they had not stays unstaged, in
//! that file too. The commit is made with plumbing, since `git commit` would let a hook add other
//! files to it or push it, and could undo a commit that the user makes at the same moment.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use mask::mask;
use nix::unistd::{AccessFlags, access};
use tokio::process::Command;

use crate::{File, Git, NAME, Section};

/// Returns the commit's short hash. An error says why there is no commit, and nothing has changed.
/// `branch` is the session's. The caller holds the file's lock. `confirm` runs after the hooks, which
/// may take minutes, and its error stops the commit.
pub async fn commit<F: Future<Output = anyhow::Result<()>>>(
    git: &Git,
    file: &File,
    section: &Section,
    branch: Option<&str>,
    confirm: impl Fn() -> F,
) -> anyhow::Result<String> {
    let git = &git.with("GIT_LITERAL_PATHSPECS", "1");
    let scratch = git.path("pauseless-handoff").await?;
    let committer = Committer { git, file, section, branch, scratch };
    let mut tries = 1;
    loop {
        _ = on_disk(&committer.scratch, std::fs::remove_dir_all).await;
        let outcome = committer.attempt(confirm()).await;
        _ = on_disk(&committer.scratch, std::fs::remove_dir_all).await;
        match outcome {
            Err(error) if error.is::<Busy>() && tries < MAX_TRIES => tries += 1,
            outcome => return git.text(&["rev-parse", "--short", &outcome?]).await,
        }
        tokio::time::sleep(PAUSE).await;
    }
}

struct Committer<'a> {
    git: &'a Git,
    file: &'a File,
    section: &'a Section,
    branch: Option<&'a str>,
    /// A folder among git's own files, for an index, a message and a script.
    scratch: PathBuf,
}

/// A version of the file.
#[derive(Clone)]
struct Entry {
    mode: String,
    blob: String,
}

#[derive(Debug, thiserror::Error)]
#[error("another git command was at work")]
struct Busy;

impl Committer<'_> {
    async fn attempt(
        &self,
        confirm: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<String> {
        let (git, name) = (self.git, &*self.file.name);
        self.check_place().await?;
        let head = git.text(&["rev-parse", "--quiet", "--verify", "HEAD"]).await.ok();
        on_disk(&self.scratch, fs_err::create_dir).await?;
        let own = git.with("GIT_INDEX_FILE", &self.scratch.join("index").to_string_lossy());
        own.text(&["read-tree", head.as_deref().unwrap_or("--empty")]).await?;
        let committed = self.entry(&own).await?;
        let Some(entry) = self.with_section(committed.as_ref()).await? else {
            // An attempt that was cut short got this far, or the user was quicker.
            return git
                .text(&["log", "-1", "--format=%H", "-S", &self.section.id, "--", name])
                .await;
        };
        self.check_wanted(committed.is_some()).await?;
        self.stage(&own, Some(&entry)).await?;
        // Before the hooks, which may thus refuse the commit but not add to it.
        let tree = own.text(&["write-tree"]).await?;
        let message = self.run_hooks(&own).await?;
        let commit = self.create(&tree, head.as_deref(), &message).await?;

        // Hooks take time, in which the user may have moved on.
        confirm.await?;
        self.check_place().await?;
        // The index first: with HEAD ahead of it, the user's next commit would remove the section.
        let staged = self.entry(git).await?;
        if let Some(entry) = self.with_section(staged.as_ref()).await? {
            self.stage(git, Some(&entry)).await.context(Busy)?;
        }
        let old = head.as_deref().unwrap_or_default();
        let moved = git.text(&["update-ref", "-m", "commit: handoff", "HEAD", &commit, old]).await;
        if moved.is_err() {
            self.stage(git, staged.as_ref()).await?;
        }
        moved.context(Busy)?;
        Ok(commit)
    }

    async fn check_place(&self) -> anyhow::Result<()> {
        let head = self.git.path("HEAD").await?;
        let under_way = on_disk(&head, |head| {
            UNDER_WAY.iter().find(|(name, _)| head.with_file_name(name).exists())
        });
        if let Some((_, what)) = under_way.await {
            bail!("{what} is under way");
        }
        let now = self.git.branch().await.context("HEAD is detached")?;
        let then = self.branch.unwrap_or("a detached HEAD");
        ensure!(self.branch == Some(&now), "the session was on {then}, and {now} is checked out");
        Ok(())
    }

    async fn check_wanted(&self, is_committed: bool) -> anyhow::Result<()> {
        let git = self.git.with("GIT_LITERAL_PATHSPECS", "0");
        let ignored = git.text(&["check-ignore", "--", &self.file.name]).await.is_ok();
        ensure!(!ignored, "git ignores {NAME}");
        let removed = is_committed && self.entry(self.git).await?.is_none();
        ensure!(!removed, "the removal of {NAME} is staged");
        for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
            // Without this setting, git makes an identity up from the names of user and host.
            let known = git.text(&["-c", "user.useConfigOnly=true", "var", role]).await.is_ok();
            ensure!(known, "git has no identity here: set user.name and user.email");
        }
        Ok(())
    }

    /// The file's version in the index that `git` uses.
    async fn entry(&self, git: &Git) -> anyhow::Result<Option<Entry>> {
        let listed = git.text(&["ls-files", "--stage", "-v", "--", &self.file.name]).await?;
        match listed.split_whitespace().collect::<Vec<_>>()[..] {
            [] => Ok(None),
            ["H", mode, blob, "0", ..] if mode.starts_with("100") => {
                Ok(Some(Entry { mode: mode.into(), blob: blob.into() }))
            }
            ["H", _, _, "0", ..] => bail!("git has {NAME} as a symlink, and it is now a file"),
            [_, _, _, "0", ..] => bail!("git is told to overlook changes to {NAME}"),
            _ => bail!("{NAME} has a conflict"),
        }
    }

    /// `None` if that version has the section already.
    async fn with_section(&self, old: Option<&Entry>) -> anyhow::Result<Option<Entry>> {
        let (git, path) = (self.git, format!("--path={}", self.file.name));
        let (mut content, mut conversion) = (Vec::new(), &*path);
        if let Some(Entry { blob, .. }) = old {
            // As it would be checked out, for the sake of line endings and of filters that encrypt.
            content = git.bytes(&["cat-file", "--filters", &path, blob], b"").await?;
            // Git leaves alone a file that was committed with CRLF, but `hash-object` would not.
            if content.contains(&b'\r')
                && content == git.bytes(&["cat-file", "blob", blob], b"").await?
            {
                conversion = "--no-filters";
            }
        }
        let Some(new) = self.section.add_to(&content) else { return Ok(None) };
        let hash = ["-c", "core.safecrlf=false", "hash-object", "-w", "--stdin", conversion];
        let blob = git.text_for(&hash, &new).await?;
        Ok(Some(Entry { mode: old.map_or("100644", |old| &old.mode).to_owned(), blob }))
    }

    async fn stage(&self, git: &Git, entry: Option<&Entry>) -> anyhow::Result<String> {
        let name = &*self.file.name;
        match entry {
            Some(Entry { mode, blob }) => {
                git.text(&["update-index", "--add", "--cacheinfo", mode, blob, name]).await
            }
            None => git.text(&["update-index", "--force-remove", "--", name]).await,
        }
    }

    /// Runs the hooks that come before a commit, and returns the message as they leave it.
    async fn run_hooks(&self, own: &Git) -> anyhow::Result<Vec<u8>> {
        let message = self.scratch.join("message");
        // The section may be one that was found in the file, and edited there.
        let task = self.section.task().to_owned();
        on_disk(&message, move |path| fs_err::write(path, format!("{SUBJECT}{}\n", mask(&task))))
            .await?;
        let git =
            own.with("GIT_LITERAL_PATHSPECS", "0").with("GIT_EDITOR", ":").within(HOOK_TIMEOUT);
        let hooks: [(_, &[&Path]); 3] = [
            ("pre-commit", &[]),
            ("prepare-commit-msg", &[&message, Path::new("message")]),
            ("commit-msg", &[&message]),
        ];
        for (name, args) in hooks {
            let hook = git.path(&format!("hooks/{name}")).await?;
            if on_disk(&hook, |hook| access(&hook, AccessFlags::X_OK)).await.is_ok() {
                // As git does, a shell takes a script that names no interpreter.
                let mut command = Command::new("/bin/sh");
                command.args(["-c", r#""$0" "$@""#]).arg(hook).args(args);
                git.run(&mut command, b"")
                    .await
                    .with_context(|| format!("the {name} hook failed"))?;
            }
        }
        Ok(on_disk(&message, fs_err::read).await?)
    }

    async fn create(
        &self,
        tree: &str,
        parent: Option<&str>,
        message: &[u8],
    ) -> anyhow::Result<String> {
        let mut args = vec!["commit-tree", tree];
        args.extend(parent.into_iter().flat_map(|parent| ["-p", parent]));
        let signs = self.git.text(&["config", "--type=bool", "commit.gpgSign"]).await;
        if !signs.is_ok_and(|value| value == "true") {
            return self.git.text_for(&args, message).await;
        }
        // Nobody is there to type a passphrase, so gpg and ssh-keygen must fail rather than ask.
        let gpg = self.git.text(&["config", "--type=path", "gpg.program"]).await;
        let gpg = gpg.unwrap_or("gpg".into());
        let script = self.scratch.join("gpg");
        let line = shlex::try_join(["exec", &gpg, "--batch", "--pinentry-mode=error"])?;
        on_disk(&script, move |script| {
            fs_err::write(&script, format!("#!/bin/sh\n{line} \"$@\"\n"))?;
            fs_err::set_permissions(&script, PermissionsExt::from_mode(0o700))
        })
        .await?;
        let program = format!("gpg.program={}", script.display());
        let git = self.git.with("SSH_ASKPASS", "false").with("SSH_ASKPASS_REQUIRE", "force");
        let signed = git.text_for(&[&["-c", &program], &args[..], &["-S"]].concat(), message).await;
        signed.context("signing needs a prompt, or does not work")
    }
}

/// Runs a file operation off the runtime's thread, which in the gateway also relays.
async fn on_disk<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(PathBuf) -> T + Send + 'static,
) -> T {
    let path = path.to_owned();
    host::blocking(move || work(path)).await
}

/// Opens the message of each of our commits.
pub(crate) const SUBJECT: &str = "docs: handoff for ";
/// Git's files that show an operation to be unfinished.
const UNDER_WAY: [(&str, &str); 7] = [
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase or `git am`"),
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or a revert"),
    ("BISECT_LOG", "a bisection"),
];
const MAX_TRIES: u32 = 4;
const PAUSE: Duration = Duration::from_millis(500);
const HOOK_TIMEOUT: Duration = Duration::from_secs(300);
