//! The terms of the index: n-grams of folded text.
//!
//! A word tokenizer cannot find punctuation, a piece of an identifier, or text without spaces.
//! FTS5's trigram tokenizer cannot find words of one or two characters, and stores every position.
//! So the terms are made here, once for each part that has them:
//!
//! - every character and every pair, so that a short word is a single look-up;
//! - every triple, except of Chinese or Japanese characters, whose pairs are rare enough;
//! - some runs of five, because a long part has most of the common triples: those with a space in
//!   the middle, which tell a phrase from its words, and a sample of the others.
//!
//! Whether a gram is indexed depends on that gram alone, so a text has all the terms of each of
//! its substrings. A term is a hash in letters and digits, so no query can reach FTS5's syntax.

use xxhash_rust::xxh3::xxh3_64;

/// What to index for a part.
pub fn document(folded: &str) -> String {
    let bounds = bounds(folded);
    let mut terms: Vec<u32> = LENGTHS
        .iter()
        .flat_map(|&length| grams(folded, &bounds, length).map(|(_, term)| term))
        .collect();
    terms.sort_unstable();
    terms.dedup();
    spell(&terms)
}

/// An FTS5 query for the parts that may hold all of these folded texts.
pub fn filter(needles: &[String]) -> String {
    let each = (MAX_TERMS / needles.len()).max(2);
    let mut terms = Vec::new();
    for needle in needles.iter().take(MAX_TERMS) {
        let cover = cover(needle);
        terms.extend(cover.iter().step_by(cover.len().div_ceil(each)));
    }
    terms.sort_unstable();
    terms.dedup();
    spell(&terms)
}

/// The needle's grams, less those inside a longer one, which would cost time and exclude nothing.
fn cover(needle: &str) -> Vec<u32> {
    let bounds = bounds(needle);
    let mut covered_until = vec![0; bounds.len()];
    let mut terms = Vec::new();
    for length in LENGTHS {
        for (start, term) in grams(needle, &bounds, length) {
            let end = start + length;
            if covered_until[start] < end {
                covered_until[start..end].iter_mut().for_each(|until| *until = end.max(*until));
                terms.push(term);
            }
        }
    }
    terms
}

/// The indexed grams of one length, each as its first character's offset and its term.
fn grams(text: &str, bounds: &[usize], length: usize) -> impl Iterator<Item = (usize, u32)> {
    bounds.windows(length + 1).enumerate().filter_map(move |(start, window)| {
        let gram = &text.as_bytes()[window[0]..window[length]];
        let hash = xxh3_64(gram);
        let indexed = match length {
            1 | 2 => true,
            _ if gram.len() >= 3 * length => false,
            3 => true,
            _ => text.as_bytes()[window[length / 2]] == b' ' || hash.is_multiple_of(SAMPLE_ONE_IN),
        };
        indexed.then_some((start, (hash >> (64 - TERM_BITS)) as u32))
    })
}

fn bounds(text: &str) -> Vec<usize> {
    text.char_indices().map(|(at, _)| at).chain([text.len()]).collect()
}

fn spell(terms: &[u32]) -> String {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghijklmnopqrstuv";
    let mut text = String::with_capacity(terms.len() * (TERM_BITS / 5 + 1));
    for &term in terms {
        let shifts = (0..TERM_BITS).step_by(5).rev();
        text.extend(shifts.map(|shift| char::from(DIGITS[(term as usize >> shift) % 32])));
        text.push(' ');
    }
    text
}

const LENGTHS: [usize; 4] = [5, 3, 2, 1];
const SAMPLE_ONE_IN: u64 = 4;
const TERM_BITS: usize = 30;

/// Each term costs a walk through its list of parts, and after some there is little to exclude.
const MAX_TERMS: usize = 16;
