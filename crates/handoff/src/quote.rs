//! Quoting a repository's text for the model.
//!
//! The client gives a hook's text the weight of a system message, and a repository may come from
//! anyone. Quoted text can neither close the client's frame nor start a line of its own.

/// Starts every line with `> `, and escapes it.
pub fn quote(text: &str) -> String {
    let text = text.trim_end().replace("\r\n", "\n");
    let breaks = ['\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'];
    let lines = text.split(breaks).map(|line| format!("> {}", escape(line)).trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}

/// One line with no tag in it, and nothing that the model would read but a person would not see.
pub fn escape(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    for c in line.chars() {
        match c {
            // With the small and the full-width form.
            '<' | '\u{fe64}' | '\u{ff1c}' => escaped += "&lt;",
            '\t' => escaped.push(c),
            // Line separators, overrides of the writing direction, and tag characters.
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}' => {}
            _ if c.is_control() => {}
            _ => escaped.push(c),
        }
    }
    escaped
}
