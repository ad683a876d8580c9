//! Codex's settings are TOML. They are handled as JSON values, as its `hooks.json` is.

use std::path::Path;

use anyhow::Context;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::Value;

/// Reads a TOML file as JSON. The value is null if there is no such file.
pub fn read(path: &Path) -> anyhow::Result<Value> {
    let Some(text) = config::files::read_text(path)? else { return Ok(Value::Null) };
    // The parser's own message would quote the line, which may hold a key.
    toml_edit::de::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        anyhow::anyhow!("{} has a mistake in line {line}: {}", path.display(), error.message())
    })
}

/// The value of a `-c` option. What is no TOML counts as a string.
pub fn parse_value(text: &str) -> Value {
    let text = text.trim();
    let parsed = text.parse::<toml_edit::Value>().ok();
    let parsed = parsed.and_then(|value| Value::deserialize(value.into_deserializer()).ok());
    parsed.unwrap_or_else(|| text.trim_matches(['"', '\'']).into())
}

/// Converts JSON to a TOML value with all its tables inline.
pub fn value(json: &Value) -> anyhow::Result<toml_edit::Value> {
    serde::Serialize::serialize(json, toml_edit::ser::ValueSerializer::new())
        .context("a setting cannot be written as TOML")
}

/// The options that set each key of this table for one start of Codex.
pub fn options(table: &Value) -> anyhow::Result<Vec<String>> {
    let settings = table.as_object().into_iter().flatten();
    let options = settings.map(|(key, json)| Ok(["-c".into(), format!("{key}={}", value(json)?)]));
    Ok(options.collect::<anyhow::Result<Vec<_>>>()?.concat())
}
