//! The changes to Claude Code's files that make plain `claude` use the gateway.

mod recognise;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use client::install::{
    Context, FileEdit, InstallEdits, Installer, OwnFiles, REPLACED, ReadFile, Recognised,
    may_be_noted,
};
use config::{Paths, Settings};
use host::process::Process;
use serde_json::{Map, Value, json};

use super::environment::Environment;
use super::setup::{self, Setup};
use super::{additions, bypass, launch, slash};

pub struct Files;

impl Installer for Files {
    fn edits(
        &self,
        paths: &Paths,
        settings: &Settings,
        program: &Path,
        read: ReadFile<'_>,
    ) -> anyhow::Result<InstallEdits> {
        let homeless = "cannot find Claude Code's settings: set HOME or CLAUDE_CONFIG_DIR";
        let settings_file = setup::settings_file().context(homeless)?;
        let theirs = read(&settings_file)?.theirs;
        let setup = Setup::everywhere(theirs.clone())?;
        if let Some(reason) = launch::bypass(&setup) {
            bail!("{reason}");
        }
        let listen = settings.listen.address();
        let environment = Environment::new(paths, settings, &setup, listen, settings.intercept)?;
        let mut ours = our_settings(settings, &setup, &environment, program)?;
        ours["env"][REPLACED] = replaced(&theirs, &ours).to_string().into();
        let files = vec![
            FileEdit::Commands {
                folder: slash::folder(&setup::config_dir().context(homeless)?),
                files: slash::files().collect(),
            },
            FileEdit::Merge {
                path: setup::state_file().context(homeless)?,
                ours: additions::mcp_servers(program),
                in_place: None,
            },
            FileEdit::Merge { path: settings_file, ours, in_place: None },
        ];
        let (mode, upstream) = (environment.mode, environment.upstream.clone());
        let destination = upstream.origin();
        Ok(InstallEdits { mode, upstream, destination, own_files: Box::new(environment), files })
    }

    fn has_modes(&self) -> bool {
        true
    }

    fn files(&self) -> Vec<PathBuf> {
        setup::state_file().into_iter().chain(setup::settings_file()).collect()
    }

    fn recognise(&self, path: &Path, content: &Value, context: &Context<'_>) -> Recognised {
        match path.ends_with("settings.json") {
            true => recognise::settings(content, context),
            false => recognise::state(content),
        }
    }

    fn our_files(&self) -> Vec<PathBuf> {
        let Some(folder) = setup::config_dir().map(|it| slash::folder(&it)) else { return vec![] };
        let files = slash::files().map(|(name, text)| (folder.join(name), text));
        let ours =
            files.filter(|(path, text)| fs_err::read_to_string(path).is_ok_and(|it| it == *text));
        ours.map(|(path, _)| path).collect()
    }

    fn distrusts_authority(&self, paths: &Paths, process: &Process) -> bool {
        bypass::distrusts_from_start(paths, process)
    }
}

impl OwnFiles for Environment {
    fn are_written(&self, paths: &Paths) -> io::Result<bool> {
        self.is_prepared(paths)
    }

    fn write(&self, paths: &Paths) -> io::Result<()> {
        self.prepare(paths)
    }
}

fn our_settings(
    settings: &Settings,
    setup: &Setup,
    environment: &Environment,
    program: &Path,
) -> anyhow::Result<Value> {
    let mut ours = json!({ "env": environment.variables });
    additions::merge(&mut ours, additions::settings(program, |event| setup.has_our_hook(event))?);
    if settings.compaction.status_line && setup.setting("statusLine").is_none() {
        ours["statusLine"] = additions::status_line(program)?;
    }
    Ok(ours)
}

/// What the file had, or null, for each of our values that could also be a user's own.
fn replaced(theirs: &Value, ours: &Value) -> Value {
    let mut replaced = Map::new();
    for (name, value) in ours["env"].as_object().into_iter().flatten() {
        let before = &theirs["env"][name];
        if !recognise::is_own_variable(name) && before != value && may_be_noted(before) {
            replaced.insert(name.clone(), before.clone());
        }
    }
    let allowed = theirs["permissions"]["allow"].as_array();
    let allows_recall = allowed.is_some_and(|it| it.contains(&additions::RECALL_TOOL.into()));
    let added = [("permissions", !allows_recall), ("statusLine", ours.get("statusLine").is_some())];
    replaced
        .extend(added.into_iter().filter(|it| it.1).map(|(name, _)| (name.into(), Value::Null)));
    replaced.into()
}
