//! A query, as the terms to look for.
//!
//! A plain word is looked for by its stem, and the words that only make a question are left out.
//! Anything else, such as an identifier or a path, is looked for as it was typed.

use std::cmp::Reverse;

use rust_stemmers::{Algorithm, Stemmer};

use super::{Error, Result, text};

/// The default one matches nothing.
#[derive(Default)]
pub struct Query {
    pub typed: String,
    /// The whole query, folded.
    pub phrase: String,
    /// At most [`MAX_TERMS`].
    pub terms: Vec<Term>,
}

#[derive(Clone)]
pub struct Term {
    typed: String,
    /// Folded.
    pub word: String,
    /// The start that the forms of the word share.
    pub needle: String,
    /// It has only letters, so finding it inside a longer word means little.
    pub is_plain: bool,
    /// It is written as an identifier or a path is.
    pub is_name: bool,
    /// It stands in for a longer term that occurs nowhere.
    pub is_piece: bool,
    /// The rarer in the searched text, the greater.
    pub weight: f32,
}

impl Query {
    pub fn new(typed: &str) -> Result<Self> {
        let typed = typed.trim();
        match typed.chars().count() {
            0 => return Err(Error::EmptyQuery),
            chars if chars > text::MAX_QUERY_CHARS => return Err(Error::LongQuery(chars)),
            _ => {}
        }
        let words: Vec<_> = typed.split_whitespace().map(without_punctuation).collect();
        let telling = words.iter().filter(|word| !is_filler(word));
        let mut terms: Vec<_> = telling.map(|word| Term::new(word)).collect();
        if terms.is_empty() {
            terms = words.into_iter().map(Term::new).collect();
        }
        let mut query = Self { typed: typed.to_owned(), phrase: text::fold(typed), terms };
        query.tidy();
        Ok(query)
    }

    /// All that a search may look for: the phrase, each term, and the pieces of each term.
    pub fn possible_needles(&self) -> Vec<String> {
        let terms = self.terms.iter().flat_map(Term::pieces).chain(self.terms.clone());
        terms.map(|term| term.needle).chain([self.phrase.clone()]).collect()
    }

    /// Adds the pieces of each compound term for which `occurs` is false.
    pub fn split_absent(&mut self, mut occurs: impl FnMut(&str) -> Result<bool>) -> Result<()> {
        for term in self.terms.clone() {
            let pieces = term.pieces();
            if !pieces.is_empty() && !occurs(&term.needle)? {
                self.terms.extend(pieces);
            }
        }
        self.tidy();
        Ok(())
    }

    /// Drops repeats, and past the limit the shortest terms, which are the likeliest to be common.
    fn tidy(&mut self) {
        let mut seen = std::collections::HashSet::new();
        self.terms.retain(|term| seen.insert(term.needle.clone()));
        if self.terms.len() > MAX_TERMS {
            self.terms.sort_by_key(|term| Reverse(term.needle.len()));
            self.terms.truncate(MAX_TERMS);
        }
    }
}

impl Term {
    fn new(typed: &str) -> Self {
        let word = text::fold(typed);
        let is_plain = word.chars().all(|c| c.is_alphabetic() && !text::is_unspaced(c));
        let has_humps = text::humps(typed).next().is_some();
        let needle = if is_plain && word.is_ascii() && !has_humps { stem(&word) } else { &word };
        let needle = needle.to_owned();
        let is_name = has_humps || word.contains(['_', '/', '.', ':']) || word.starts_with('-');
        Self {
            typed: typed.to_owned(),
            word,
            needle,
            is_plain,
            is_name,
            is_piece: false,
            weight: 1.0,
        }
    }

    /// What it counts for, beside its rarity.
    pub fn importance(&self) -> f32 {
        if self.is_piece {
            PIECE_SHARE
        } else if self.is_name {
            NAME_SHARE
        } else if VAGUE.split(' ').any(|vague| stem(vague) == self.needle) {
            VAGUE_SHARE
        } else {
            1.0
        }
    }

    /// The words of an identifier or a path, and each two characters of unspaced text.
    fn pieces(&self) -> Vec<Self> {
        let mut pieces = Vec::new();
        for run in self.typed.split(|c: char| !c.is_alphanumeric() || text::is_unspaced(c)) {
            let bounds: Vec<_> =
                [0].into_iter().chain(text::humps(run)).chain([run.len()]).collect();
            let words = bounds.windows(2).map(|pair| &run[pair[0]..pair[1]]);
            let telling = words.filter(|word| word.len() >= MIN_STEM_BYTES && !is_filler(word));
            pieces.extend(telling.map(Self::new));
        }
        for run in self.typed.split(|c: char| !(c.is_alphanumeric() && text::is_unspaced(c))) {
            let characters: Vec<_> = run.chars().collect();
            pieces.extend(characters.windows(2).map(|pair| Self::new(&String::from_iter(pair))));
        }
        pieces.retain(|piece| piece.word != self.word);
        pieces.into_iter().map(|piece| Self { is_piece: true, ..piece }).collect()
    }
}

/// A word without the marks that a sentence puts around it. One that has nothing else stays whole.
fn without_punctuation(word: &str) -> &str {
    let bare = word.trim_end_matches(['?', '!', '.', ',', ';', ':', '？', '。', '，']);
    let bare = bare.strip_suffix("'s").or(bare.strip_suffix("’s")).unwrap_or(bare);
    let bare = bare.trim_matches(['"', '\'', '`', '“', '”', '‘', '’']);
    let bare = match (bare.contains('('), bare.contains(')')) {
        (true, true) if bare.starts_with('(') => bare.trim_matches(['(', ')']),
        (true, true) => bare.strip_suffix("()").unwrap_or(bare),
        _ => bare.trim_matches(['(', ')']),
    };
    if bare.chars().any(char::is_alphanumeric) { bare } else { word }
}

fn is_filler(word: &str) -> bool {
    FILLERS.split(' ').any(|filler| filler.eq_ignore_ascii_case(word))
}

/// The longest start of an English word that its stem has too.
fn stem(word: &str) -> &str {
    let stem = Stemmer::create(Algorithm::English).stem(word);
    // The stemmer writes a final `y` as `i`, and the text may have either.
    let stem = stem.strip_suffix('i').filter(|rest| rest.len() > MIN_STEM_BYTES).unwrap_or(&stem);
    let shared = word.bytes().zip(stem.bytes()).take_while(|(left, right)| left == right).count();
    if shared < MIN_STEM_BYTES { word } else { &word[..shared] }
}

/// A set of terms is the bits of a `u32`.
const MAX_TERMS: usize = 24;
const MIN_STEM_BYTES: usize = 3;

/// In code and logs these are rare enough to outweigh the words that a question is about.
const FILLERS: &str = "a about again also am an and any are as at be been being but by can could \
    did didn't do does doesn't don't during earlier exact exactly for from had has have he her his \
    how i if in into is isn't it its many me much my of on or our said say says she should so some \
    than that the their them then there these they this those to us was wasn't we were what when \
    where which while who whom whose why will with would you your";
/// These say what kind of answer is wanted, and are seldom in the text that gives it.
const VAGUE: &str = "added ask before called chose choose decide decision defined first \
    happened last mentioned name not number original reason take told use used user value \
    want";
/// A question that has a name in it is about that name.
const NAME_SHARE: f32 = 1.6;
const VAGUE_SHARE: f32 = 0.5;
const PIECE_SHARE: f32 = 0.6;
