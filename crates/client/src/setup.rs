//! The user's own Claude Code setup, read as the client would read it. Nothing here writes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use config::{env, files};
use serde_json::{Map, Value};

pub struct Setup {
    /// The command line without `--settings`.
    pub args: Vec<OsString>,
    /// What the last `--settings` gave, since the client reads only the last.
    pub given: Map<String, Value>,
    /// Every source of settings, the strongest first.
    layers: Vec<(Source, Value)>,
    /// The client's own state file, with a few settings and the folders that are trusted.
    state: Value,
    folder: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// An administrator's, which override ours.
    Managed,
    CommandLine,
    Project,
    User,
    Environment,
}

/// Claude Code's folder of settings and transcripts.
pub fn config_dir() -> Option<PathBuf> {
    custom_dir().or_else(|| Some(std::env::home_dir()?.join(".claude")))
}

fn custom_dir() -> Option<PathBuf> {
    std::env::var_os(env::CLAUDE_CONFIG_DIR).filter(|dir| !dir.is_empty()).map(PathBuf::from)
}

impl Setup {
    /// For a client that is started in `folder` with `args`.
    pub fn read(folder: &Path, args: &[OsString]) -> anyhow::Result<Self> {
        let (args, given) = take_option(args, "--settings");
        let given = given.map(|given| read_given(folder, &given)).transpose()?.unwrap_or_default();
        let sources = take_option(&args, "--setting-sources").1;
        let reads =
            |name| sources.as_ref().is_none_or(|list| list.split(',').any(|it| it.trim() == name));
        let user = config_dir().map(|dir| dir.join("settings.json"));
        let project = |name| {
            Some(folder.join(".claude").join(name)).filter(|path| Some(path) != user.as_ref())
        };
        let layers = vec![
            (Source::Managed, read_json(Some(MANAGED.into()))),
            (Source::CommandLine, Value::Object(given.clone())),
            (Source::Project, read_json(project("settings.local.json").filter(|_| reads("local")))),
            (Source::Project, read_json(project("settings.json").filter(|_| reads("project")))),
            (Source::User, read_json(user.clone().filter(|_| reads("user")))),
        ];
        let state =
            read_json(custom_dir().or_else(std::env::home_dir).map(|dir| dir.join(".claude.json")));
        Ok(Self { args, given, layers, state, folder: folder.to_owned() })
    }

    pub fn setting(&self, name: &str) -> Option<&Value> {
        self.layers
            .iter()
            .map(|(_, layer)| layer)
            .chain([&self.state])
            .find_map(|layer| layer.get(name))
    }

    /// A variable as the client will see it, and where it comes from. `None` if it is empty.
    pub fn variable(&self, name: &str) -> Option<(String, Source)> {
        let in_settings = self.layers.iter().find_map(|(source, layer)| {
            let value = layer.get("env")?.get(name).filter(|value| !value.is_null())?;
            Some((value.as_str().map_or_else(|| value.to_string(), str::to_owned), *source))
        });
        let found = in_settings.or_else(|| Some((std::env::var(name).ok()?, Source::Environment)));
        found.filter(|(value, _)| !value.trim().is_empty())
    }

    pub fn value(&self, name: &str) -> Option<String> {
        self.variable(name).map(|(value, _)| value)
    }

    /// Whether the client will take the project's settings without asking first.
    pub fn trusts_project(&self) -> bool {
        let accepted = |folder: &Path| {
            self.state["projects"][&*folder.to_string_lossy()]["hasTrustDialogAccepted"] == true
        };
        self.args.iter().any(|arg| arg == "-p" || arg == "--print")
            || self.folder.ancestors().any(accepted)
    }
}

/// The arguments without an option, and its last value.
fn take_option(args: &[OsString], name: &str) -> (Vec<OsString>, Option<String>) {
    let (mut rest, mut value, mut args) = (Vec::new(), None, args.iter());
    while let Some(arg) = args.next() {
        match arg.to_str().and_then(|arg| arg.strip_prefix(name)) {
            Some("") if args.len() > 0 => {
                value = args.next().map(|it| it.to_string_lossy().into_owned())
            }
            Some(joined) if joined.starts_with('=') => value = Some(joined[1..].to_owned()),
            _ if arg == "--" => rest.extend([arg].into_iter().chain(&mut args).cloned()),
            _ => rest.push(arg.clone()),
        }
    }
    (rest, value)
}

fn read_given(folder: &Path, given: &str) -> anyhow::Result<Map<String, Value>> {
    let (name, text) = match given.trim_start().starts_with('{') {
        true => ("the value", given.to_owned()),
        false => match files::read_text(&folder.join(given))? {
            Some(text) => (given, text),
            None => bail!("--settings names {given}, which does not exist: give a file or JSON"),
        },
    };
    let text = if text.trim().is_empty() { "{}" } else { &text };
    serde_json::from_str(text).with_context(|| format!("--settings: {name} is not a JSON object"))
}

/// The client goes on without a file that it cannot read, and says so itself.
fn read_json(path: Option<PathBuf>) -> Value {
    let text = path.and_then(|path| files::read_text(&path).ok()?);
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

const MANAGED: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/ClaudeCode/managed-settings.json",
    false => "/etc/claude-code/managed-settings.json",
};
