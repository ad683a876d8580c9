//! The terms of the index: n-grams of folded text.
//!
//! A word tokenizer cannot find punctuation, a piece of an identifier, or text without spaces, so
//! a text has these terms:
//!
//! - each character;
//! - each *run*: four characters of a word, or the two or three that end it. A Chinese or Japanese
//!   character counts as two. Runs sort as their text does, so the runs that start with a needle of
//!   two or three characters are a range of terms, and such needles need no terms of their own;
//! - *seams*, a space with one or two characters on each side, which tell a phrase from its words;
//! - *bridges*, a short word with both its seams, for phrases in which each seam is common;
//! - each three Chinese or Japanese characters, which do the same where no spaces are written.
//!
//! The last three kinds share a small range of hashes, which saves space. A phrase has several such
//! terms, so few parts have them all by chance.

use std::ops::RangeInclusive;

use super::text;

/// A number of [`TERM_BITS`] bits.
pub type Term = u32;

/// Visits the terms of a part's text, some of them more than once.
pub fn document(folded: &str, mut visit: impl FnMut(Term)) {
    let characters: Vec<_> = folded.chars().collect();
    for word in characters.split(|character| *character == ' ') {
        word.iter().for_each(|character| visit(single(*character)));
        runs(word, |run, _| visit(run));
    }
    phrase_terms(&characters, visit);
}

/// Ranges of terms. A text that contains the needle has a term in each of them.
pub fn cover(needle: &str) -> Vec<RangeInclusive<Term>> {
    let characters: Vec<_> = needle.chars().collect();
    let mut ranges = Vec::new();
    let mut words = characters.split(|character| *character == ' ').peekable();
    while let Some(word) = words.next() {
        // In the text, the needle's last word may go on.
        let (has_ended, mut first) = (words.peek().is_some(), None);
        runs(word, |run, slots| {
            first = Some((run, slots));
            ranges.extend((has_ended || slots >= RUN_SLOTS).then_some(run..=run));
        });
        if let Some((run, slots)) = first.filter(|(_, slots)| !has_ended && *slots < RUN_SLOTS) {
            let any_ending = (1 << (SLOT_BITS * (RUN_SLOTS - slots))) - 1;
            ranges.push(run & !any_ending..=run | any_ending);
        }
        // Runs do not tell all characters beyond ASCII apart.
        let singles = word.iter().filter(|character| word.len() == 1 || !character.is_ascii());
        ranges.extend(singles.map(|character| single(*character)..=single(*character)));
    }
    phrase_terms(&characters, |term| ranges.push(term..=term));
    ranges.sort_unstable_by_key(|range| (*range.start(), *range.end()));
    ranges.dedup();
    ranges
}

/// No run starts with a space, so the terms that do are free for single characters.
fn single(character: char) -> Term {
    SPACE << AFTER_FIRST_SLOT | Term::from(character)
}

/// Visits the run at each character but the last, from the end of the word to its start, with the
/// number of slots that the word has from there on. Spaces fill the slots after the word's end.
fn runs(word: &[char], mut visit: impl FnMut(Term, u32)) {
    let (mut run, mut slots) = (ALL_SPACES, 0);
    for (at, &character) in word.iter().enumerate().rev() {
        let mut prepend = |slot: Term| {
            run = slot << AFTER_FIRST_SLOT | run >> SLOT_BITS;
            slots += 1;
        };
        let code = Term::from(character);
        if character.is_ascii() {
            prepend(code);
        } else {
            if text::is_unspaced(character) {
                prepend(code / SPARE_SLOTS % (1 << SLOT_BITS));
            }
            let spare = code % SPARE_SLOTS;
            prepend(if spare < SPACE { spare } else { spare - SPACE + Term::from('A') });
        }
        if at + 1 < word.len() {
            visit(run, slots);
        }
    }
}

/// Visits the hashed terms.
fn phrase_terms(text: &[char], mut visit: impl FnMut(Term)) {
    let mut emit = |gram: &[char]| {
        let mix = |hash: u64, character: &char| {
            (hash.rotate_left(23) ^ u64::from(*character)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let hash = (gram.iter().fold(1, mix) >> (u64::BITS - PHRASE_HASH_BITS)) as Term;
        visit(DELETE << AFTER_FIRST_SLOT | hash << (AFTER_FIRST_SLOT - PHRASE_HASH_BITS));
    };
    let is_unspaced = |three: &[char]| three.iter().copied().all(text::is_unspaced);
    text.windows(3).filter(|three| three[1] == ' ' || is_unspaced(three)).for_each(&mut emit);
    let mut previous = None;
    for space in (2..text.len().saturating_sub(2)).filter(|at| text[*at] == ' ') {
        emit(&text[space - 2..space + 3]);
        if let Some(previous) = previous.replace(space)
            && space - previous - 1 <= BRIDGED_WORD_CHARS
        {
            emit(&text[previous - 2..space + 3]);
        }
    }
}

pub const TERM_BITS: u32 = RUN_SLOTS * SLOT_BITS;

/// A slot holds one ASCII character.
const SLOT_BITS: u32 = 7;
const RUN_SLOTS: u32 = 4;
const AFTER_FIRST_SLOT: u32 = TERM_BITS - SLOT_BITS;
/// Other characters take the slots of the control characters and of the capitals.
const SPARE_SLOTS: Term = 32 + 26;
const SPACE: Term = b' ' as Term;
const ALL_SPACES: Term = ((SPACE << SLOT_BITS | SPACE) << SLOT_BITS | SPACE) << SLOT_BITS | SPACE;
/// The hashed terms start with this character, which text hardly ever has.
const DELETE: Term = 127;
const PHRASE_HASH_BITS: u32 = 14;
const BRIDGED_WORD_CHARS: usize = 6;
