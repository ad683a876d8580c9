//! Finding a thread's rollout, and its name.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::line;

/// The newest rollout of `thread`, in the same `sessions/YEAR/MONTH/DAY` tree as the rollout `near`.
pub fn find(near: &Path, thread: &str) -> Option<PathBuf> {
    find_all(near, thread)?.into_iter().max()
}

/// A rollout, and those that it goes on from. A fork's has only what is new, and so has the one that a
/// rewind starts.
pub fn history(rollout: &Path) -> Vec<PathBuf> {
    let mut files = vec![rollout.to_owned()];
    let mut index = 0;
    while let Some(path) = files.get(index) {
        let mut base = None;
        _ = client::transcript::open(path).and_then(|text| {
            line::for_each(text, |first| {
                base = first.and_then(|it| find_all(rollout, it.payload.history_base?.thread_id));
                ControlFlow::Break(())
            })
        });
        let new: Vec<_> = base.into_iter().flatten().filter(|it| !files.contains(it)).collect();
        files.extend(new);
        index += 1;
    }
    files
}

fn find_all(near: &Path, thread: &str) -> Option<Vec<PathBuf>> {
    let sessions = near.ancestors().nth(4)?;
    // An id starts with the time of its making, and the folders go by some local time.
    let made = i64::from_str_radix(&thread.get(..13)?.replace('-', ""), 16).ok()?;
    let made = Timestamp::from_millisecond(made).ok()?;
    let days = [-24, 0, 24].into_iter().filter_map(|hours| {
        let day =
            TimeZone::UTC.to_datetime(made.checked_add(SignedDuration::from_hours(hours)).ok()?);
        Some(sessions.join(day.strftime("%Y/%m/%d").to_string()))
    });
    let files = days.flat_map(fs_err::read_dir).flatten().flatten();
    let own = files.filter(|file| file.file_name().to_string_lossy().contains(thread));
    Some(own.map(|file| file.path()).collect())
}

/// The name that the user or Codex has last given to the thread.
pub fn thread_name(home: &Path, thread: &str) -> Option<String> {
    thread_names(home, thread).remove(thread)
}

/// The names of threads by their ids. Only the lines of the index that contain `text` are parsed.
pub fn thread_names(home: &Path, text: &str) -> HashMap<String, String> {
    #[derive(Deserialize)]
    struct Entry {
        id: String,
        thread_name: String,
    }
    let index = config::files::read_text(&home.join("session_index.jsonl"));
    let index = index.ok().flatten().unwrap_or_default();
    let lines = index.lines().filter(|line| line.contains(text));
    lines.flat_map(serde_json::from_str::<Entry>).map(|it| (it.id, it.thread_name)).collect()
}
