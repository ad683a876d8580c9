//! Replaying the undo journal.

use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use client::ClientApp;
use config::{Intercept, Paths};
use host::service::{Manager, Script, Service, system, user};
use host::trust::hosts_file;
use store::journal::{Entry, Journal, Undo};

use crate::patch::{self, Format};
use crate::{FEATURE, Installation, file, hosts};

/// Undoes `enable` for these clients. The service goes with the last client.
pub fn disable(
    journal: &mut Journal,
    clients: &[&dyn ClientApp],
    mut done: impl FnMut(&Entry),
) -> anyhow::Result<()> {
    let is_chosen = |id: &String| clients.iter().any(|client| client.id() == id);
    let is_theirs = |it: &Entry| it.feature == FEATURE && it.client.as_ref().is_some_and(is_chosen);
    replay(journal, is_theirs, &mut done)?;
    let others_stay =
        journal.entries().iter().any(|it| it.feature == FEATURE && it.client.is_some());
    if !others_stay {
        return replay(journal, |entry| entry.feature == FEATURE, done);
    }
    if let Some(mut installation) = Installation::load(&journal.paths) {
        installation.clients.retain(|id| !is_chosen(id));
        if clients.iter().any(|client| client.has_modes()) {
            (installation.mode, installation.extra_ca) = (Intercept::BaseUrl, None);
        }
        installation.save(&journal.paths)?;
    }
    Ok(())
}

/// Undoes the chosen entries, the newest first, and tells `done` of each.
///
/// A feature's older changes are what its newer ones stand on, so it stops at its first failure
/// and keeps the rest for the next try. Other features go on, and so do other clients.
pub fn replay(
    journal: &mut Journal,
    chosen: impl Fn(&Entry) -> bool,
    mut done: impl FnMut(&Entry),
) -> anyhow::Result<()> {
    let entries: Vec<_> = journal.entries().iter().rev().filter(|it| chosen(it)).cloned().collect();
    let (mut stuck, mut failures) = (Vec::new(), Vec::new());
    for entry in &entries {
        let holds_up = |failed: &&Entry| {
            failed.feature == entry.feature
                && (entry.client.is_none() || failed.client == entry.client)
        };
        if stuck.iter().any(holds_up) {
            continue;
        }
        match undo(&journal.paths, &entry.undo).and_then(|()| Ok(journal.strike(&entry.what)?)) {
            Ok(()) => done(entry),
            Err(error) => {
                stuck.push(entry);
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
            match Format::of(path)
                .undo(now.as_deref(), patches)
                .with_context(|| patch::advice(path))?
            {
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
