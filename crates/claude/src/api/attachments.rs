//! What a message holds besides its dialogue: @files, instruction files, hook context, mid-turn
//! messages and all other reminders and system messages.
//!
//! Claude Code never changes this text in an old turn, but it moves it. For a model that takes
//! system messages, it joins some reminders with blank lines into one after the user's turn. For
//! other models each is a block of its own, in another order, or is appended to a tool result. So
//! the text is compared in paragraphs, and their order counts wherever the client keeps it.

use conversation::{ContentDigests, Digest};

use super::phrases;

/// Adds a system message's text, a reminder's, or a mid-turn message.
pub fn attach(content: &mut ContentDigests, text: &str) {
    if is_media_placeholder(text) {
        content.dropped_media = true;
    } else if phrases::opens_with(text, &phrases::INSTRUCTION_FILES) {
        content.ordered.push(Digest::of(&[text.as_bytes()]));
    } else {
        let paragraphs = split_at_tags(text).flat_map(|part| part.split("\n\n")).map(str::trim);
        for paragraph in paragraphs.filter(|paragraph| !paragraph.is_empty()) {
            let in_order = phrases::opens_with(paragraph, &phrases::KEPT_IN_ORDER);
            let list = if in_order { &mut content.ordered } else { &mut content.unordered };
            list.push(Digest::of(&[paragraph.as_bytes()]));
        }
    }
}

/// A tool's own output, and the reminders on the lines after it, all trimmed. It reads from the
/// end, so that a stray tag in the output does not pair up with a reminder's.
pub fn split_off_reminders(text: &str) -> (&str, Vec<&str>) {
    let (mut own, mut reminders) = (text.trim(), Vec::new());
    while let Some(open) = own.strip_suffix(phrases::REMINDER_CLOSE) {
        let mut tags = open.rmatch_indices(phrases::REMINDER_OPEN);
        let Some((at, tag)) = tags.find(|(at, _)| *at == 0 || open[..*at].ends_with('\n')) else {
            break;
        };
        reminders.push(open[at + tag.len()..].trim());
        own = open[..at].trim_end();
    }
    reminders.reverse();
    (own, reminders)
}

/// Whether the text is nothing but the client's stand-in for an image or a document.
pub fn is_media_placeholder(text: &str) -> bool {
    phrases::opens_with(text, &phrases::MEDIA_PLACEHOLDERS)
        && text.len() < MAX_PLACEHOLDER_BYTES
        && text.find(']') == Some(text.len() - 1)
}

/// The text between reminder tags, whether or not they are balanced.
pub fn split_at_tags(text: &str) -> impl Iterator<Item = &str> {
    text.split(phrases::REMINDER_OPEN).flat_map(|part| part.split(phrases::REMINDER_CLOSE))
}

pub const MAX_PLACEHOLDER_BYTES: usize = 1_000;
