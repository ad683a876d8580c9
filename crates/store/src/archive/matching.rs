//! Where a text matches a query best, and how well.

use std::ops::Range;

use memchr::memmem;

use super::query::{Query, Term};
use super::text::{self, Lowered};

/// The best place in a text. Offsets are in bytes of that text.
#[derive(Clone)]
pub struct Match {
    /// Where the rarest of the terms that meet here starts.
    pub focus: usize,
    /// From the first to the last of the terms that are within reach of the focus.
    pub span: Range<usize>,
    pub coverage: Coverage,
}

/// How well each of a query's terms is found.
#[derive(Clone, Default)]
pub struct Coverage {
    /// About 1 at best, for each term: less for a piece of a word, and for one far from the focus.
    strengths: Vec<f32>,
    /// The terms that are within reach, if only inside a longer word.
    pub near: u32,
    /// Those among them that are more than a chance run of letters.
    solid: u32,
    /// It has the whole query, in any case.
    pub has_phrase: bool,
    /// And in the typed case.
    has_case: bool,
}

/// The better match is the greater.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Rank {
    pub class: Class,
    pub score: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    SomeWords,
    AllWords,
    Phrase,
}

struct Occurrence {
    place: Range<usize>,
    quality: f32,
}

impl Rank {
    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.class.cmp(&other.class).then(self.score.total_cmp(&other.score))
    }
}

impl Coverage {
    pub fn rank(&self, query: &Query) -> Rank {
        let weighted = query.terms.iter().zip(&self.strengths);
        let score: f32 = weighted.map(|(term, strength)| term.weight * strength).sum();
        let class = if self.has_phrase {
            Class::Phrase
        } else if self.solid.count_ones() as usize == query.terms.len() {
            Class::AllWords
        } else {
            Class::SomeWords
        };
        Rank { class, score: if self.has_case { score * CASE_BONUS } else { score } }
    }

    /// Whether all that was found is chance runs of letters, as `port` is in `important`.
    pub fn is_by_chance(&self) -> bool {
        self.solid == 0 && !self.has_phrase
    }

    /// Counts what a neighbouring text has too, at this share of its strength.
    pub fn add(&mut self, other: &Self, share: f32) {
        self.strengths.resize(self.strengths.len().max(other.strengths.len()), 0.0);
        for (own, others) in self.strengths.iter_mut().zip(&other.strengths) {
            *own = own.max(others * share);
        }
        self.near |= other.near;
        self.solid |= other.solid;
    }
}

/// `None` if the text has none of the terms.
pub fn best(query: &Query, text: &str) -> Option<Match> {
    query.terms.first()?;
    let lowered = Lowered::new(text);
    let mut found: Vec<_> =
        query.terms.iter().map(|term| occurrences(term, text, &lowered)).collect();
    let has_every_word =
        query.terms.iter().zip(&found).all(|(term, all)| term.is_piece || !all.is_empty());
    let mut anchors =
        if has_every_word { phrase_starts(query, text, &lowered) } else { Vec::new() };
    let has_phrase = !anchors.is_empty();
    if !has_phrase {
        let mut present: Vec<_> = query.terms.iter().zip(&found).collect();
        present.retain(|(_, all)| !all.is_empty());
        present.sort_by(|left, right| right.0.weight.total_cmp(&left.0.weight));
        let rarest = present.into_iter().take(ANCHORING_TERMS);
        anchors = rarest.flat_map(|(_, all)| all.iter().map(|one| one.place.start)).collect();
    }
    favour_pairs(&mut found);
    let score = |anchor: usize| -> f32 {
        let nearest = query.terms.iter().zip(&found);
        nearest.filter_map(|(term, all)| Some(term.weight * strongest(all, anchor)?.0)).sum()
    };
    // Of equals, the first.
    let scored = anchors.into_iter().rev().map(|anchor| (score(anchor), anchor));
    let (_, focus) = scored.max_by(|left, right| left.0.total_cmp(&right.0))?;

    let mut span = focus..focus;
    let mut coverage = Coverage {
        strengths: vec![0.0; found.len()],
        has_phrase,
        has_case: has_phrase && text.contains(&query.typed),
        ..Coverage::default()
    };
    for (index, all) in found.iter().enumerate() {
        let Some((strength, one)) = strongest(all, focus) else { continue };
        coverage.strengths[index] = strength;
        if has_phrase || one.place.start.abs_diff(focus) <= REACH_BYTES {
            coverage.near |= 1 << index;
            coverage.solid |= u32::from(one.quality > INSIDE_A_WORD) << index;
            span = span.start.min(one.place.start)..span.end.max(one.place.end);
        }
    }
    Some(Match { focus, span, coverage })
}

