//! The user's own instructions for a summary, which follow the standard ones.

use super::SummaryRequest;
use crate::carry::markup::clip;

/// The paragraphs that follow the standard instructions, in at most `max_chars` characters.
pub(super) fn steering(ask: &SummaryRequest, max_chars: usize) -> String {
    let parts = [
        ("The user asks you to give most room to this", ask.focus.unwrap_or_default()),
        ("The user's standing instructions for summaries", ask.standing_instructions),
        ("The project's instructions for summaries", ask.project_instructions),
        ("Additional instructions from the user's hooks", ask.hook_instructions),
    ];
    let mut out = String::new();
    for (title, text) in parts.iter().filter(|(_, text)| !text.trim().is_empty()) {
        let used = out.chars().count() + title.len() + MAX_MARK_CHARS;
        let Some(room) = max_chars.checked_sub(used) else { break };
        let text = text.trim();
        let text = if text.chars().count() <= room { text.into() } else { clip(text, room) };
        out += &format!("\n\n{title}:\n{text}");
    }
    out
}

/// Collects the text under each heading "Compact instructions", or a variant of it. `ends_file`
/// recognises the line with which the client ends one instruction file or starts the next.
pub fn compact_instructions(markdown: &str, ends_file: impl Fn(&str) -> bool) -> String {
    let (mut out, mut open_level, mut in_code) = (String::new(), None, false);
    for line in markdown.lines() {
        in_code ^= line.trim_start().starts_with("```");
        let title = line.trim_start().trim_start_matches('#');
        let level = line.trim_start().len() - title.len();
        let is_heading = !in_code && level > 0 && title.starts_with(' ');
        if ends_file(line) || (is_heading && open_level.is_some_and(|open| level <= open)) {
            (open_level, in_code) = (None, false);
        }
        let title = title.trim_matches(|c: char| !c.is_alphanumeric());
        if open_level.is_some() {
            out.extend([line, "\n"]);
        } else if is_heading && TITLES.iter().any(|known| known.eq_ignore_ascii_case(title)) {
            open_level = Some(level);
        }
    }
    out
}

const TITLES: [&str; 3] =
    ["Compact instructions", "Compaction instructions", "Summary instructions"];
/// The characters that are reserved for the line breaks around a title and for the mark of a cut.
const MAX_MARK_CHARS: usize = 48;
