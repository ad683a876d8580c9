//! A query, and how well a text matches it.

use std::cmp::Reverse;
use std::ops::Range;

use memchr::memmem;

use super::{Error, Result, text};

pub struct Query {
    typed: String,
    /// The whole query, folded.
    pub phrase: String,
    /// Its distinct words, folded, the longest first.
    pub words: Vec<String>,
}

/// Where a part matches best.
pub struct Match {
    pub quality: Quality,
    /// In bytes of the folded text.
    pub place: Range<usize>,
}

/// The better is the lesser, and earlier fields count first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quality {
    /// Needles found only inside longer words, like "id" in "width".
    fragments: usize,
    /// The order of magnitude of the distance between the needles.
    spread: u32,
    other_case: bool,
}

impl Query {
    pub fn new(typed: &str) -> Result<Self> {
        let typed = typed.trim();
        match typed.chars().count() {
            0 => return Err(Error::EmptyQuery),
            chars if chars > MAX_CHARS => return Err(Error::LongQuery(chars)),
            _ => {}
        }
        let phrase = text::fold(typed);
        let mut words: Vec<_> = phrase.split(' ').map(str::to_owned).collect();
        words.sort_by_cached_key(|word| (Reverse(word.len()), word.clone()));
        words.dedup();
        Ok(Self { typed: typed.to_owned(), phrase, words })
    }

    /// Judges a part that should hold all the needles. The place is that of the rarest one.
    pub fn judge(&self, needles: &[String], text: &str, folded: &str) -> Option<Match> {
        let mut fragments = 0;
        let mut places = Vec::with_capacity(needles.len());
        for needle in needles {
            let all: Vec<_> = memmem::find_iter(folded.as_bytes(), needle).collect();
            let alone = |&at: &usize| stands_alone(folded, at..at + needle.len());
            let whole: Vec<_> = all.iter().copied().filter(alone).collect();
            all.first()?;
            fragments += usize::from(whole.is_empty());
            places.push(if whole.is_empty() { all } else { whole });
        }
        let (rarest, needle) = places.iter().zip(needles).min_by_key(|(starts, _)| starts.len())?;
        let reach = |at| places.iter().map(|starts| distance(starts, at)).max().unwrap_or(0);
        let (reach, at) = rarest.iter().map(|&at| (reach(at), at)).min()?;
        let quality = Quality {
            fragments,
            spread: (reach / NEAR_BYTES).checked_ilog(4).map_or(0, |log| log + 1),
            other_case: memmem::find(text.as_bytes(), self.typed.as_bytes()).is_none(),
        };
        Some(Match { quality, place: at..at + needle.len() })
    }
}

/// From `at` to the nearest of these ascending offsets.
fn distance(starts: &[usize], at: usize) -> usize {
    let next = starts.partition_point(|&start| start < at);
    let around = starts[next.saturating_sub(1)..].iter().take(2);
    around.map(|start| start.abs_diff(at)).min().unwrap_or(0)
}

fn stands_alone(text: &str, place: Range<usize>) -> bool {
    // Scripts from U+2E80 on mostly write no spaces, so a neighbour there says nothing.
    let in_word = |c: char| c < '\u{2e80}' && (c.is_alphanumeric() || c == '_');
    let joined = |at| text[..at].ends_with(in_word) && text[at..].starts_with(in_word);
    !joined(place.start) && !joined(place.end)
}

pub const MAX_CHARS: usize = 500;
const NEAR_BYTES: usize = 64;
