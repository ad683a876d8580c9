//! Replaying the undo journal.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use config::Paths;
use host::service::{Manager, system, user};
use store::journal::{Entry, Journal, Undo};

use crate::json;

/// Undoes the chosen entries, the newest first, and tells `done` of each.
///
/// A feature's older changes are what its newer ones stand on, so it stops at its first failure
/// and keeps the rest for the next try. Other features go on.
pub fn replay(
    journal: &mut Journal,
    chosen: impl Fn(&Entry) -> bool,
    mut done: impl FnMut(&Entry),
) -> anyhow::Result<()> {
    let entries: Vec<_> = journal.entries().iter().rev().filter(|it| chosen(it)).cloned().collect();
    let (mut stuck, mut failures) = (Vec::new(), Vec::new());
    for entry in &entries {
        if stuck.contains(&&entry.feature) {
            continue;
        }
        match undo(&journal.paths, &entry.undo).and_then(|()| Ok(journal.strike(&entry.what)?)) {
            Ok(()) => done(entry),
            Err(error) => {
                stuck.push(&entry.feature);
                failures.push(format!("cannot undo {}: {error:#}", entry.what));
            }
        }
    }
    if !failures.is_empty() {
        bail!("{}\nWhat is left stays in the journal: run this again.", failures.join("\n"));
    }
    Ok(())
}

fn undo(paths: &Paths, undo: &Undo) -> anyhow::Result<()> {
    match undo {
        Undo::Run { command } => {
            let (program, args) = command.split_first().context("the command is empty")?;
            let output = Command::new(program).args(args).stdin(Stdio::null()).output();
            output.with_context(|| format!("cannot run {program}"))?;
        }
        Undo::Remove { path } => remove(path)?,
        Undo::Unpatch { path, patches } => {
            let now = json::read(path)?;
            match json::undo(now.as_deref(), patches).with_context(|| json::advice(path))? {
                before if before == now => {}
                Some(before) => json::write(path, &before)?,
                None => remove(path)?,
            }
        }
        Undo::Secret { name } => _ = host::secrets::delete(paths, name)?,
        Undo::UserService { name } => user::remove(Manager::NATIVE, name)?.run()?,
        Undo::SystemService { name, args } => {
            anyhow::ensure!(name.bytes().all(|it| it.is_ascii_lowercase()), "no such service");
            system::remove(Manager::NATIVE, name, args).run_as_root()?
        }
    }
    Ok(())
}

fn remove(path: &Path) -> io::Result<()> {
    let removed = if path.is_dir() { fs_err::remove_dir(path) } else { fs_err::remove_file(path) };
    removed.or_else(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty => Ok(()),
        _ => Err(error),
    })
}
