//! The user's own Claude Code setup, read as the client would read it. Nothing here writes.

mod hooks;
pub mod limits;
mod originals;
mod plugins;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use config::files;
use serde_json::{Map, Value};

use crate::app::env;

pub use hooks::{Handler, Hook};
pub use originals::{Originals, Replaced, replaced_in};

pub struct Setup {
    /// The command line without `--settings`.
    pub args: Vec<OsString>,
    /// What the last `--settings` gave, since the client reads only the last.
    pub given: Map<String, Value>,
    /// Every source of settings, the strongest first.
    layers: Vec<(Source, Value)>,
    /// The client's own state file, with a few settings and the folders that are trusted.
    state: Value,
    pub folder: PathBuf,
    /// The user's variables that `enable` has replaced.
    enabled: Originals,
    /// The user's variables that a session around this process has replaced.
    inherited: Originals,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// An administrator's settings, which override ours.
    Managed,
    CommandLine,
    Project,
    User,
    /// The client's state file.
    State,
    Environment,
}

/// Claude Code's folder of settings and transcripts.
pub fn config_dir() -> Option<PathBuf> {
    env::folder(env::CLAUDE_CONFIG_DIR).or_else(|| Some(std::env::home_dir()?.join(".claude")))
}

pub fn settings_file() -> Option<PathBuf> {
    config_dir().map(|dir| dir.join("settings.json"))
}

/// The client's own state, which lists the user's MCP servers too.
pub fn state_file() -> Option<PathBuf> {
    env::folder(env::CLAUDE_CONFIG_DIR)
        .or_else(std::env::home_dir)
        .map(|dir| dir.join(".claude.json"))
}

impl Setup {
    /// Reads the setup for a client that is started in `folder` with `args`.
    pub fn read(folder: &Path, args: &[OsString]) -> anyhow::Result<Self> {
        let (args, given) = take_option(args, "--settings");
        let given = given.map(|given| read_given(folder, &given)).transpose()?.unwrap_or_default();
        let state = read_json(state_file());
        let mut layers = read_layers(folder, &args, given.clone());
        layers.push((Source::State, serde_json::json!({ "env": state["env"] })));
        // The originals are never taken from a project's settings, which could name a file that
        // says anything.
        let enabled = layers
            .iter()
            .find(|(source, _)| *source == Source::User)
            .and_then(|(_, user)| Originals::of_settings(&user["env"]));
        let (enabled, inherited) =
            (enabled.unwrap_or_default(), Originals::inherited().unwrap_or_default());
        Ok(Self { args, given, layers, state, folder: folder.to_owned(), enabled, inherited })
    }

    /// What holds in every folder, with `user` in the place of the user's settings file.
    pub fn everywhere(user: Value) -> anyhow::Result<Self> {
        let mut setup = Self::read(Path::new("/"), &[])?;
        setup.layers.retain(|(source, _)| matches!(source, Source::Managed | Source::State));
        setup.layers.insert(1, (Source::User, user));
        Ok(setup)
    }

    pub fn setting(&self, name: &str) -> Option<&Value> {
        self.layers
            .iter()
            .map(|(_, layer)| layer)
            .chain([&self.state])
            .find_map(|layer| layer.get(name))
    }

    /// A variable as the client would see it without pauseless, and where it comes from. `None` if
    /// it is empty.
    pub fn variable(&self, name: &str) -> Option<(String, Source)> {
        let enabled = self.enabled.0.get(name);
        let in_settings = self.layers.iter().find_map(|(source, layer)| {
            let value = layer.get("env")?.get(name).filter(|value| !value.is_null())?;
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            match enabled.filter(|it| *source == Source::User && it.ours == value) {
                Some(replaced) => {
                    Some((replaced.theirs.clone().filter(|_| replaced.in_settings)?, *source))
                }
                None => Some((value, *source)),
            }
        });
        let in_shell = || {
            let value = std::env::var(name).ok()?;
            match self.inherited.0.get(name).filter(|it| it.ours == value) {
                Some(replaced) => replaced.theirs.clone(),
                None => Some(value),
            }
        };
        // What the shell had at `enable` holds until a shell says otherwise.
        let remembered = || enabled.filter(|it| !it.in_settings)?.theirs.clone();
        let found =
            in_settings.or_else(|| Some((in_shell().or_else(remembered)?, Source::Environment)));
        found.filter(|(value, _)| !value.trim().is_empty())
    }

