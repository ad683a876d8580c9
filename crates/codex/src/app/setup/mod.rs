//! The user's own setup of Codex: its layers of settings, its variables and its command line.

pub mod hooks;
pub mod limits;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value;

use super::arguments::Arguments;
use super::{env, toml};

pub struct Setup {
    pub home: PathBuf,
    /// Where the session works.
    pub folder: PathBuf,
    pub args: Arguments,
    /// The layers of settings, the weakest first.
    layers: Vec<Layer>,
    /// What an administrator demands.
    requirements: Value,
    /// The variables of `.env` in Codex's folder, which win over those that it is started with.
    pub file_variables: BTreeMap<String, String>,
    /// The id of the provider in the thread's rollout, which wins over the settings.
    pub thread_provider: Option<String>,
}

struct Layer {
    source: Source,
    path: PathBuf,
    settings: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    System,
    User,
    Profile,
    Project,
    CommandLine,
    Managed,
}

impl Setup {
    /// Reads the setup for a Codex that is started in `folder` with `args`.
    pub fn read(folder: &Path, args: &[OsString]) -> anyhow::Result<Self> {
        let args = Arguments::parse(args);
        let folder =
            args.value("--cd").map_or(folder.into(), |to| config::files::real(&folder.join(to)));
        Self::at(env::needed_codex_home()?, folder, args)
    }

    /// What holds in every folder, with these in the place of the user's settings file and of a
    /// profile's.
    pub fn everywhere(user: &Value, profile: &Value) -> anyhow::Result<Self> {
        let mut setup = Self::read(Path::new("/"), &[])?;
        setup.layers.retain(|layer| layer.source != Source::Project);
        setup.replace(Source::User, user.clone());
        // Nothing lies between a profile and the command line here.
        setup.replace(Source::CommandLine, profile.clone());
        Ok(setup)
    }

    /// For a Codex with no arguments, that is to act as if it had this profile and these settings on
    /// its command line.
    pub fn restored(
        home: PathBuf,
        folder: &Path,
        profile: Option<&str>,
        given: Value,
    ) -> anyhow::Result<Self> {
        let args = Vec::from_iter(profile.map(|name| format!("--profile={name}").into()));
        let mut setup = Self::at(home, folder.into(), Arguments::parse(&args))?;
        setup.args = Arguments::default();
        setup.replace(Source::CommandLine, given);
        Ok(setup)
    }

    /// Reads the setup of a session that works in `folder`, in the running process `pid`.
    pub fn of_process(pid: u32, folder: &Path) -> anyhow::Result<Self> {
        let process = host::process::find(pid).context("Codex's process was not found")?;
        let args = Arguments::parse(process.arguments.get(1..).unwrap_or_default());
        Self::at(env::needed_codex_home()?, folder.into(), args)
    }

    fn at(home: PathBuf, folder: PathBuf, args: Arguments) -> anyhow::Result<Self> {
        let system = Path::new(SYSTEM_FOLDER);
        let mut files = vec![(Source::System, system.join(CONFIG_FILE))];
        if !args.has("--ignore-user-config") {
            files.push((Source::User, home.join(CONFIG_FILE)));
            let profile = args.value("--profile").map(|name| format!("{name}.{CONFIG_FILE}"));
            files.extend(profile.map(|name| (Source::Profile, home.join(name))));
        }
        let mut setup = Self {
            layers: files.into_iter().map(Layer::read).collect::<anyhow::Result<_>>()?,
            requirements: toml::read(&system.join(REQUIREMENTS_FILE))?,
            file_variables: read_variables(&home.join(".env")),
            thread_provider: None,
            home,
            folder,
            args,
        };
        // Codex reports a project's mistakes itself.
        let projects = setup.project_files().into_iter().map(|path| (Source::Project, path));
        setup.layers.extend(projects.flat_map(Layer::read));
        let (path, settings) = (COMMAND_LINE.into(), setup.args.settings());
        setup.layers.push(Layer { source: Source::CommandLine, path, settings });
        setup.layers.push(Layer::read((Source::Managed, system.join("managed_config.toml")))?);
        Ok(setup)
    }

    fn replace(&mut self, source: Source, settings: Value) {
        if let Some(layer) = self.layers.iter_mut().find(|layer| layer.source == source) {
            layer.settings = settings;
        }
    }

    /// The value in force at a JSON pointer, and whose it is.
    pub fn find(&self, pointer: &str) -> Option<(&Value, Source)> {
        self.values(pointer).next()
    }

    pub fn setting(&self, pointer: &str) -> Option<&Value> {
        Some(self.find(pointer)?.0)
    }

    /// Like [`find`](Self::find), for a setting that says where a credential goes. A project cannot
    /// make such a setting.
    pub fn routing(&self, pointer: &str) -> Option<(&str, Source)> {
        let (value, source) = self.values(pointer).find(|(_, it)| *it != Source::Project)?;
        Some((value.as_str().filter(|text| !text.is_empty())?, source))
    }

