//! Compiling patterns on demand, and choosing them by keyword.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Match, Regex, RegexBuilder};

#[derive(Default)]
pub struct Patterns(HashMap<&'static str, Regex>);

impl Patterns {
    /// Its classes are ASCII, as the vendor rules expect, which also keeps it small.
    pub fn get(&mut self, pattern: &'static str) -> &Regex {
        self.0.entry(pattern).or_insert_with(|| {
            let regex = RegexBuilder::new(pattern).unicode(false).build();
            regex.expect("a test compiles every pattern")
        })
    }
}

/// Finds the rules that have a keyword in a text, in one pass.
pub struct Keywords {
    automaton: AhoCorasick,
    /// The rule of each keyword.
    rules: Vec<usize>,
}

impl Keywords {
    /// Takes each rule's keywords.
    pub fn new(rules: impl Iterator<Item = impl IntoIterator<Item = impl AsRef<[u8]>>>) -> Self {
        let numbered = rules
            .enumerate()
            .flat_map(|(rule, keywords)| keywords.into_iter().map(move |word| (rule, word)));
        let (rules, keywords): (Vec<_>, Vec<_>) = numbered.unzip();
        let automaton = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(keywords);
        Self { automaton: automaton.expect("the keywords are few"), rules }
    }

    pub fn rules_for(&self, text: &str) -> BTreeSet<usize> {
        let keywords = self.automaton.find_overlapping_iter(text);
        keywords.map(|keyword| self.rules[keyword.pattern()]).collect()
    }
}

/// Where a match stands, widened to whole characters.
pub fn span(text: &str, found: Match) -> Range<usize> {
    text.floor_char_boundary(found.start())..text.ceil_char_boundary(found.end())
}
