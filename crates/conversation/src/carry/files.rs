//! Restating which files the work has touched.

use std::collections::HashSet;

use super::markup::line;
use super::{Budget, Room};

/// Lists the newest paths that fit half of the budget for notes, oldest first. A path that is in
/// `seen` is left out, and each other is added to it.
pub fn list<'a>(
    oldest_first: impl DoubleEndedIterator<Item = &'a str>,
    seen: &mut HashSet<&'a str>,
    budget: Budget,
) -> String {
    let mut room = Room(budget.notes / 2);
    let kept = oldest_first.rev().filter(|path| seen.insert(path) && room.take(path.len()));
    let lines: Vec<_> = kept.map(|path| format!("- {}\n", line(path, usize::MAX))).collect();
    lines.into_iter().rev().collect()
}
