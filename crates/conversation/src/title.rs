//! Making a session's title from the user's words.

/// Returns the start of `text` on one line, with secrets masked.
pub fn title(text: &str) -> String {
    let text = mask::mask_start(text);
    let words = text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
    let title: String = words.filter(|c| !c.is_control()).take(MAX_TITLE_CHARS).collect();
    title.trim_end().to_owned()
}

const MAX_TITLE_CHARS: usize = 80;
