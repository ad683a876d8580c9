//! Reducing an upstream's error message to an excerpt that may be shown and logged.
//!
//! A server that refuses a request often quotes the part that it dislikes, and some servers quote
//! the key.

use memchr::memmem::Finder;
use wire::{Pieces, json};

/// Returns the start of `message` on one line, without `credentials`, other secrets, or any passage
/// that stands in the request's `body`. This scans the whole body, so do not call it on the thread
/// that relays.
pub fn excerpt<'a>(
    message: &str,
    body: &Pieces,
    credentials: impl IntoIterator<Item = &'a str>,
) -> String {
    let start = &message[..message.floor_char_boundary(MAX_READ_BYTES)];
    let text = without_passages(&mask::mask(&mask::mask_known(start, credentials)), body);
    let is_separator = |character: char| character.is_whitespace() || character.is_control();
    text.split(is_separator).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

fn without_passages(line: &str, body: &Pieces) -> String {
    let shown = &line[..line.floor_char_boundary(MAX_SHOWN_BYTES)];
    // A server may quote a text as it is, or with escapes as JSON has them.
    let is_in_body = |passage: &str| {
        let escaped = json::quote(passage);
        let mut forms = vec![passage, &escaped[1..escaped.len() - 1]];
        forms.dedup();
        let mut finders = forms.into_iter().map(Finder::new);
        finders.any(|finder| body.0.iter().any(|piece| finder.find(piece).is_some()))
    };
    let mut hidden = vec![false; line.len()];
    for start in (0..shown.len()).step_by(STRIDE_BYTES) {
        let end = (start + MIN_PASSAGE_BYTES).min(line.len());
        let start = end.saturating_sub(MIN_PASSAGE_BYTES);
        if end - start == MIN_PASSAGE_BYTES
            && is_in_body(&line[line.floor_char_boundary(start)..line.floor_char_boundary(end)])
        {
            // The passage may go on for up to a stride on either side.
            hidden[start.saturating_sub(STRIDE_BYTES)..(end + STRIDE_BYTES).min(line.len())]
                .fill(true);
        }
    }
    // Between quotes, a short text is a passage too, unless it is the name of a field.
    let quotes: Vec<_> = shown.match_indices(['\'', '"', '`']).map(|(at, _)| at).collect();
    for (start, end) in
        quotes.iter().zip(quotes.iter().skip(1)).map(|(open, close)| (open + 1, *close))
    {
        let quoted = &shown[start..end];
        let is_name = quoted.bytes().all(|byte| byte.is_ascii_lowercase() || b"_.".contains(&byte));
        if !is_name && quoted.contains(char::is_alphanumeric) && is_in_body(quoted) {
            hidden[start..end].fill(true);
        }
    }
    let mut out = String::new();
    for (at, character) in shown.char_indices() {
        match hidden[at] {
            false => out.push(character),
            true if !out.ends_with(ELLIPSIS) => out.push(ELLIPSIS),
            true => {}
        }
    }
    if shown.len() < line.len() && !out.ends_with(ELLIPSIS) {
        out.push(ELLIPSIS);
    }
    out
}

const ELLIPSIS: char = '…';
/// More of a message is masked than is shown, so that the cut cannot leave half of a secret
/// unmasked.
const MAX_READ_BYTES: usize = 8_000;
const MAX_SHOWN_BYTES: usize = 240;
/// A shorter match is not hidden, since short runs of ordinary words occur in any long history.
const MIN_PASSAGE_BYTES: usize = 20;
const STRIDE_BYTES: usize = 4;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_history_holds_is_left_out_and_the_servers_own_words_stay() {
        let history: [&[u8]; 3] = [
            br#"{"system":"if a {\n  run(\"x\");\n} else {\n  stop();\n}"}"#,
            br#"{"role":"user","content":"Move the invoices of Acme to the new ledger"}"#,
            r#"{"role":"user","content":"PIN 4711, 请把发票移到新的账本里"}"#.as_bytes(),
        ];
        let history = Pieces(history.map(bytes::Bytes::from_static).into());
        for (said, shown) in [
            ("near code: if a {\n  run(\"x\");\n} else {\n  stop();\n}", "near cod…"),
            ("Conversation roles\n must\u{1b}alternate", "Conversation roles must alternate"),
            ("Unknown field 'role' in item 3", "Unknown field 'role' in item 3"),
            ("bad input_value='PIN 4711', stop", "bad input_value='…', stop"),
            ("cannot parse: Move the invoices of Acme to the new ledger", "cannot parse…"),
            ("no such words: 请把发票移到新的账本里", "no such word…"),
        ] {
            assert_eq!(excerpt(said, &history, []), shown);
        }
        let long = without_passages(&"é".repeat(500), &history);
        assert_eq!(long, "é".repeat(120) + "…");
    }
}