/// Raises the occurrences at which two terms follow each other as they do in the query.
fn favour_pairs(found: &mut [Vec<Occurrence>]) {
    for second in 1..found.len() {
        let (earlier, later) = found.split_at_mut(second);
        for first in &mut earlier[second - 1] {
            let next = later[0].partition_point(|one| one.place.start < first.place.end);
            if let Some(next) = later[0].get_mut(next)
                && next.place.start - first.place.end <= MAX_PAIR_GAP_BYTES
                && first.quality.min(next.quality) > INSIDE_A_WORD
            {
                first.quality *= PAIR_BONUS;
                next.quality *= PAIR_BONUS;
            }
        }
    }
}

/// The occurrence that counts most from `anchor`, and for how much.
fn strongest(all: &[Occurrence], anchor: usize) -> Option<(f32, &Occurrence)> {
    let next = all.partition_point(|one| one.place.start < anchor);
    let around = &all[next.saturating_sub(3)..all.len().min(next + 3)];
    // A passage that has a term again is more likely to be about it.
    let is_near = |one: &&Occurrence| one.place.start.abs_diff(anchor) <= REACH_BYTES / 2;
    let repeats = around.iter().filter(is_near).count().clamp(1, 3) - 1;
    let emphasis = 1.0 + REPEAT_BONUS * repeats as f32;
    let around = around.iter().map(|one| {
        // In steps, so that versions of one line tie.
        let distance = (one.place.start.abs_diff(anchor) / STEP_BYTES * STEP_BYTES) as f32;
        let nearness = FAR_SHARE + (1.0 - FAR_SHARE) / (1.0 + distance / HALVING_BYTES);
        (one.quality * nearness * emphasis, one)
    });
    around.max_by(|left, right| left.0.total_cmp(&right.0))
}

fn occurrences(term: &Term, text: &str, lowered: &Lowered) -> Vec<Occurrence> {
    let starts = memmem::find_iter(lowered.text.as_bytes(), &term.needle).take(MAX_OCCURRENCES);
    let judge = |start: usize| {
        let is_typed_form = lowered.text[start..].starts_with(&term.word);
        let length = if is_typed_form { term.word.len() } else { term.needle.len() };
        let place = lowered.original(start)..lowered.original(start + length);
        let mut ending = text[place.end..].char_indices().take(MAX_ENDING_CHARS + 1);
        let quality = if !text::is_word_edge(text, place.start) {
            if term.is_plain { INSIDE_A_WORD } else { INSIDE_A_NAME }
        } else if is_typed_form && text::is_word_edge(text, place.end) {
            1.0
        } else if ending.any(|(at, _)| text::is_word_edge(text, place.end + at))
            || text.len() - place.end <= MAX_ENDING_CHARS
        {
            OTHER_FORM
        } else if is_typed_form {
            START_OF_A_WORD
        } else {
            INSIDE_A_WORD
        };
        let is_joined = |c: char| (c.is_alphanumeric() && !text::is_unspaced(c)) || c == '_';
        let in_longer_name = term.is_name
            && (text[..place.start].ends_with(is_joined)
                || text[place.end..].starts_with(is_joined));
        Occurrence {
            place,
            quality: if in_longer_name { quality.min(INSIDE_A_NAME) } else { quality },
        }
    };
    starts.map(judge).collect()
}

fn phrase_starts(query: &Query, text: &str, lowered: &Lowered) -> Vec<usize> {
    if !query.phrase.contains(' ') {
        let starts = memmem::find_iter(lowered.text.as_bytes(), &query.phrase);
        return starts.take(MAX_OCCURRENCES).map(|start| lowered.original(start)).collect();
    }
    let start = memmem::find(text::fold(text).as_bytes(), query.phrase.as_bytes());
    Vec::from_iter(start.map(|start| text::unfold(text, start)))
}

/// The quality of `retried` or `retry` for `retries`. That of the typed word is 1.
const OTHER_FORM: f32 = 0.85;
/// Of `E0502` for `050`.
const INSIDE_A_NAME: f32 = 0.6;
/// Of `configuration` for `conf`.
const START_OF_A_WORD: f32 = 0.6;
/// Of `width` for `id`.
const INSIDE_A_WORD: f32 = 0.15;
const MAX_ENDING_CHARS: usize = 5;
const REPEAT_BONUS: f32 = 0.05;
const PAIR_BONUS: f32 = 1.15;
const MAX_PAIR_GAP_BYTES: usize = 3;
const CASE_BONUS: f32 = 1.02;

/// A term counts for this much however far it is from the focus.
const FAR_SHARE: f32 = 0.2;
/// The distance at which the rest of its strength is halved.
const HALVING_BYTES: f32 = 250.0;
const STEP_BYTES: usize = 32;
/// Terms this close to the focus are in one passage with it.
const REACH_BYTES: usize = 600;
const ANCHORING_TERMS: usize = 3;
const MAX_OCCURRENCES: usize = 100;
