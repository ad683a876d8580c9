//! Measuring and shortening text as the clients count it, in UTF-16 units.

/// As the client counts characters.
pub fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// The start of a text, in whole lines unless that wastes much of the room.
pub(crate) fn clip(text: &str, room: usize) -> String {
    if length(text) <= room {
        return text.to_owned();
    }
    let mut left = room.saturating_sub(CUT.len());
    let fits = |c: char| left.checked_sub(c.len_utf16()).map(|rest| left = rest).is_some();
    let start = &text[..text.len() - text.trim_start_matches(fits).len()];
    let end = start.rfind('\n').filter(|end| *end > start.len() / 2).unwrap_or(start.len());
    format!("{}{CUT}", &start[..end])
}

const CUT: &str = "\n[cut short]";
