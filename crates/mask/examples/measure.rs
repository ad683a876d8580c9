//! Measures masking on real prose. Usage: `measure TRANSCRIPT.jsonl…`
//!
//! It prints each span that is masked in the model's replies, with its line, for a reader to judge.
//! Then it plants made-up secrets in those replies, and counts the ones that stay readable.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use pauseless_mask::Scanner;
use serde_json::Value;

fn main() -> anyhow::Result<()> {
    let mut replies = BTreeSet::new();
    for path in std::env::args().skip(1) {
        for line in std::fs::read_to_string(path)?.lines() {
            let line: Value = serde_json::from_str(line).unwrap_or_default();
            if line["type"] == "assistant" {
                let blocks = line["message"]["content"].as_array().into_iter().flatten();
                replies.extend(blocks.filter_map(|block| block["text"].as_str().map(String::from)));
            }
        }
    }
    let replies = Vec::from_iter(replies);
    anyhow::ensure!(!replies.is_empty(), "no replies were found: name some transcripts");

    let (mut scanner, started, mut spans) = (Scanner::default(), Instant::now(), 0);
    for reply in &replies {
        let found = scanner.find(reply).into_iter().map(|span| (span.start, span.end));
        for (start, end) in found.collect::<BTreeMap<_, _>>() {
            let before = &reply[reply.floor_char_boundary(start.saturating_sub(40))..start];
            println!("{}«{:.60}»", before.rsplit('\n').next().unwrap_or(""), &reply[start..end]);
            spans += 1;
        }
    }
    let words: usize = replies.iter().map(|reply| reply.split_whitespace().count()).sum();
    let (count, took) = (replies.len(), started.elapsed());
    println!("{spans} spans masked in {count} replies of {words} words, in {took:.1?}");

    let mut random = fastrand::Rng::with_seed(1);
    for (kind, alphabet, length) in VALUES {
        let mut missed = BTreeMap::<_, u32>::new();
        for form in FORMS.iter().cycle().take(FORMS.len() * PLANTS_PER_FORM) {
            let pick = |_| char::from(alphabet.as_bytes()[random.usize(..alphabet.len())]);
            let secret: String = (0..length).map(pick).collect();
            let reply = &replies[random.usize(..replies.len())];
            let middle = reply.floor_char_boundary(random.usize(..=reply.len()));
            let (before, after) = reply.split_at(reply[..middle].rfind(' ').unwrap_or(0));
            let text = format!("{before} {} {after}", form.replace('§', &secret));
            let start = before.len() + 1 + form.find('§').unwrap_or(0);
            let found = scanner.find(&text);
            if !found.iter().any(|span| span.start <= start && span.end >= start + length) {
                *missed.entry(form).or_default() += 1;
            }
        }
        let (total, planted) = (missed.values().sum::<u32>(), FORMS.len() * PLANTS_PER_FORM);
        println!("{kind}: {total} of {planted} missed {missed:?}");
    }
    Ok(())
}

const ALPHANUMERIC: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
const VALUES: [(&str, &str, usize); 4] = [
    ("64 hex digits", "0123456789abcdef", 64),
    ("24 letters and digits", ALPHANUMERIC, 24),
    ("10 letters and digits", ALPHANUMERIC, 10),
    ("10 small letters", "abcdefghijklmnopqrstuvwxyz", 10),
];
const FORMS: [&str; 12] = [
    "SECRET_KEY_BASE=§",
    "`DB_PWD=§`",
    "\"apiToken\": \"§\",",
    "stripe_key: §",
    "--password §",
    "`mysql -u root -p§`",
    "curl -u admin:§ example.com",
    "postgres://app:§@db/main",
    "Authorization: Bearer §",
    "the password is `§`.",
    "the password is §.",
    "the API key is §,",
];
const PLANTS_PER_FORM: usize = 50;