    /// A table of such settings, with each field from the strongest layer that has it.
    pub fn merged(&self, pointer: &str) -> Value {
        let layers = self.values(pointer).filter(|(_, source)| *source != Source::Project);
        layers.fold(Value::Null, |mut merged, (weaker, _)| {
            fill(&mut merged, weaker);
            merged
        })
    }

    /// The options that have another start of Codex find the login that this one finds.
    pub fn sign_in_options(&self) -> anyhow::Result<Vec<String>> {
        let set = SIGN_IN_SETTINGS
            .iter()
            .filter_map(|name| Some((*name, self.routing(&format!("/{name}"))?.0)));
        toml::options(&set.collect())
    }

    pub fn requirement(&self, name: &str) -> &Value {
        &self.requirements[name]
    }

    /// The first of these variables that has a value, as Codex would see them.
    pub fn variable(&self, names: &[&str]) -> Option<String> {
        let value = |name| self.file_variables.get(name).cloned().or(std::env::var(name).ok());
        names.iter().find_map(|name| value(*name).filter(|value| !value.trim().is_empty()))
    }

    /// The setting that keeps Codex from running our hooks.
    pub fn hooks_stopper(&self) -> Option<&'static str> {
        if self.has_hooks_off() {
            Some("features.hooks = false")
        } else {
            (self.requirement(ONLY_MANAGED) == true).then_some(ONLY_MANAGED)
        }
    }

    fn has_hooks_off(&self) -> bool {
        self.requirement("features")["hooks"] == false
            || self.setting("/features/hooks").is_some_and(|is_on| is_on == false)
    }

    /// The value at a JSON pointer in each layer that has one, the strongest first.
    pub fn values(&self, pointer: &str) -> impl Iterator<Item = (&Value, Source)> {
        let layers = self.layers.iter().rev();
        layers.filter_map(move |layer| Some((layer.settings.pointer(pointer)?, layer.source)))
    }

    /// The settings files from the project's root down to the folder, if the user trusts the
    /// project.
    fn project_files(&self) -> Vec<PathBuf> {
        let config::checkout::Checkout { work_tree: root, repository: main, .. } =
            config::checkout::Checkout::of(&self.folder);
        let trust = |folder: &Path| {
            let mut tables = self.values("/projects");
            tables.find_map(|(projects, _)| projects[folder.to_str()?]["trust_level"].as_str())
        };
        let is_trusted =
            |folder: &&Path| [*folder, &root, &main].into_iter().find_map(trust) == Some("trusted");
        let folders = self.folder.ancestors().take_while(|folder| folder.starts_with(&root));
        let folders = folders.filter(is_trusted).map(|folder| folder.join(".codex"));
        let mut files: Vec<_> =
            folders.filter(|it| *it != self.home).map(|it| it.join(CONFIG_FILE)).collect();
        files.reverse();
        files
    }
}

impl Layer {
    fn read((source, path): (Source, PathBuf)) -> anyhow::Result<Self> {
        Ok(Self { source, settings: toml::read(&path)?, path })
    }
}

/// Adds to `table`, at any depth, what only `weaker` has.
fn fill(table: &mut Value, weaker: &Value) {
    match (table, weaker) {
        (Value::Object(fields), Value::Object(others)) => {
            others.iter().for_each(|(name, it)| fill(fields.entry(name).or_insert(Value::Null), it))
        }
        (empty @ Value::Null, _) => *empty = weaker.clone(),
        _ => {}
    }
}

/// Codex takes none of its own variables from this file.
fn read_variables(path: &Path) -> BTreeMap<String, String> {
    let text = config::files::read_text(path).ok().flatten().unwrap_or_default();
    let variables = text.lines().filter_map(|line| {
        let (name, value) = line.split_once('=')?;
        let name = name.split_whitespace().last().filter(|_| !line.trim().starts_with('#'))?;
        Some((name.to_owned(), shlex::split(value)?.join(" ")))
    });
    variables.filter(|(name, _)| !name.to_uppercase().starts_with("CODEX_")).collect()
}

pub const CONFIG_FILE: &str = "config.toml";
/// What Codex calls the settings of its command line, where it names a file.
pub const COMMAND_LINE: &str = "/<session-flags>/config.toml";
/// The settings that say where Codex finds its login, and which service that login is for.
pub const SIGN_IN_SETTINGS: [&str; 2] = ["cli_auth_credentials_store", "chatgpt_base_url"];
const SYSTEM_FOLDER: &str = "/etc/codex";
const REQUIREMENTS_FILE: &str = "requirements.toml";
const ONLY_MANAGED: &str = "allow_managed_hooks_only";
