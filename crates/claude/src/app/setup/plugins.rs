//! The plugins that the client has loaded, and their hooks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Setup, Source, config_dir, main_checkout, read_json};
use crate::app::env;

pub struct Plugin {
    name: String,
    pub root: PathBuf,
    /// The folder in which the plugin keeps data that outlasts an update.
    pub data: PathBuf,
    /// The values that the user has set for the plugin's options.
    pub options: BTreeMap<String, String>,
    pub defaults: BTreeMap<String, String>,
    /// The plugin's tables of hooks, each of which maps events to hooks.
    pub(super) hooks: Vec<Value>,
}

impl Setup {
    pub(super) fn plugins(&self) -> Vec<Plugin> {
        let Some(config) = config_dir() else { return Vec::new() };
        let home =
            env::folder("CLAUDE_CODE_PLUGIN_CACHE_DIR").unwrap_or_else(|| config.join("plugins"));
        let mut plugins = Vec::new();
        for folder in self.option_values("--plugin-dir") {
            plugins.push(self.plugin(
                &home,
                self.folder.join(folder),
                None,
                "inline",
                &Value::Null,
            ));
        }

        let marketplaces = read_json(Some(home.join("known_marketplaces.json")));
        let installed = read_json(Some(home.join("installed_plugins.json")));
        let checkout = main_checkout(&self.folder);
        for (id, copies) in installed["plugins"].as_object().into_iter().flatten() {
            let Some((name, marketplace)) = id.rsplit_once('@') else { continue };
            let project = |copy: &Value| copy["projectPath"].as_str().map(PathBuf::from);
            let copies = copies.as_array().into_iter().flatten();
            let copy = (copies
                .filter(|copy| project(copy).is_none_or(|it| it == self.folder || it == checkout)))
            .max_by_key(|copy| project(copy).is_some());
            let Some(copy) = copy.filter(|_| self.enables(id) == Some(true)) else { continue };
            let (entry, listed) = (&copy["entryDeclarations"], &marketplaces[marketplace]);
            // A marketplace that is a folder is read in place.
            let root = match (listed["installLocation"].as_str(), entry["relativeSource"].as_str())
            {
                (Some(folder), Some(source)) if listed["source"]["source"] == "directory" => {
                    Some(Path::new(folder).join(source).components().collect())
                }
                _ => copy["installPath"].as_str().map(PathBuf::from),
            };
            // One that is given on the command line takes the place of an installed one.
            if let Some(root) = root.filter(|_| !self.is_given(&plugins, name)) {
                plugins.push(self.plugin(&home, root, Some(name), marketplace, &entry["hooks"]));
            }
        }

        let user = self.reads("user").then(|| config.join("skills"));
        let project = (self.reads("project") && self.has_accepted_folder())
            .then(|| self.folder.join(".claude/skills"));
        let folders =
            user.into_iter().chain(project).flat_map(fs_err::read_dir).flatten().flatten();
        for root in folders.map(|entry| entry.path()).filter(|root| root.join(MANIFEST).is_file()) {
            let plugin = self.plugin(&home, root, None, "skills-dir", &Value::Null);
            if self.enables(&format!("{}@skills-dir", plugin.name)) != Some(false) {
                plugins.push(plugin);
            }
        }
        plugins
    }

    fn is_given(&self, plugins: &[Plugin], name: &str) -> bool {
        plugins
            .iter()
            .take(self.option_values("--plugin-dir").len())
            .any(|plugin| plugin.name == name)
    }

    fn enables(&self, id: &str) -> Option<bool> {
        self.layers.iter().find_map(|(_, layer)| layer["enabledPlugins"][id].as_bool())
    }

    /// `listed` are the hooks that the marketplace's entry declares.
    fn plugin(
        &self,
        home: &Path,
        root: PathBuf,
        name: Option<&str>,
        marketplace: &str,
        listed: &Value,
    ) -> Plugin {
        let manifest = read_json(Some(root.join(MANIFEST)));
        let folder = root.file_name().unwrap_or_default().to_string_lossy();
        let name = name.or(manifest["name"].as_str()).unwrap_or(&folder).to_owned();
        let id = format!("{name}@{marketplace}");
        let standard = Value::from("hooks/hooks.json");
        let declared = [&standard, &manifest["hooks"], listed].into_iter();
        let declared = declared
            .flat_map(|one| one.as_array().map_or(std::slice::from_ref(one), Vec::as_slice));
        let hooks = declared.map(|one| match one.as_str() {
            Some(file) => read_json(Some(root.join(file)))["hooks"].take(),
            None => one.get("hooks").unwrap_or(one).clone(),
        });
        let hooks = hooks.collect();

        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        // The client takes no option from a project, which could then steer the plugin's commands.
        let layers = self.layers.iter().rev().filter(|(source, _)| *source != Source::Project);
        let options =
            layers.filter_map(|(_, layer)| layer["pluginConfigs"][&id]["options"].as_object());
        let defaults = manifest["userConfig"].as_object().into_iter().flatten();
        Plugin {
            data: home
                .join("data")
                .join(id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")),
            options: options.flatten().map(|(name, value)| (name.clone(), text(value))).collect(),
            defaults: defaults
                .filter_map(|(name, it)| Some((name.clone(), text(it.get("default")?))))
                .collect(),
            name,
            root,
            hooks,
        }
    }
}

const MANIFEST: &str = ".claude-plugin/plugin.json";
