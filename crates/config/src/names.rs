//! The dotted names of settings, such as `compaction.threshold`.

use std::ops::Range;

use serde::Serialize;
use serde_json::Value;
use toml_edit::{Document, Key, TableLike};

/// Whether `name` is `section`, or a setting in it. The empty section holds all.
pub(crate) fn is_within(name: &str, section: &str) -> bool {
    let rest = name.strip_prefix(&section.to_lowercase());
    section.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Lists each setting with its dotted name and its value.
pub(crate) fn flatten(settings: &impl Serialize) -> Vec<(String, Value)> {
    fn walk(name: String, value: Value, found: &mut Vec<(String, Value)>) {
        let Value::Object(section) = value else {
            return found.push((name, value));
        };
        for (key, value) in section {
            let key = Key::new(key).to_string();
            walk(if name.is_empty() { key } else { format!("{name}.{key}") }, value, found);
        }
    }
    let mut found = Vec::new();
    walk(String::new(), serde_json::json!(settings), &mut found);
    found
}

/// Lowercases the keys in place, so that every position in the text stays what it was.
pub(crate) fn with_lowercase_names(text: &str) -> String {
    fn collect(table: &dyn TableLike, spans: &mut Vec<Range<usize>>) {
        for (name, item) in table.iter() {
            spans.extend(table.key(name).and_then(|key| key.span()));
            if let Some(inner) = item.as_table_like() {
                collect(inner, spans);
            }
        }
    }
    let mut spans = Vec::new();
    if let Ok(document) = Document::parse(text) {
        collect(document.as_table(), &mut spans);
    }
    let mut lowered = text.to_owned();
    spans.into_iter().for_each(|span| lowered[span].make_ascii_lowercase());
    // A table that is named more than once has the position of only one mention.
    if lowered == text { lowered } else { with_lowercase_names(&lowered) }
}
