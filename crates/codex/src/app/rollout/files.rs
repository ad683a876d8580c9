//! Finding a thread's rollout, and its name.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

/// The newest rollout of `thread`, in the same `sessions/YEAR/MONTH/DAY` tree as the rollout `near`.
pub fn find(near: &Path, thread: &str) -> Option<PathBuf> {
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
    own.map(|file| file.path()).max()
}

/// The name that the user or Codex has last given to the thread.
pub fn thread_name(home: &Path, thread: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Entry {
        id: String,
        thread_name: String,
    }
    let index = config::files::read_text(&home.join("session_index.jsonl")).ok()??;
    let lines = index.lines().rev().filter(|line| line.contains(thread));
    let mut entries = lines.flat_map(serde_json::from_str::<Entry>);
    Some(entries.find(|entry| entry.id == thread)?.thread_name)
}