    /// The variables in which the client would find values of ours.
    pub fn replaced(&self) -> impl Iterator<Item = &str> {
        self.enabled.0.keys().chain(self.inherited.0.keys()).map(String::as_str)
    }

    pub fn has_our_hook(&self, event: &str) -> bool {
        let groups = self.layers.iter().filter_map(|(_, layer)| layer["hooks"][event].as_array());
        let hooks = groups.flatten().filter_map(|group| group["hooks"].as_array()).flatten();
        hooks.filter_map(|hook| hook["command"].as_str()).any(hooks::is_ours)
    }

    /// What keeps the client from running our hooks, if anything does.
    pub fn hooks_stopper(&self) -> Option<&'static str> {
        let option = ["--safe-mode", "--bare"].into_iter().find(|it| self.has_option(it));
        let mut settings = ["disableAllHooks", "allowManagedHooksOnly"].into_iter();
        option.or_else(|| settings.find(|name| self.setting(name) == Some(&Value::Bool(true))))
    }

    fn has_option(&self, name: &str) -> bool {
        self.args.iter().take_while(|arg| *arg != "--").any(|arg| arg == name)
    }

    fn option_values(&self, name: &str) -> Vec<String> {
        take_options(&self.args, name).1
    }

    /// Whether the client reads the files of this source: `user`, `project` or `local`.
    pub fn reads(&self, source: &str) -> bool {
        reads(&self.args, source)
    }

    /// Whether the user has let the project's instruction files import from outside it.
    pub fn allows_external_imports(&self) -> bool {
        let project = &self.state["projects"][&*main_checkout(&self.folder).to_string_lossy()];
        project["hasClaudeMdExternalIncludesApproved"] == true
    }

    pub fn excludes_instructions(&self, path: &Path) -> bool {
        let patterns = self.merged_list("claudeMdExcludes").unwrap_or_default();
        patterns.iter().any(|pattern| fast_glob::glob_match(pattern, &*path.to_string_lossy()))
    }

    pub fn has_our_commands(&self) -> bool {
        let reads_user =
            self.layers.iter().any(|(source, layer)| *source == Source::User && !layer.is_null());
        reads_user && config_dir().is_some_and(|dir| crate::app::slash::folder(&dir).is_dir())
    }

    pub fn value(&self, name: &str) -> Option<String> {
        self.variable(name).map(|(value, _)| value)
    }

    /// Whether the client will take the project's settings without asking first.
    pub fn trusts_project(&self) -> bool {
        self.args.iter().any(|arg| arg == "-p" || arg == "--print") || self.has_accepted_folder()
    }

    fn has_accepted_folder(&self) -> bool {
        let accepted = |folder: &Path| {
            self.state["projects"][&*folder.to_string_lossy()]["hasTrustDialogAccepted"] == true
        };
        self.folder.ancestors().any(accepted) || accepted(&main_checkout(&self.folder))
    }
}

/// The settings files that a client with these arguments reads, the strongest first.
fn read_layers(
    folder: &Path,
    args: &[OsString],
    given: Map<String, Value>,
) -> Vec<(Source, Value)> {
    let reads = |source| reads(args, source);
    let user = settings_file();
    let project = |folder: &Path, name, source| {
        let path = folder.join(".claude").join(name);
        let is_read = reads(source) && Some(&path) != user.as_ref();
        (Source::Project, read_json(is_read.then_some(path)))
    };
    vec![
        (Source::Managed, read_managed(MANAGED.as_ref())),
        (Source::CommandLine, Value::Object(given)),
        project(&main_checkout(folder), "settings.local.json", "local"),
        project(folder, "settings.local.json", "local"),
        project(folder, "settings.json", "project"),
        (Source::User, read_json(user.clone().filter(|_| reads("user")))),
    ]
}

