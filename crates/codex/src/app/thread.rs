//! How a thread was started, as far as that decides where its requests go.
//!
//! A rollout names its provider, but not the profile or the options that defined it. A release and
//! a handoff's fork must reach the same server, so the session's hook records those.

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use config::{Paths, Settings, files, routes};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::provider::{BASE_URL, Provider, TABLES};
use super::setup::Setup;
use super::{env, route};

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Start {
    profile: Option<String>,
    /// What the command line said of the provider, without its key and headers.
    settings: Value,
    /// The base URL of Ollama or LM Studio.
    oss_url: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Record {
    start: Start,
    rollout: PathBuf,
}

/// A thread that needs only Codex's main settings has no record.
pub fn record(paths: &Paths, setup: &Setup, thread: &str, rollout: &Path) -> anyhow::Result<()> {
    let (start, path) = (Start::of(paths, setup)?, file(paths, thread));
    if start == Start::default() {
        _ = fs_err::remove_file(path);
        return Ok(());
    }
    let record = serde_json::to_vec(&Record { start, rollout: rollout.into() })?;
    Ok(files::write_private(&path, &record)?)
}

/// The setup that the thread last ran in, from Codex's files in `home` as they are now.
pub fn setup(
    paths: &Paths,
    home: PathBuf,
    folder: &Path,
    thread: &str,
    rollout: Option<&Path>,
) -> anyhow::Result<Setup> {
    let Start { profile, settings, oss_url } = read(&file(paths, thread)).start;
    let mut setup = Setup::restored(home, folder, profile.as_deref(), settings)?;
    setup.file_variables.extend(oss_url.map(|url| (env::OSS_BASE_URL.into(), url)));
    setup.thread_provider = rollout.and_then(provider_id);
    Ok(setup)
}

/// The provider that a thread was begun with. Codex keeps it when the thread is resumed.
pub fn provider_id(rollout: &Path) -> Option<String> {
    let first = client::transcript::open(rollout).ok()?.lines().next()?.ok()?;
    let meta: Value = serde_json::from_str(&first).ok()?;
    meta["payload"]["model_provider"].as_str().map(str::to_owned)
}

/// Deletes the records of threads that have been deleted.
pub fn sweep(paths: &Paths) -> io::Result<()> {
    for entry in fs_err::read_dir(folder(paths))? {
        let path = entry?.path();
        let rollout = read(&path).rollout;
        // A rollout lies in `sessions/YEAR/MONTH/DAY`, and may since have been archived or packed.
        let archive = rollout.ancestors().nth(5).map(|home| home.join("archived_sessions"));
        let archived = archive.zip(rollout.file_name()).map(|(folder, name)| folder.join(name));
        let exists = |path: PathBuf| path.exists() || path.with_added_extension("zst").exists();
        if !archived.into_iter().chain([rollout]).any(exists) {
            fs_err::remove_file(path)?;
        }
    }
    Ok(())
}

impl Start {
    fn of(paths: &Paths, setup: &Setup) -> anyhow::Result<Self> {
        let profile = setup.args.value("--profile").map(str::to_owned);
        let mut start = Self { profile, ..Self::default() };
        let Some(provider) = Provider::chosen(setup) else { return Ok(start) };
        if let Provider::Custom(id) = &provider {
            let mut given =
                setup.args.settings()[TABLES][id].as_object().cloned().unwrap_or_default();
            given.retain(|name, _| !NOT_RECORDED.contains(&name.as_str()));
            if !given.is_empty() {
                start.settings = json!({ TABLES: { id: given } });
            }
        }
        // `run` repeats the base URL of Codex's files, and a later change there must hold.
        let settings = Settings::load(paths)?;
        let own = |setup| route::own_base_url(paths, &settings, setup, &provider);
        let files = Setup::restored(
            setup.home.clone(),
            &setup.folder,
            start.profile.as_deref(),
            Value::Null,
        )?;
        let url = own(setup)?;
        if let Provider::Oss(_) = provider {
            start.oss_url = url.map(String::from);
        } else if own(&files).ok().as_ref() != Some(&url) {
            provider.set_base_url(&mut start.settings, url.as_ref().map_or("", |url| url.as_str()));
        }
        Ok(start)
    }
}

fn read(path: &Path) -> Record {
    serde_json::from_slice(&fs_err::read(path).unwrap_or_default()).unwrap_or_default()
}

fn file(paths: &Paths, thread: &str) -> PathBuf {
    folder(paths).join(routes::name(thread.as_bytes()))
}

fn folder(paths: &Paths) -> PathBuf {
    paths.routes().join("threads")
}

/// The provider's fields that a record leaves out. The base URL is recorded apart, and the others
/// hold credentials, which live in memory only.
const NOT_RECORDED: [&str; 3] = [BASE_URL, "experimental_bearer_token", "http_headers"];
