//! The settings, kept in step with their file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::{Paths, Settings, Upstream};
use parking_lot::Mutex;

pub struct LiveSettings {
    paths: Paths,
    loaded: Mutex<Loaded>,
}

struct Loaded {
    settings: Arc<Settings>,
    upstream: Option<Arc<Upstream>>,
    /// Looked up once, since a request must not wait for a mount that has stalled.
    excluded: Vec<PathBuf>,
    stamp: Option<Stamp>,
    fresh: bool,
    /// What is wrong with the file. The last good settings stay in force.
    error: Option<String>,
}

/// The file's inode, size and time of change.
type Stamp = (u64, u64, i64, i64);

impl LiveSettings {
    /// If the file has an error, the gateway only relays sessions that bring their own route: it
    /// cannot know what the user has turned off, or where the others' keys are meant to go.
    pub fn new(paths: Paths) -> Self {
        let mut cautious = Settings::default();
        cautious.compaction.enabled = false;
        let loaded = match paths.settings.exists() {
            true => Loaded { upstream: None, ..Loaded::new(cautious, None) },
            false => Loaded::new(Settings::default(), None),
        };
        let settings = Self { loaded: Mutex::new(loaded), paths };
        settings.refresh();
        settings
    }

    pub fn get(&self) -> Arc<Settings> {
        self.loaded.lock().settings.clone()
    }

    /// Whether `compaction.exclude` covers this folder.
    pub fn excludes(&self, folder: &Path) -> bool {
        self.loaded.lock().excluded.iter().any(|listed| folder.starts_with(listed))
    }

    /// The upstream of requests that name no route.
    pub fn default_upstream(&self) -> Option<Arc<Upstream>> {
        self.loaded.lock().upstream.clone()
    }

    /// Whether the settings have changed since this was last asked.
    pub fn take_change(&self) -> bool {
        std::mem::take(&mut self.loaded.lock().fresh)
    }

    pub fn error(&self) -> Option<String> {
        self.loaded.lock().error.clone()
    }

    /// Reads the file again if it has changed. Otherwise it costs one system call.
    pub fn refresh(&self) {
        let stamp = stamp(&self.paths);
        let mut loaded = self.loaded.lock();
        if std::mem::replace(&mut loaded.stamp, stamp) == stamp {
            return;
        }
        match Settings::load(&self.paths) {
            Ok(settings) => *loaded = Loaded::new(settings, stamp),
            Err(error) => {
                tracing::warn!("the settings file has an error; `pauseless status` shows it");
                loaded.error = Some(format!("{error} (until that is mended, the file is ignored)"));
            }
        }
    }
}

impl Loaded {
    fn new(settings: Settings, stamp: Option<Stamp>) -> Self {
        let upstream = settings.upstream.clone().with_environment(|name| std::env::var(name).ok());
        Self {
            excluded: config::files::spellings(&settings.compaction.exclude),
            settings: Arc::new(settings),
            upstream: Some(Arc::new(upstream)),
            stamp,
            fresh: true,
            error: None,
        }
    }
}

fn stamp(paths: &Paths) -> Option<Stamp> {
    let file = std::fs::metadata(&paths.settings).ok()?;
    Some((file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}
