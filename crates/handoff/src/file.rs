//! HANDOFF.md in a work tree: finding it, reading it and adding to it.

use std::fs::TryLockError;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use crate::Section;

pub const NAME: &str = "HANDOFF.md";

/// The root of the work tree that `folder` is in, if handoffs are on there.
pub fn repository(folder: &Path) -> Option<PathBuf> {
    let root = config::checkout::work_tree(&folder.canonicalize().ok()?).to_owned();
    let is_on = root.join(".git").exists() && root.join(NAME).symlink_metadata().is_ok();
    is_on.then_some(root)
}

#[derive(Clone)]
pub struct File {
    pub(crate) root: PathBuf,
    /// With symlinks followed.
    pub(crate) path: PathBuf,
    /// The same, as git names it.
    pub(crate) name: String,
}

impl File {
    /// A repository may come from anyone, so a symlink must not lead a read or a write to the
    /// user's other files.
    pub fn open(root: &Path) -> anyhow::Result<Self> {
        let root = fs_err::canonicalize(root)?;
        let path = root.join(NAME).canonicalize().with_context(|| {
            format!("{NAME} is missing in {}, or links to nothing", root.display())
        })?;
        let name = path.strip_prefix(&root).ok().and_then(Path::to_str);
        let name = name.filter(|name| {
            !name.split('/').any(|part| part.eq_ignore_ascii_case(".git"))
                && config::checkout::work_tree(&path) == root
        });
        let Some(name) = name.map(str::to_owned) else {
            bail!("{NAME} is a symlink that leaves the repository: make it a plain file");
        };
        ensure!(
            path.is_file() && name.to_lowercase().ends_with(".md"),
            "{NAME} is neither a Markdown file nor a link to one: make it a plain file"
        );
        let size = fs_err::metadata(&path)?.len();
        ensure!(
            size <= MAX_FILE_BYTES,
            "{NAME} is over {} MB: delete its old sections",
            MAX_FILE_BYTES >> 20
        );
        Ok(Self { root, path, name })
    }

    pub(crate) fn read(&self) -> anyhow::Result<String> {
        Ok(config::files::read_text(&self.path)?.unwrap_or_default())
    }

    pub fn section(&self, id: &str) -> anyhow::Result<Option<Section>> {
        Ok(Section::split(&self.read()?).0.into_iter().find(|section| section.id == id))
    }

    /// Waits for any other writer. The lock is on the folder itself, so it leaves no file behind.
    pub async fn lock(&self) -> anyhow::Result<std::fs::File> {
        let root = self.root.clone();
        let folder = host::blocking(move || fs_err::File::open(root)).await?.into_file();
        for _ in 0..MAX_LOCK_TRIES {
            // Some network file systems have no such locks. One gateway never writes two at once.
            if !matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) {
                return Ok(folder);
            }
            tokio::time::sleep(LOCK_PAUSE).await;
        }
        bail!("another program holds the lock on {}", self.root.display())
    }

    /// Adds the section in place of its session's last, unless it is there. Returns the earlier contents if it was added.
    pub fn add(&self, section: &Section) -> anyhow::Result<Option<Vec<u8>>> {
        self.replace(|old| section.add_to(old))
    }

    /// Undoes [`add`](Self::add), unless the file has changed since. Returns whether it did.
    pub fn take_back(&self, section: &Section, earlier: &[u8]) -> anyhow::Result<bool> {
        let added = section.add_to(earlier);
        let undo = |now: &[u8]| (added.as_deref() == Some(now)).then(|| earlier.to_vec());
        Ok(self.replace(undo)?.is_some())
    }

    /// Replaces the file in one step, so that it is always whole. Returns the earlier contents, or
    /// `None` if `edit` has nothing to change.
    fn replace(&self, edit: impl Fn(&[u8]) -> Option<Vec<u8>>) -> anyhow::Result<Option<Vec<u8>>> {
        // One name for every write, so that what a crash leaves is gone after the next.
        let draft = self.path.with_file_name(".HANDOFF.md.pauseless");
        loop {
            _ = std::fs::remove_file(&draft);
            let old = fs_err::read(&self.path)?;
            let Some(new) = edit(&old) else { return Ok(None) };
            let replaced = self.replace_by_way_of(&draft, &old, &new);
            _ = std::fs::remove_file(&draft);
            if replaced? {
                return Ok(Some(old));
            }
        }
    }

    /// `false` if the user saved the file meanwhile.
    fn replace_by_way_of(&self, draft: &Path, old: &[u8], new: &[u8]) -> anyhow::Result<bool> {
        let mut file = fs_err::File::create_new(draft)?;
        file.set_permissions(fs_err::metadata(&self.path)?.permissions())?;
        file.write_all(new)?;
        file.sync_all()?;
        let unchanged = fs_err::read(&self.path)? == old;
        if unchanged {
            fs_err::rename(draft, &self.path)?;
        }
        Ok(unchanged)
    }
}

const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_LOCK_TRIES: u32 = 6_000;
const LOCK_PAUSE: Duration = Duration::from_millis(100);
