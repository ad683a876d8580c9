//! Which sessions' folders `compaction.exclude` covers.
//!
//! The answer depends on a folder's symlinks and repository, and its mount may have stalled. So each
//! folder is looked at once, on a thread of its own, and the relay thread waits only briefly for that.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

pub struct Exclusions {
    covers: Box<dyn Fn(&Path) -> bool + Send + Sync>,
    answers: Mutex<HashMap<PathBuf, Answer>>,
    answered: Condvar,
}

#[derive(Clone, Copy)]
enum Answer {
    /// A thread is looking at the folder. Callers wait for it until this time.
    Due(Instant),
    Known(bool),
}

impl Exclusions {
    /// `covers` says whether a folder is excluded. It runs on other threads, and so may block.
    pub fn new(covers: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        Self { covers: Box::new(covers), answers: Mutex::default(), answered: Condvar::new() }
    }

    /// Whether the folder is excluded. A folder counts as excluded until its disk has answered.
    pub fn may_cover(self: &Arc<Self>, folder: &Path) -> bool {
        let mut answers = self.answers.lock();
        loop {
            match answers.get(folder).copied() {
                Some(Answer::Known(is_covered)) => return is_covered,
                Some(Answer::Due(time)) if time <= Instant::now() => return true,
                Some(Answer::Due(time)) => _ = self.answered.wait_until(&mut answers, time),
                None if self.look_at(folder, &mut answers).is_err() => return true,
                None => {}
            }
        }
    }

    fn look_at(
        self: &Arc<Self>,
        folder: &Path,
        answers: &mut HashMap<PathBuf, Answer>,
    ) -> std::io::Result<()> {
        let now = Instant::now();
        let due = answers.values().filter_map(|answer| match answer {
            Answer::Due(time) => Some(*time),
            Answer::Known(_) => None,
        });
        // A stalled mount may hold many sessions' folders, and costs only one wait for them all.
        let time = due.min().unwrap_or(now + MAX_WAIT);
        if answers.len() >= MAX_FOLDERS {
            answers.retain(|_, answer| matches!(answer, Answer::Due(_)));
        }
        let (exclusions, owned) = (self.clone(), folder.to_owned());
        std::thread::Builder::new().spawn(move || {
            let answer = Answer::Known((exclusions.covers)(&owned));
            exclusions.answers.lock().insert(owned, answer);
            exclusions.answered.notify_all();
        })?;
        answers.insert(folder.to_owned(), Answer::Due(time));
        Ok(())
    }
}

/// How long the relay thread waits for the answer about a folder.
const MAX_WAIT: Duration = Duration::from_millis(250);
const MAX_FOLDERS: usize = 4_096;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stalled_mount_holds_up_no_other_folder_and_counts_as_excluded_until_it_answers() {
        let mount = Arc::new(Mutex::new(()));
        let (stall, shared) = (mount.lock(), mount.clone());
        let exclusions = Arc::new(Exclusions::new(move |folder| {
            drop(folder.starts_with("/mount").then(|| shared.lock()));
            folder.starts_with("/secret")
        }));
        let may_cover = |folder: &str| exclusions.may_cover(folder.as_ref());
        let start = Instant::now();
        let becomes_known = |folder: &str| {
            while may_cover(folder) {
                assert!(start.elapsed() < Duration::from_secs(60), "{folder}");
                std::thread::yield_now();
            }
        };

        assert!((0..100).all(|index| may_cover(&format!("/mount/{index}"))));
        assert!(start.elapsed() < 50 * MAX_WAIT, "each folder was waited for");
        becomes_known("/home");
        drop(stall);
        becomes_known("/mount/0");
        assert!(may_cover("/secret/plans"));
    }
}
