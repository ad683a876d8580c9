//! What the user's variables were before ours took their place.
//!
//! They are kept in a private file, which a variable names: a proxy's URL may hold a password, and
//! the client's settings are often shared.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use client::install::REPLACED;
use config::{Paths, Upstream, files, routes};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::app::env;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Originals(pub BTreeMap<String, Replaced>);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Replaced {
    pub ours: String,
    pub theirs: Option<String>,
    /// The user's value stood in a settings file, and did not come from the shell.
    pub in_settings: bool,
}

impl Originals {
    /// The variable that names the file.
    pub const VARIABLE: &str = "PAUSELESS_ORIGINALS";

    fn load(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs_err::read(path).ok()?).ok()
    }

    /// Reads the originals from the file that the `env` of a settings file names.
    pub fn of_settings(variables: &Value) -> Option<Self> {
        let path = Path::new(variables[Self::VARIABLE].as_str()?);
        Self::load(path).or_else(|| Self::rebuild(path.file_stem()?.to_str()?, variables))
    }

    /// Rebuilds the originals for settings that have come without their file. The file's name is a
    /// digest of its contents, so it shows whether the variables still hold what `enable` gave
    /// them.
    fn rebuild(digest: &str, variables: &Value) -> Option<Self> {
        let (replaced, base_url) = (replaced_in(variables), &[env::BASE_URL][..]);
        let proxy = [&env::HTTPS_PROXY[..], &env::NO_PROXY, &[env::EXTRA_CA_CERTS]].concat();
        let sets =
            [base_url, &[base_url, &env::NO_PROXY].concat(), &proxy, &[base_url, &proxy].concat()];
        let entry = |name: &&str| {
            let theirs = replaced.get(*name).and_then(Value::as_str).map(str::to_owned);
            let (ours, in_settings) = (variables[name].as_str()?.to_owned(), theirs.is_some());
            Some((name.to_string(), Replaced { ours, theirs, in_settings }))
        };
        let mut candidates = sets
            .into_iter()
            .filter_map(|names| Some(Self(names.iter().map(entry).collect::<Option<_>>()?)));
        candidates.find(|it| serde_json::to_vec(it).is_ok_and(|text| routes::name(&text) == digest))
    }

    /// Reads the originals of the client that has started this process.
    pub fn inherited() -> Option<Self> {
        Self::load(std::env::var_os(Self::VARIABLE)?.as_ref())
    }

    /// The path and the text of the file that stores these originals.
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
        let Some(client) = host::process::find(client) else { return false };
        let Some(Ok(given)) = client.variable(env::BASE_URL).map(Upstream::parse_url) else {
            return false;
        };
        let theirs =
            theirs.as_ref().map_or(Ok(Upstream::default().url), |it| Upstream::parse_url(it));
        Ok(&given) != theirs.as_ref()
            && Upstream::parse_url(ours).is_ok_and(|it| it.origin() != given.origin())
    }

    /// For a SessionStart hook: has the agent's shell commands see the user's own values.
    pub fn restore_in_shell(&self) -> anyhow::Result<()> {
        let Some(path) = std::env::var_os(SHELL_FILE) else { return Ok(()) };
        let mut script = format!("unset {} {REPLACED}\n", Self::VARIABLE);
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

/// What the `env` of a settings file says that our values in that file have replaced.
pub fn replaced_in(variables: &Value) -> Map<String, Value> {
    variables[REPLACED]
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

/// The client runs this file before each of the agent's shell commands.
const SHELL_FILE: &str = "CLAUDE_ENV_FILE";
