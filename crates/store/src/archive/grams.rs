//! The terms of the index: n-grams of folded text.
//!
//! A word tokenizer cannot find punctuation, a piece of an identifier, or text without spaces.
//! FTS5's trigram tokenizer cannot find words of one or two characters, and stores every position.
//! So the terms are made here, once for each part that has them:
//!
//! - every run of one to four characters, so that a short word is a single look-up. Chinese and
//!   Japanese stop at three, which are rare enough;
//! - *seams*, a space with two characters on each side, which tell a phrase from its words;
//! - *bridges*, a short word with both its seams, for phrases in which each seam is common.
//!
//! Whether a gram is indexed depends on that gram alone, so a text has all the terms of each of
//! its substrings. A term is a hash in letters and digits, so no query can reach FTS5's syntax.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

/// What to index for a part.
pub fn document(folded: &str) -> String {
    let mut terms = Vec::new();
    grams(folded, |_, term| terms.push(term));
    terms.sort_unstable();
    terms.dedup();
    spell(&terms)
}

/// The needle's terms, less those inside a longer one, which would cost time and exclude nothing.
pub fn cover(needle: &str) -> Vec<u32> {
    let mut covered_until = vec![0; needle.len()];
    let mut terms = Vec::new();
    grams(needle, |Range { start, end }, term| {
        if covered_until[start] < end {
            covered_until[start..end].iter_mut().for_each(|until| *until = end.max(*until));
            terms.push(term);
        }
    });
    terms
}

/// Visits each gram's byte range and term, the longer kinds first.
fn grams(text: &str, mut visit: impl FnMut(Range<usize>, u32)) {
    let bounds: Vec<_> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
    let mut emit = |bytes: Range<usize>| {
        let hash = xxh3_64(&text.as_bytes()[bytes.clone()]);
        visit(bytes, (hash >> (64 - TERM_BITS)) as u32);
    };
    let seams: Vec<_> = bounds.windows(6).filter(|seam| text.as_bytes()[seam[2]] == b' ').collect();
    for pair in seams.windows(2).filter(|pair| pair[1][2] - pair[0][3] <= BRIDGED_WORD_BYTES) {
        emit(pair[0][0]..pair[1][5]);
    }
    seams.iter().for_each(|seam| emit(seam[0]..seam[5]));
    for length in (1..=4).rev() {
        let runs = bounds.windows(length + 1).map(|run| run[0]..run[length]);
        runs.filter(|bytes| length < 4 || bytes.len() < 3 * length).for_each(&mut emit);
    }
}

/// The terms as FTS5 reads them, in a document or in a query for all of them.
pub fn spell(terms: &[u32]) -> String {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghijklmnopqrstuv";
    let mut text = String::with_capacity(terms.len() * (TERM_BITS / 5 + 1));
    for &term in terms {
        let shifts = (0..TERM_BITS).step_by(5).rev();
        text.extend(shifts.map(|shift| char::from(DIGITS[(term as usize >> shift) % 32])));
        text.push(' ');
    }
    text
}

const BRIDGED_WORD_BYTES: usize = 6;
const TERM_BITS: usize = 30;
