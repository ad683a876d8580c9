//! The settings in force, kept in step with their file.

mod exclusions;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use config::accepted::{self, InForce};
use config::{Paths, Settings, Storage, Upstream, files};
use parking_lot::Mutex;

use exclusions::Exclusions;

pub struct LiveSettings {
    paths: Paths,
    loaded: Mutex<Loaded>,
    /// This lock is held while the file is read, so that readers of `loaded` never wait for the disk.
    accepted: Mutex<Accepted>,
}

struct Loaded {
    settings: Arc<Settings>,
    /// The default upstream, or `None` if a mistake in the file leaves it unknown.
    upstream: Option<Arc<Upstream>>,
    /// The matcher of `compaction.exclude`, or `None` if no folder is excluded.
    exclusions: Option<Arc<Exclusions>>,
    /// The state of the file when it was last read, or `None` before the first reading.
    stamp: Option<Stamp>,
    /// The settings were replaced, and [`LiveSettings::take_change`] has not reported that yet.
    changed: bool,
    /// The reason why the file is not in force as it stands, for the user.
    error: Option<String>,
}

/// This gateway's own copy of the accepted settings, in case the copy on the disk is lost.
#[derive(Default)]
struct Accepted {
    text: Option<String>,
    /// The text was written to the disk, so a copy there is at least as new.
    is_on_disk: bool,
}

/// The file's inode, size and time of change. All are zero if there is no file.
type Stamp = (u64, u64, i64, i64);

impl LiveSettings {
    pub fn new(paths: Paths) -> Self {
        let loaded = Mutex::new(Loaded::fallback(&paths));
        let settings = Self { paths, loaded, accepted: Mutex::default() };
        settings.refresh();
        settings
    }

    pub fn get(&self) -> Arc<Settings> {
        self.loaded.lock().settings.clone()
    }

    /// The settings with the text that they were read from. This call waits for a reading that is
    /// under way.
    pub fn in_force(&self) -> InForce {
        let accepted = self.accepted.lock();
        let (settings, text) = ((*self.get()).clone(), accepted.text.clone().unwrap_or_default());
        InForce { settings, text, held: Vec::new() }
    }

    /// Whether `compaction.exclude` covers this folder. A folder whose disk does not answer counts
    /// as covered.
    pub fn excludes(&self, folder: &Path) -> bool {
        let exclusions = self.loaded.lock().exclusions.clone();
        exclusions.is_some_and(|exclusions| exclusions.may_cover(folder))
    }

    /// The upstream of requests that name no route.
    pub fn default_upstream(&self) -> Option<Arc<Upstream>> {
        self.loaded.lock().upstream.clone()
    }

    /// Whether the settings have changed since this was last asked.
    pub fn take_change(&self) -> bool {
        std::mem::take(&mut self.loaded.lock().changed)
    }

    pub fn error(&self) -> Option<String> {
        self.loaded.lock().error.clone()
    }

    /// A [`refresh`](Self::refresh) that costs the relay thread only one `stat`.
    pub async fn refresh_off_thread(self: &Arc<Self>) {
        if self.is_stale() {
            let settings = self.clone();
            host::blocking(move || settings.refresh()).await;
        }
    }

    /// Reads the file again if it has changed. After a mistake the last good settings stay.
    pub fn refresh(&self) {
        let mut accepted = self.accepted.lock();
        if !self.is_stale() {
            return;
        }
        // A command writes the file and the accepted copy under this lock.
        let _lock = files::lock(&self.paths.settings_lock());
        let stamp = Some(stamp(&self.paths));
        let on_disk = accepted::read(&self.paths);
        let last = if accepted.is_on_disk {
            on_disk.or(accepted.text.clone())
        } else {
            accepted.text.clone().or(on_disk)
        };
        match InForce::over(&self.paths, last.as_deref()) {
            Ok(in_force) => {
                let error = in_force.notice();
                crate::log::set_level(in_force.settings.log.level);
                tracing::debug!(held = ?in_force.held, "read the settings");
                if let Some(notice) = &error {
                    tracing::warn!("{notice}");
                }
                accepted.is_on_disk = accepted::write(&self.paths, &in_force.text).is_ok();
                accepted.text = Some(in_force.text);
                let loaded = Loaded { stamp, error, ..Loaded::new(in_force.settings) };
                *self.loaded.lock() = loaded;
            }
            Err(error) => {
                tracing::warn!("the settings file has an error; `pauseless status` shows it");
                let mut loaded = self.loaded.lock();
                loaded.stamp = stamp;
                loaded.error = Some(format!("{error} (until that is mended, the file is ignored)"));
            }
        }
    }

    /// Call this when the data folder has been deleted. If the settings file is gone too, or is not
    /// in force as it stands, the accepted copy is written again, so that no session changes its
    /// upstream.
    pub fn leave_for_successor(&self) {
        self.refresh();
        let accepted = self.accepted.lock();
        if let Some(text) = accepted.text.as_ref().filter(|_| self.error().is_some()) {
            let _lock = files::lock(&self.paths.settings_lock());
            if accepted::read(&self.paths).is_none() {
                _ = accepted::write(&self.paths, text);
            }
        }
    }

    fn is_stale(&self) -> bool {
        let stamp = stamp(&self.paths);
        self.loaded.lock().stamp != Some(stamp)
    }
}

impl Loaded {
    fn new(settings: Settings) -> Self {
        let upstream = settings.upstream.clone().with_environment(|name| std::env::var(name).ok());
        Self {
            exclusions: (!settings.compaction.exclude.is_empty()).then(|| {
                let matcher = settings.compaction.exclude.matcher();
                Arc::new(Exclusions::new(move |folder| matcher.covers(folder)))
            }),
            settings: Arc::new(settings),
            upstream: Some(Arc::new(upstream)),
            stamp: None,
            changed: true,
            error: None,
        }
    }

    /// The settings for a file that has a mistake at the start, which are those of the last gateway.
    /// Without those, it is not known what the user has turned off, so nothing is summarised or deleted.
    fn fallback(paths: &Paths) -> Self {
        if let Some(settings) = accepted::settings(paths) {
            return Self::new(settings);
        }
        let mut cautious = Settings { storage: Storage::UNLIMITED, ..Settings::default() };
        cautious.compaction.enabled = false;
        cautious.handoff.enabled = false;
        let text = files::read_text(&paths.settings).ok().flatten();
        match text.as_deref().and_then(Upstream::salvage) {
            Some(upstream) => Self::new(Settings { upstream, ..cautious }),
            // Only sessions that bring their own route are relayed.
            None => Self { upstream: None, ..Self::new(cautious) },
        }
    }
}

fn stamp(paths: &Paths) -> Stamp {
    let file = std::fs::metadata(&paths.settings);
    file.map(|file| (file.ino(), file.len(), file.mtime(), file.mtime_nsec())).unwrap_or_default()
}
