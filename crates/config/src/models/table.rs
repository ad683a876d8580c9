//! The built-in entries. A process uses few of them, so each is parsed when it is first asked for.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;
use toml_edit::de::ValueDeserializer;

use super::Entry;

pub static OVERRIDES: LazyLock<Table> =
    LazyLock::new(|| Table::new(include_str!("overrides.toml")));
pub static GENERATED: LazyLock<Table> = LazyLock::new(|| Table::new(include_str!("litellm.toml")));

/// Each name's inline table, as text and once it is parsed.
pub struct Table(HashMap<&'static str, (&'static str, OnceLock<Box<Entry>>)>);

impl Table {
    /// `text` has a line `"name" = { … }` for each model.
    fn new(text: &'static str) -> Self {
        let lines = text.lines().filter_map(|line| line.strip_prefix('"')?.split_once("\" = "));
        Self(lines.map(|(name, value)| (name, (value, OnceLock::new()))).collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        let (value, entry) = self.0.get(name)?;
        let parse = || value.parse::<ValueDeserializer>().and_then(Box::deserialize);
        Some(entry.get_or_init(|| parse().expect("the built-in entries are valid")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::{Models, plain_name};

    #[test]
    fn reading_by_lines_finds_every_entry_that_a_toml_parser_does() {
        for (table, text) in [
            (&OVERRIDES, include_str!("overrides.toml")),
            (&GENERATED, include_str!("litellm.toml")),
        ] {
            let Models(whole) = toml_edit::de::from_str(text).unwrap();
            assert!(!whole.is_empty());
            for (name, entry) in &whole {
                assert_eq!(table.get(name), Some(entry), "{name}");
                assert_eq!(&plain_name(name), name);
            }
        }
    }
}
