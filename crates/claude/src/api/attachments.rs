//! What a message holds besides its dialogue: @files, instruction files, hook context, mid-turn
//! messages and all other reminders and system messages.
//!
//! Claude Code never changes this text in an old turn, but it moves it. For a model that takes
//! system messages, it joins some reminders with blank lines into one after the user's turn. For
//! other models each is a block of its own, and they stand in another order. So the text is
//! compared in paragraphs, and their order counts wherever the client keeps it.

use conversation::{Attachments, Digest};

use super::phrases;

pub(super) trait AttachText {
    /// Adds a system message's text, a reminder's, or a mid-turn message.
    fn add_text(&mut self, text: &str);

    /// Adds text that the client never moves. `after` is the block of the dialogue before it.
    fn add_in_place(&mut self, after: Option<&Digest>, text: &str);
}

impl AttachText for Attachments {
    fn add_text(&mut self, text: &str) {
        if phrases::opens_with(text, &phrases::INSTRUCTION_FILES) {
            return self.ordered.push(Digest::of(&[text.as_bytes()]));
        }
        for paragraph in split_at_tags(text).flat_map(|part| part.split("\n\n")).map(str::trim) {
            let digest = Digest::of(&[paragraph.as_bytes()]);
            if phrases::opens_with(paragraph, &phrases::KEPT_IN_ORDER) {
                self.ordered.push(digest);
            } else if !paragraph.is_empty() {
                self.unordered.push(digest);
            }
        }
    }

    fn add_in_place(&mut self, after: Option<&Digest>, text: &str) {
        let after = after.copied().unwrap_or_default();
        self.ordered.push(Digest::of(&[&after.0, text.as_bytes()]));
    }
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
