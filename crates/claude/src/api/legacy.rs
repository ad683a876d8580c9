//! The archive as versions 0.1.0 and 0.1.1 wrote it.
//!
//! They keyed turns and summaries by the dialogue alone. What those were made from is known only
//! from the archived text, so a history is compared with that before it may use them.

use std::ops::Range;

use conversation::{History, Role};

use super::attachments::{is_media_placeholder, split_at_tags};

/// Whether `stored`, which has each message's role and text, was rendered from these messages or
/// from the form that they have for another model.
pub fn is_same_text(history: &History, messages: Range<usize>, stored: &[(&str, &str)]) -> bool {
    let rendered: Vec<_> =
        messages.map(|index| (history.role(index), history.render(index))).collect();
    let present: Vec<_> = rendered.iter().map(|(role, text)| (role.name(), &**text)).collect();
    lines(&present) == lines(stored)
}

/// The lines to compare, sorted because the client moves reminders. Replies are left out, since the
/// key covers them, and so are the blocks that the client may drop.
fn lines<'a>(messages: &[(&str, &'a str)]) -> Vec<&'a str> {
    let mut lines = Vec::new();
    for (role, text) in messages.iter().filter(|(role, _)| *role != Role::Assistant.name()) {
        let changes_tools = |line: &str| {
            *role == Role::System.name()
                && (line.starts_with("type: tool_") || line.starts_with("tool: {"))
        };
        let all = split_at_tags(text).flat_map(str::lines).map(str::trim);
        lines.extend(all.filter(|line| {
            !(line.is_empty() || is_media_placeholder(line) || changes_tools(line))
        }));
    }
    lines.sort_unstable();
    lines
}
