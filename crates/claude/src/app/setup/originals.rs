//! What the user's variables were before ours took their place.
//!
//! They are kept in a private file, which a variable names: a proxy's URL may hold a password, and
//! the client's settings are often shared.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use config::{Paths, Upstream, files, routes};
use serde::{Deserialize, Serialize};

use crate::app::env;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Originals(pub BTreeMap<String, Replaced>);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Replaced {
    pub ours: String,
    pub theirs: Option<String>,
    /// Theirs stood in a settings file, and did not come from the shell.
    pub in_settings: bool,
}

impl Originals {
    /// The variable that names the file.
    pub const VARIABLE: &str = "PAUSELESS_ORIGINALS";

    pub fn load(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs_err::read(path).ok()?).ok()
    }

    /// Those of the client that has started this process.
    pub fn inherited() -> Option<Self> {
        Self::load(std::env::var_os(Self::VARIABLE)?.as_ref())
    }

    /// The path and the text of their file.
    pub fn file(&self, paths: &Paths) -> io::Result<(PathBuf, String)> {
        let text = serde_json::to_string(self)?;
        Ok((paths.routes().join(format!("{}.json", routes::name(text.as_bytes()))), text))
    }

    /// For a hook: whether the client was started with a base URL that `enable`'s has overridden.
    /// The key that came with it is then about to go to an upstream that it was not meant for.
    pub fn hides_base_url(&self, client: u32) -> bool {
        let in_force = self.0.get(env::BASE_URL).filter(|it| !it.in_settings);
        let in_force = in_force.filter(|it| std::env::var(env::BASE_URL) == Ok(it.ours.clone()));
        let Some(Replaced { ours, theirs, .. }) = in_force else { return false };
        let Some(given) = variable_at_start(client, env::BASE_URL) else { return false };
        let Ok(given) = Upstream::parse_url(&given) else { return false };
        let theirs =
            theirs.as_ref().map_or(Ok(Upstream::default().url), |it| Upstream::parse_url(it));
        Ok(&given) != theirs.as_ref()
            && Upstream::parse_url(ours).is_ok_and(|it| it.origin() != given.origin())
    }

    /// For a SessionStart hook: has the agent's shell commands see the user's own values.
    pub fn restore_in_shell(&self) -> anyhow::Result<()> {
        let Some(path) = std::env::var_os(SHELL_FILE) else { return Ok(()) };
        let mut script = format!("unset {}\n", Self::VARIABLE);
        // A value that a project's settings have put over ours is not ours to take back.
        let in_force =
            self.0.iter().filter(|(name, it)| std::env::var(name) == Ok(it.ours.clone()));
        for (name, replaced) in in_force {
            let name = shlex::try_quote(name)?;
            script += &match &replaced.theirs {
                Some(value) => format!("export {name}={}\n", shlex::try_quote(value)?),
                None => format!("unset {name}\n"),
            };
        }
        let path = Path::new(&path);
        if !files::read_text(path)?.is_some_and(|text| text.contains(&script)) {
            use fs_err::os::unix::fs::OpenOptionsExt;
            let mut options = fs_err::OpenOptions::new();
            options
                .create(true)
                .append(true)
                .mode(0o600)
                .open(path)?
                .write_all(script.as_bytes())?;
        }
        Ok(())
    }
}

/// A variable as a process was given it.
fn variable_at_start(pid: u32, name: &str) -> Option<String> {
    let mut variables = host::process::find(pid)?.variables.into_iter();
    variables.find_map(|it| Some(it.to_str()?.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

/// The client runs this file before each of the agent's shell commands.
const SHELL_FILE: &str = "CLAUDE_ENV_FILE";
