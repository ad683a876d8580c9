//! The formats of vendors' credentials, from Betterleaks. See `rules/README.md` for the credit.

use std::ops::Range;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::pattern::{Keywords, Patterns, span};
use crate::{named, value};

#[derive(Deserialize)]
pub struct Rule {
    pub regex: String,
    keywords: Vec<String>,
    /// In bits a character. What has no more is a placeholder.
    entropy: f64,
    /// The group that is the secret. By default it is the first that matched, or else the whole.
    group: Option<usize>,
}

pub fn find(patterns: &mut Patterns, text: &str, found: &mut Vec<Range<usize>>) {
    for rule in KEYWORDS.rules_for(text).into_iter().map(|index| &RULES[index]) {
        for groups in patterns.get(&rule.regex).captures_iter(text.as_bytes()) {
            let whole = groups.get_match();
            let secret = match rule.group {
                Some(group) => groups.get(group),
                None => groups.iter().skip(1).flatten().find(|group| !group.is_empty()),
            };
            let secret = span(text, secret.unwrap_or(whole));
            let (label, candidate) =
                (&text[span(text, whole).start..secret.start], &text[secret.clone()]);
            // Some rules take whatever follows the vendor's name, as in "sentry: COMMIT".
            let is_id = value::is_commit(candidate) || value::is_uuid(candidate);
            if entropy(candidate) > rule.entropy && (!is_id || named::has_keyword(label)) {
                found.push(secret);
            }
        }
    }
}

fn entropy(text: &str) -> f64 {
    let mut counts = [0u32; 256];
    text.bytes().for_each(|byte| counts[usize::from(byte)] += 1);
    let counts = counts.into_iter().filter(|count| *count > 0);
    counts.map(|count| f64::from(count) / text.len() as f64).map(|p| -p * p.log2()).sum()
}

pub static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let lines = include_str!("../rules/betterleaks.jsonl").lines();
    lines.map(|line| serde_json::from_str(line).expect("a test reads every rule")).collect()
});

static KEYWORDS: LazyLock<Keywords> =
    LazyLock::new(|| Keywords::new(RULES.iter().map(|rule| &rule.keywords)));
