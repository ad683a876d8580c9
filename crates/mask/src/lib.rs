//! Finding secrets in text, and masking them. No I/O.
//!
//! Three sets of rules look at the same text, and whatever any of them finds is masked:
//!
//! - `vendors`: the formats of several hundred services, from Betterleaks.
//! - `shapes`: private keys, URLs, headers, command lines and long random strings.
//! - `named`: values under a name such as `password` or `API_KEY`.
//!
//! A pattern is compiled only when a text has one of its keywords, and is freed with its
//! [`Scanner`]. So plain prose costs no compilation, and a process at rest holds no pattern.

mod named;
mod pattern;
mod shapes;
#[cfg(test)]
mod tests;
mod value;
mod vendors;

use std::ops::Range;

pub const MASKED: &str = "[masked]";

pub fn mask(text: &str) -> String {
    Scanner::default().mask(text)
}

/// Masks as much of the start of `text` as a title of a line or two can show, whatever its length.
/// Cut the result, and never the input: a rule may not know the first half of a secret.
pub fn mask_start(text: &str) -> String {
    let text = text.trim_start();
    let text = &text[..text.floor_char_boundary(2 * MIN_START_BYTES)];
    let mut spaces = text.match_indices(char::is_whitespace).map(|(at, _)| at);
    mask(&text[..spaces.find(|at| *at >= MIN_START_BYTES).unwrap_or(text.len())])
}

/// Masks each occurrence of secrets that are known from elsewhere.
pub fn mask_known(text: &str, secrets: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut found = Vec::new();
    for secret in secrets {
        let places = text.match_indices(secret.as_ref());
        found.extend(places.map(|(at, secret)| at..at + secret.len()));
    }
    replace(text, found)
}

/// Keeps the patterns that it has compiled, for the next text.
#[derive(Default)]
pub struct Scanner {
    patterns: pattern::Patterns,
}

impl Scanner {
    pub fn mask(&mut self, text: &str) -> String {
        replace(text, self.find(text))
    }

    /// Masks the part `shown` of `text`. The text around that part lets a rule find a secret that
    /// is shown only in part, or without its name.
    pub fn mask_part(&mut self, text: &str, shown: Range<usize>) -> String {
        let within = |at: usize| at.clamp(shown.start, shown.end) - shown.start;
        let found = self.find(text).into_iter().map(|it| within(it.start)..within(it.end));
        replace(&text[shown.clone()], found.collect())
    }

    /// Masks a text whose end was cut off. Its last word goes too if it may be the start of a secret.
    pub fn mask_truncated(&mut self, text: &str) -> String {
        let mut found = self.find(text);
        let is_in_token = |c: char| c.is_ascii_alphanumeric() || "+/_-".contains(c);
        let last = text.trim_end_matches(is_in_token).len()..text.len();
        if value::is_distinctive(&text[last.clone()]) {
            found.push(last);
        }
        replace(text, found)
    }

    /// The secrets in `text`, in no order. They may overlap.
    pub fn find(&mut self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        vendors::find(&mut self.patterns, text, &mut found);
        shapes::find(&mut self.patterns, text, &mut found);
        named::find(&mut self.patterns, text, &mut found);
        found
    }

    /// The secrets in `text` that can be masked wherever else they stand: unlike a password such as
    /// `postgres`, they are no ordinary word.
    pub fn distinctive_secrets<'t>(&mut self, text: &'t str) -> Vec<&'t str> {
        let secrets = self.find(text).into_iter().map(|span| &text[span]);
        secrets.filter(|secret| value::is_distinctive(secret)).collect()
    }
}

fn replace(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.retain(|span| !span.is_empty());
    spans.sort_by_key(|span| span.start);
    let (mut masked, mut end) = (String::with_capacity(text.len()), 0);
    for span in spans {
        if span.start >= end {
            masked.extend([&text[end..span.start], MASKED]);
        }
        end = end.max(span.end);
    }
    masked + &text[end..]
}

const MIN_START_BYTES: usize = 1_024;
