//! The HTML comments that open and close a section of HANDOFF.md.

/// Whether a line would be read as the start or the end of a section.
pub(crate) fn is_marker(line: &str) -> bool {
    comment(line).is_some_and(|words| words.to_lowercase().contains(OPEN))
}

pub(crate) fn comment(line: &str) -> Option<&str> {
    Some(line.trim().strip_prefix("<!--")?.strip_suffix("-->")?.trim())
}

pub(crate) const OPEN: &str = "pauseless handoff";

pub(crate) const CLOSE: &str = "end of pauseless handoff";
