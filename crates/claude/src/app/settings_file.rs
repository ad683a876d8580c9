//! The file of merged settings that `run` gives to Claude Code.
//!
//! A session in the background reads it again whenever it is respawned, long after `run` has exited.
//! Claude Code lists such sessions in its folder `jobs`, each with the arguments to respawn it with.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use config::{Paths, files, routes};
use tempfile::NamedTempFile;

use crate::app::generated::write_if_changed;

pub(crate) enum SettingsFile {
    /// The file holds only our own additions, and is shared by all sessions that get the same ones.
    Shared(PathBuf),
    /// The file holds the user's `--settings`, and perhaps a key. It is deleted with the last
    /// session that uses it.
    Private { path: PathBuf, paths: Paths, in_use: File },
    /// The file is a temporary one, because the data folder cannot be written.
    Temporary(NamedTempFile),
}

impl SettingsFile {
    pub fn write(paths: &Paths, text: &str, is_private: bool) -> io::Result<Self> {
        sweep(paths);
        let stored = if is_private { private(paths, text) } else { shared(paths, text) };
        stored.or_else(|_| {
            let mut file =
                tempfile::Builder::new().prefix("pauseless-").suffix(".json").tempfile()?;
            file.write_all(text.as_bytes())?;
            Ok(Self::Temporary(file))
        })
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Shared(path) | Self::Private { path, .. } => path,
            Self::Temporary(file) => file.path(),
        }
    }
}

impl Drop for SettingsFile {
    fn drop(&mut self) {
        if let Self::Private { paths, in_use, .. } = self {
            _ = in_use.unlock();
            sweep(paths);
        }
    }
}

/// Deletes each private file that no `run` holds and no background session can be respawned with.
pub fn sweep(paths: &Paths) {
    let Ok(_no_writer) = lock(&private_folder(paths)) else { return };
    for entry in fs_err::read_dir(private_folder(paths)).into_iter().flatten().flatten() {
        let folder = entry.path();
        let is_held = File::open(&folder).is_ok_and(|folder| folder.try_lock().is_err());
        if !is_held && !is_used_by_job(&folder) {
            _ = fs_err::remove_dir_all(folder);
        }
    }
}

/// Each private file has a folder of its own, which its `run` keeps locked.
fn private(paths: &Paths, text: &str) -> io::Result<SettingsFile> {
    files::create_private_dir(&private_folder(paths))?;
    let _no_sweep = lock(&private_folder(paths))?;
    let folder = tempfile::Builder::new().prefix("run-").tempdir_in(private_folder(paths))?;
    let in_use = lock(folder.path())?;
    // The process that sweeps may have another CLAUDE_CONFIG_DIR.
    let jobs =
        std::path::absolute(crate::app::setup::config_dir().unwrap_or_default().join("jobs"))?;
    files::write_private(&folder.path().join(JOBS), jobs.as_os_str().as_bytes())?;
    files::write_private(&folder.path().join(SETTINGS), text.as_bytes())?;
    Ok(SettingsFile::Private { path: folder.keep().join(SETTINGS), paths: paths.clone(), in_use })
}

fn is_used_by_job(folder: &Path) -> bool {
    let (Ok(jobs), Some(name)) = (fs_err::read(folder.join(JOBS)), folder.file_name()) else {
        return false;
    };
    let wanted = format!("{}/{SETTINGS}", name.display());
    let mut jobs = fs_err::read_dir(OsString::from_vec(jobs)).into_iter().flatten().flatten();
    jobs.any(|job| {
        fs_err::read_to_string(job.path().join("state.json"))
            .is_ok_and(|state| state.contains(&wanted))
    })
}

fn shared(paths: &Paths, text: &str) -> io::Result<SettingsFile> {
    let folder = paths.routes().join("settings");
    let path = folder.join(format!("{}.json", routes::name(text.as_bytes())));
    write_if_changed(&path, text)?;
    fs_err::File::open(&path)?.file().set_modified(SystemTime::now())?;
    for file in fs_err::read_dir(folder)?.flatten() {
        let modified = file.metadata().and_then(|metadata| metadata.modified());
        if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_UNUSED_TIME)) {
            _ = fs_err::remove_file(file.path());
        }
    }
    Ok(SettingsFile::Shared(path))
}

fn private_folder(paths: &Paths) -> PathBuf {
    paths.routes().join("private")
}

fn lock(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.lock().map(|()| file)
}

const SETTINGS: &str = "settings.json";
/// Holds the path of Claude Code's folder of background sessions.
const JOBS: &str = "jobs";
const MAX_UNUSED_TIME: Duration = Duration::from_secs(30 * 86_400);
