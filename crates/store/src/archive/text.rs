//! How a message is cut into parts, and the form in which text is compared.

use encoding_rs::Encoding;

/// Cuts a text that comes in pieces into at least one part. Part `n` starts at character
/// `n * PART_CHARS`.
pub fn parts(pieces: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
    let mut pieces = pieces.fuse();
    let (mut buffer, mut start, mut is_first) = (String::new(), 0, true);
    std::iter::from_fn(move || {
        // No character has more than four bytes.
        while buffer.len() - start < 4 * (PART_CHARS + OVERLAP_CHARS)
            && let Some(piece) = pieces.next()
        {
            buffer.drain(..std::mem::take(&mut start));
            buffer.push_str(&piece);
        }
        let rest = &buffer[start..];
        if !std::mem::take(&mut is_first) && rest.is_empty() {
            return None;
        }
        start += split(rest, PART_CHARS).0.len();
        Some(split(rest, PART_CHARS + OVERLAP_CHARS).0.to_owned())
    })
}

/// Splits after this many characters, or at the end.
pub fn split(text: &str, chars: usize) -> (&str, &str) {
    let ascii = Encoding::ascii_valid_up_to(&text.as_bytes()[..chars.min(text.len())]);
    let rest = text[ascii..].char_indices().nth(chars - ascii);
    text.split_at(rest.map_or(text.len(), |(at, _)| ascii + at))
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

/// The offset in `text` that this offset in its [`fold`] came from. Both are in bytes.
pub fn unfold(text: &str, offset: usize) -> usize {
    let (mut folded, mut previous) = (0, '\0');
    for (at, character) in text.char_indices() {
        let character = fold_char(character);
        if std::mem::replace(&mut previous, character) != ' ' || character != ' ' {
            if folded >= offset {
                return at;
            }
            folded += character.len_utf8();
        }
    }
    text.len()
}

/// A text without letter case, whose offsets lead back to the original.
pub struct Lowered {
    pub text: String,
    /// The offsets here and in the original, after each character whose length has changed.
    shifts: Vec<(usize, usize)>,
}

impl Lowered {
    pub fn new(original: &str) -> Self {
        let (mut text, mut shifts) = (String::with_capacity(original.len()), Vec::new());
        let mut rest = original;
        loop {
            let (ascii, others) = rest.split_at(Encoding::ascii_valid_up_to(rest.as_bytes()));
            text.push_str(ascii);
            let mut others = others.chars();
            let Some(character) = others.next() else { break };
            let folded = fold_char(character);
            text.push(folded);
            rest = others.as_str();
            if folded.len_utf8() != character.len_utf8() {
                shifts.push((text.len(), original.len() - rest.len()));
            }
        }
        text.make_ascii_lowercase();
        Self { text, shifts }
    }

    pub fn original(&self, offset: usize) -> usize {
        let last = self.shifts[..self.shifts.partition_point(|(own, _)| *own <= offset)].last();
        last.map_or(offset, |(own, original)| original + (offset - own))
    }
}

/// Whether a word starts or ends at this byte. The words of `snake_case` and `camelCase` count.
pub fn is_word_edge(text: &str, at: usize) -> bool {
    let in_word = |c: &char| c.is_alphanumeric() && !is_unspaced(*c);
    match (
        text[..at].chars().next_back().filter(in_word),
        text[at..].chars().next().filter(in_word),
    ) {
        (Some(before), Some(after)) => {
            let follows = || text[at..].chars().nth(1).is_some_and(char::is_lowercase);
            before.is_numeric() != after.is_numeric()
                || after.is_uppercase() && (before.is_lowercase() || follows())
        }
        _ => true,
    }
}

/// Where a capital follows a small letter.
pub fn humps(word: &str) -> impl Iterator<Item = usize> {
    let pairs = word.chars().zip(word.char_indices().skip(1));
    pairs
        .filter(|(before, (_, after))| before.is_lowercase() && after.is_uppercase())
        .map(|(_, (at, _))| at)
}

/// The scripts from U+2E80 on mostly write no spaces between words.
pub fn is_unspaced(character: char) -> bool {
    character >= '\u{2e80}'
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

/// What each line of stored text is printed after.
pub const INDENT: &str = "  ";

pub const PART_CHARS: usize = 6000;

pub const MAX_QUERY_CHARS: usize = 500;
/// Each part repeats this much of the next, so that any query lies whole in one of them.
const OVERLAP_CHARS: usize = MAX_QUERY_CHARS + 100;
