//! The archive as versions 0.1.0 and 0.1.1 wrote it.
//!
//! They keyed turns and summaries by the dialogue alone. What those were made from is known only
//! from the archived text, so a history is compared with that before it may use them.

use conversation::Role;

use super::attachments::{is_media_placeholder, split_at_tags};

/// The lines to compare, sorted because the client moves reminders. Replies are left out, since the
/// key covers them, and so are the blocks that the client may drop.
pub fn lines<'a>(messages: &[(&str, &'a str)]) -> Vec<&'a str> {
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
