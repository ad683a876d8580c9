//! Reduces Betterleaks' rule file to what masking needs. See `rules/README.md`.

use std::io::{read_to_string, stdin};

use regex::Regex;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Config {
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    id: String,
    regex: String,
    keywords: Vec<String>,
    secret_group: Option<usize>,
    /// An expression for the findings to drop. Only its entropy threshold is kept, so more is masked.
    filter: String,
    /// The rule is for one kind of file.
    path: Option<String>,
    /// The rule only finds a part of another rule's finding.
    skip_report: bool,
}

fn main() -> anyhow::Result<()> {
    let Config { rules } = toml_edit::de::from_str(&read_to_string(stdin())?)?;
    let threshold = Regex::new(r#"entropy\(finding\["secret"\]\) <=? ([\d.]+)"#)?;
    // Public identifiers are no secrets. Our own rules do the work of the others, on prose too.
    let left_out = Regex::new(r"-id$|-public-key|-pub-|^generic-|^curl-")?;
    for rule in rules {
        if rule.path.is_some() || rule.skip_report || left_out.is_match(&rule.id) {
            continue;
        }
        let entropy = threshold.captures(&rule.filter).map_or(Ok(0.0), |found| found[1].parse())?;
        let line = json!({
            "id": rule.id,
            "keywords": rule.keywords,
            "entropy": entropy,
            "group": rule.secret_group,
            "regex": rule.regex.replace(END_IN_CODE, END_IN_PROSE),
        });
        println!("{line}");
    }
    Ok(())
}

/// What the rules expect after a secret. In a sentence, any punctuation may follow.
const END_IN_CODE: &str = r#"(?:\\?['"\x60]|[\s;]|\\[nr]|$)"#;
const END_IN_PROSE: &str = r"(?:[^\w-]|$)";
