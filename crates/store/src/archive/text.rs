//! How a message is cut into parts, and the form in which text is compared.

use encoding_rs::Encoding;

/// Cuts a text into at least one part. Part `n` starts at character `n * PART_CHARS`.
pub fn parts(text: &str) -> impl Iterator<Item = &str> {
    let starts = std::iter::successors(Some(text), |rest| {
        Some(split(rest, PART_CHARS).1).filter(|rest| !rest.is_empty())
    });
    starts.map(|rest| split(rest, PART_CHARS + OVERLAP_CHARS).0)
}

/// Splits after this many characters, or at the end.
pub fn split(text: &str, chars: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at))
}

/// The text without letter case, and with one space for each run of white space.
pub fn fold(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut buffer = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        // Searches spend most of their time here, so a run of ASCII takes a loop with no branches.
        let (ascii, others) = rest.split_at(Encoding::ascii_valid_up_to(rest.as_bytes()));
        let (mut end, mut after_space) = (0, result.ends_with(' '));
        buffer.resize(buffer.len().max(ascii.len()), 0);
        for byte in ascii.bytes().map(|byte| ASCII_FOLDS[usize::from(byte)]) {
            buffer[end] = byte;
            end += usize::from(!(after_space & (byte == b' ')));
            after_space = byte == b' ';
        }
        result.push_str(str::from_utf8(&buffer[..end]).expect("ASCII folds to ASCII"));
        let run = others.bytes().position(|byte| byte.is_ascii()).unwrap_or(others.len());
        for character in others[..run].chars().map(fold_char) {
            if character != ' ' || !result.ends_with(' ') {
                result.push(character);
            }
        }
        rest = &others[run..];
    }
    result
}

/// The characters of [`fold`], each with the character offset that it came from.
pub fn folded(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut previous = '\0';
    text.chars().map(fold_char).enumerate().filter(move |&(_, character)| {
        std::mem::replace(&mut previous, character) != ' ' || character != ' '
    })
}

#[inline]
fn fold_char(character: char) -> char {
    match character {
        // Kana and ideographs have no case, and the table look-ups are slow.
        '\u{3001}'..='\u{9fff}' => character,
        _ if character.is_whitespace() => ' ',
        _ if character.is_ascii() => character.to_ascii_lowercase(),
        _ => {
            // By way of the capital, so that σ and ς meet. ß has none of its own, and stays.
            let mut capitals = character.to_uppercase();
            let capital = if capitals.len() == 1 { capitals.next() } else { None };
            capital.unwrap_or(character).to_lowercase().next().unwrap_or(character)
        }
    }
}

static ASCII_FOLDS: [u8; 256] = {
    let mut folds = [b' '; 256];
    let mut byte = 0u8;
    while byte < 128 {
        if !(byte as char).is_whitespace() {
            folds[byte as usize] = byte.to_ascii_lowercase();
        }
        byte += 1;
    }
    folds
};

pub const PART_CHARS: usize = 6000;

/// Each part repeats this much of the next, so that any query lies whole in one of them.
const OVERLAP_CHARS: usize = super::query::MAX_CHARS + 100;
