//! Which git repository a folder belongs to, read from git's own files. Running `git` would cost a
//! hook more than all else that it does.

use std::path::{Path, PathBuf};

use crate::files;

/// The work tree that a folder is in. Outside of git, the folder stands for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    pub work_tree: PathBuf,
    /// The main work tree, to which those of `git worktree add` belong. For a bare repository, its
    /// own folder.
    pub repository: PathBuf,
    /// `None` with a detached head.
    pub branch: Option<String>,
}

impl Checkout {
    pub fn of(folder: &Path) -> Self {
        let root = work_tree(folder);
        let head = first_line(&git_dir(root).join("HEAD"));
        let branch = head.as_deref().and_then(|head| head.strip_prefix("ref: refs/heads/"));
        Self {
            work_tree: root.to_owned(),
            repository: main_work_tree(root).unwrap_or_else(|| root.to_owned()),
            // A repository that keeps its refs in a table has this placeholder.
            branch: branch.filter(|branch| *branch != ".invalid").map(str::to_owned),
        }
    }
}

/// The root of the work tree that a folder is in, or else the folder.
pub fn work_tree(folder: &Path) -> &Path {
    folder.ancestors().find(|it| it.join(".git").exists()).unwrap_or(folder)
}

/// The folder, and for each worktree that it is in, the same place in the main work tree. What the
/// user has ruled for one of them holds for the folder.
pub fn counterparts(folder: &Path) -> Vec<PathBuf> {
    let real = files::real(folder);
    let in_main = |root: &Path| Some(main_work_tree(root)?.join(real.strip_prefix(root).ok()?));
    real.ancestors().filter_map(in_main).chain([folder.to_owned()]).collect()
}

/// `None` unless `root` is that of a linked worktree. A submodule has no `commondir`.
fn main_work_tree(root: &Path) -> Option<PathBuf> {
    let own = git_dir(root);
    let common = own.join(first_line(&own.join("commondir"))?).canonicalize().ok()?;
    // The folder above may also point at a bare repository, with a file named `.git`.
    let above = common.parent().filter(|above| files::real(&git_dir(above)) == common);
    Some(above.unwrap_or(&common).to_owned())
}

fn git_dir(root: &Path) -> PathBuf {
    let entry = root.join(".git");
    let pointer = first_line(&entry);
    pointer.and_then(|line| Some(root.join(line.strip_prefix("gitdir: ")?))).unwrap_or(entry)
}

fn first_line(path: &Path) -> Option<String> {
    // Opening a pipe would block.
    let text = files::read_text(path.is_file().then_some(path)?).ok()??;
    Some(text.lines().next()?.to_owned())
}
