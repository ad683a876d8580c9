//! How a message is cut into parts, and the form in which text is compared.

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
    folded(text).for_each(|(_, character)| result.push(character));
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
        _ if character.is_whitespace() => ' ',
        _ if character.is_ascii() => character.to_ascii_lowercase(),
        // Kana and ideographs have no case, and the table look-ups are slow.
        '\u{3000}'..='\u{9fff}' => character,
        _ => {
            // By way of the capital, so that σ and ς meet. ß has none of its own, and stays.
            let mut capitals = character.to_uppercase();
            let capital = if capitals.len() == 1 { capitals.next() } else { None };
            capital.unwrap_or(character).to_lowercase().next().unwrap_or(character)
        }
    }
}

pub const PART_CHARS: usize = 6000;

/// Each part repeats this much of the next, so that any query lies whole in one of them.
const OVERLAP_CHARS: usize = super::query::MAX_CHARS + 100;
