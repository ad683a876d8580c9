//! The tags around restated text, and the escaping that keeps the text inside them.

use std::borrow::Cow;

pub const DIALOGUE: &str = "earlier-dialogue";
pub const USER: &str = "user-words";
pub const AGENT: &str = "agent-words";
pub const RELAYED: &str = "relayed-words";
pub const REMINDER: &str = "system-reminder";
pub const SUMMARY: &str = "conversation-summary";
pub const SKILL: &str = "skill";
pub const PLAN: &str = "plan-text";
pub const NOTICE: &str = "earlier-notice";
pub const MESSAGE: &str = "later-message";
pub const UNCONFIRMED: &str = "unconfirmed-words";
pub const STOPPED: &str = "stopped-by-user";
pub const DELEGATED: &str = "delegated-task";
pub const FINDINGS: &str = "earlier-findings";
pub const PINS: &str = "user-pins";
pub const PIN: &str = "user-pin";

const RESERVED: [&str; 16] = [
    DIALOGUE,
    USER,
    AGENT,
    RELAYED,
    REMINDER,
    SUMMARY,
    SKILL,
    PLAN,
    NOTICE,
    MESSAGE,
    UNCONFIRMED,
    STOPPED,
    DELEGATED,
    FINDINGS,
    PINS,
    PIN,
];

/// Puts `text` between tags, escaped so that it cannot close them.
pub fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>\n{}\n</{tag}>\n", escape(text))
}

/// Writes `&lt;` for the `<` of each of our tags, as the client does for its own. Case and white
/// space are ignored, since a model would read past them.
pub fn escape(text: &str) -> Cow<'_, str> {
    let is_reserved = |after: &str| {
        let name = after.trim_start_matches(|c: char| c == '/' || c.is_whitespace()).as_bytes();
        RESERVED.iter().any(|tag| {
            let continues = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
            name.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()))
                && !name.get(tag.len()).is_some_and(continues)
        })
    };
    let (mut out, mut copied) = (String::new(), 0);
    for at in memchr::memchr_iter(b'<', text.as_bytes()).filter(|at| is_reserved(&text[at + 1..])) {
        out.extend([&text[copied..at], "&lt;"]);
        copied = at + 1;
    }
    if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
}

/// Shortens `text` to one escaped line of about `size` bytes, for a list.
pub fn line(text: &str, size: usize) -> String {
    escape(&clip(text, size).replace(char::is_control, " ")).into_owned()
}

pub fn section(title: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("## {title}\n{body}\n") }
}

/// Shortens a text to its start and its end, about `size` bytes in all. The cuts fall between lines
/// where that wastes little room.
pub fn clip(text: &str, size: usize) -> String {
    if text.len() <= size {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(size / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - size / 2)..];
    let slack = size / 16;
    let head =
        head.rsplit_once('\n').filter(|(_, cut)| cut.len() <= slack).map_or(head, |(kept, _)| kept);
    let tail =
        tail.split_once('\n').filter(|(cut, _)| cut.len() <= slack).map_or(tail, |(_, kept)| kept);
    format!("{head}\n[… {} bytes left out …]\n{tail}", text.len() - head.len() - tail.len())
}