fn reads(args: &[OsString], source: &str) -> bool {
    let sources = take_option(args, "--setting-sources").1;
    sources.is_none_or(|list| list.split(',').any(|name| name.trim() == source))
}

/// Where an administrator's settings and instructions are.
pub fn managed_dir() -> &'static Path {
    Path::new(MANAGED).parent().expect("it is an absolute path")
}

/// An administrator's file, with those of the folder beside it laid over it in alphabetical order.
fn read_managed(file: &Path) -> Value {
    let entries = std::fs::read_dir(file.with_extension("d")).into_iter().flatten().flatten();
    let is_read = |name: &str| !name.starts_with('.') && name.ends_with(".json");
    let mut parts: Vec<_> = entries
        .filter(|entry| is_read(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    parts.sort();
    let mut merged = read_json(Some(file.to_owned()));
    for part in parts.into_iter().map(|path| read_json(Some(path))).filter(Value::is_object) {
        crate::app::additions::merge(&mut merged, part);
    }
    merged
}

/// The repository's root, and for a linked work tree that of the checkout it was made from.
fn main_checkout(folder: &Path) -> PathBuf {
    let root = config::checkout::work_tree(folder).to_owned();
    let linked = || {
        let link = fs_err::read_to_string(root.join(".git")).ok()?;
        let own = root.join(link.strip_prefix("gitdir:")?.trim());
        let common = own.join(fs_err::read_to_string(own.join("commondir")).ok()?.trim());
        let common = common.canonicalize().ok().filter(|it| it.ends_with(".git"))?;
        Some(common.parent()?.to_owned())
    };
    linked().unwrap_or(root)
}

/// The arguments without an option, and its last value.
fn take_option(args: &[OsString], name: &str) -> (Vec<OsString>, Option<String>) {
    let (rest, mut values) = take_options(args, name);
    (rest, values.pop())
}

/// The arguments without an option, and all of that option's values.
fn take_options(args: &[OsString], name: &str) -> (Vec<OsString>, Vec<String>) {
    let (mut rest, mut values, mut args) = (Vec::new(), Vec::new(), args.iter());
    while let Some(arg) = args.next() {
        match arg.to_str().and_then(|arg| arg.strip_prefix(name)) {
            Some("") if args.len() > 0 => {
                values.extend(args.next().map(|value| value.to_string_lossy().into_owned()))
            }
            Some(joined) if joined.starts_with('=') => values.push(joined[1..].to_owned()),
            _ if arg == "--" => rest.extend([arg].into_iter().chain(&mut args).cloned()),
            _ => rest.push(arg.clone()),
        }
    }
    (rest, values)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn an_administrators_later_files_override_the_earlier_ones() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("managed-settings.d")).unwrap();
        for (name, text) in [
            ("managed-settings.json", r#"{"a": 1, "env": {"A": "1"}}"#),
            ("managed-settings.d/20-late.json", r#"{"a": 3}"#),
            ("managed-settings.d/10-early.json", r#"{"a": 2, "env": {"B": "2"}}"#),
            ("managed-settings.d/30-broken.json", "{"),
            ("managed-settings.d/.hidden.json", r#"{"b": 4}"#),
            ("managed-settings.d/notes.txt", r#"{"a": 5}"#),
        ] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let merged = super::read_managed(&folder.path().join("managed-settings.json"));
        assert_eq!(merged, json!({ "a": 3, "env": { "A": "1", "B": "2" } }));
    }
}
