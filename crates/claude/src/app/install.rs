//! The changes to Claude Code's files that make plain `claude` use the gateway.

use std::io;
use std::path::Path;

use anyhow::{Context, bail};
use client::install::{FileEdit, InstallEdits, OwnFiles, ReadOriginal};
use config::{Paths, Settings};
use serde_json::{Value, json};

use super::environment::Environment;
use super::setup::{self, Setup};
use super::{additions, env, launch, slash};

pub fn edits(
    paths: &Paths,
    settings: &Settings,
    program: &Path,
    read_original: ReadOriginal<'_>,
) -> anyhow::Result<InstallEdits> {
    let homeless = "cannot find Claude Code's settings: set HOME or CLAUDE_CONFIG_DIR";
    let settings_file = setup::settings_file().context(homeless)?;
    let setup = Setup::everywhere(read_original(&settings_file)?)?;
    if let Some(reason) = launch::bypass(&setup) {
        bail!("{reason}");
    }
    let listen = settings.listen.address();
    let environment = Environment::new(paths, settings, &setup, listen, settings.intercept)?;
    let files = vec![
        FileEdit::Commands {
            folder: slash::folder(&setup::config_dir().context(homeless)?),
            files: slash::files().collect(),
        },
        FileEdit::Json {
            path: setup::state_file().context(homeless)?,
            ours: additions::mcp_servers(program),
        },
        FileEdit::Json {
            path: settings_file,
            ours: our_settings(settings, &setup, &environment, program)?,
        },
    ];
    let (mode, upstream) = (environment.mode, environment.upstream.clone());
    Ok(InstallEdits { mode, upstream, own_files: Box::new(environment), files })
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
    // From now on the client's own setting says what we set, and no longer what the user wants.
    let is_off = setup.setting("idleCompaction") == Some(&Value::Bool(false));
    ours["env"][env::USER_IDLE_COMPACTION_OFF] = if is_off { "1" } else { "0" }.into();
    additions::merge(&mut ours, additions::settings(program, |event| setup.has_our_hook(event))?);
    if settings.compaction.status_line && setup.setting("statusLine").is_none() {
        ours["statusLine"] = additions::status_line(program)?;
    }
    Ok(ours)
}
