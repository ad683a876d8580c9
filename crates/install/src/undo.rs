//! Replaying the undo journal.

use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use config::Paths;
use host::service::{Manager, Script, Service, system, user};
use host::trust::hosts_file;
use store::journal::{Entry, Journal, Undo};

use crate::{file, hosts, json};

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
        Undo::Remove { path } => file::remove(path)?,
        Undo::Unpatch { path, patches } => {
            file::discard_draft(path)?;
            let now = file::read(path)?;
            match json::undo(now.as_deref(), patches).with_context(|| json::advice(path))? {
                before if before == now => {}
                Some(before) => file::write(path, &before)?,
                None => file::remove(path)?,
            }
        }
        Undo::Secret { name } => _ = host::secrets::delete(paths, name)?,
        Undo::UserService { name } => user::remove(Manager::NATIVE, name)?.run()?,
        Undo::SystemService { name } => remove_system_service(name)?,
    }
    Ok(())
}

fn remove_system_service(name: &str) -> anyhow::Result<()> {
    ensure!(name.bytes().all(|it| it.is_ascii_lowercase()), "there is no such service");
    let manager = Manager::NATIVE;
    let mut script = Script::default();
    if !system::program(manager, name).exists() {
        // The copy is made first, so a root step that was refused has left nothing to ask root for.
        let is_redirected = name == hosts::SERVICE && hosts_file::is_redirected();
        if !system::file(manager, name).exists() && !is_redirected {
            return Ok(());
        }
        let program = control::daemon::program()?;
        script =
            system::copy(manager, &Service { name: name.into(), program, ..Service::default() });
    }
    Ok(script.then(system::remove(manager, name)).run_as_root()?)
}
