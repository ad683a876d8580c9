//! A JSON schema in the subset of OpenAPI that Gemini takes. It refuses a whole request for one
//! keyword that it does not know, so only known ones are kept. The result may allow more than the
//! schema does, and the client checks each call against the schema itself.

use serde_json::{Map, Value, json};

pub fn plain(schema: &str) -> String {
    let root: Value = serde_json::from_str(schema).unwrap_or_default();
    let mut reducer = Reducer { root: &root, open: Vec::new(), expansions: 0 };
    Value::from(reducer.reduce(&root, 0)).to_string()
}

struct Reducer<'a> {
    root: &'a Value,
    /// The references that are being expanded.
    open: Vec<&'a str>,
    expansions: usize,
}

type Schema = Map<String, Value>;

impl<'a> Reducer<'a> {
    fn reduce(&mut self, schema: &'a Value, depth: usize) -> Schema {
        if depth > MAX_DEPTH {
            return Schema::new();
        }
        let mut out = self.referenced(schema, depth);
        for part in list(&schema["allOf"]) {
            merge(&mut out, self.reduce(part, depth + 1));
        }
        merge(&mut out, self.own_keywords(schema, depth));

        let mut choices = Vec::new();
        for choice in list(&schema["anyOf"]).chain(list(&schema["oneOf"])) {
            choices.push(self.reduce(choice, depth + 1));
        }
        let types =
            list(&schema["type"]).map(|name| Schema::from_iter([("type".into(), name.clone())]));
        if choices.is_empty() {
            choices.extend(types);
        }
        let is_null = |choice: &Schema| choice.get("type").is_some_and(|name| name == "null");
        if choices.iter().any(is_null) {
            out.insert("nullable".into(), true.into());
        }
        choices.retain(|choice| !is_null(choice) && !choice.is_empty());
        match <[Schema; 1]>::try_from(choices) {
            Ok([only]) => merge(&mut out, only),
            Err(choices) if choices.is_empty() => {}
            Err(mut choices) => {
                choices.iter_mut().for_each(complete);
                out.insert("anyOf".into(), choices.into());
            }
        }
        complete(&mut out);
        out
    }

    /// A schema that refers to itself is cut off there.
    fn referenced(&mut self, schema: &'a Value, depth: usize) -> Schema {
        let Some(reference) = schema["$ref"].as_str() else { return Schema::new() };
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let may_expand = !self.open.contains(&reference) && self.expansions < MAX_EXPANSIONS;
        let Some(target) = target.filter(|_| may_expand) else {
            return Schema::from_iter([("type".into(), "object".into())]);
        };
        self.expansions += 1;
        self.open.push(reference);
        let expanded = self.reduce(target, depth + 1);
        self.open.pop();
        expanded
    }

    fn own_keywords(&mut self, schema: &'a Value, depth: usize) -> Schema {
        let mut out = Schema::new();
        for (name, value) in schema.as_object().into_iter().flatten() {
            let kept = match (name.as_str(), value) {
                ("type", Value::String(_)) | ("required", Value::Array(_)) => value.clone(),
                ("format", _) if value == "date-time" => value.clone(),
                ("items", Value::Object(_)) => self.reduce(value, depth + 1).into(),
                ("properties", Value::Object(properties)) => {
                    let reduced = properties.iter().map(|(name, property)| {
                        (name.clone(), Value::from(self.reduce(property, depth + 1)))
                    });
                    Schema::from_iter(reduced).into()
                }
                (name, _) if KEPT.contains(&name) && !value.is_null() => value.clone(),
                _ => continue,
            };
            out.insert(name.clone(), kept);
        }
        // Only strings can be listed. The model reads of other values in the description.
        let values: Vec<_> = list(&schema["enum"]).chain(schema.get("const")).cloned().collect();
        if !values.is_empty() && values.iter().all(Value::is_string) {
            out.extend([("type".into(), "string".into()), ("enum".into(), values.into())]);
        } else if !values.is_empty() {
            let said = schema["description"].as_str().unwrap_or_default();
            let text = format!("{said} One of {}.", json!(values));
            out.insert("description".into(), text.trim_start().into());
        }
        out
    }
}

/// An array must say what it holds, and a required property must be defined.
fn complete(schema: &mut Schema) {
    if schema.get("type").is_some_and(|name| name == "array") {
        schema.entry("items").or_insert(json!({}));
    }
    let defined = schema.get("properties").and_then(Value::as_object);
    let is_defined = |name: &&Value| {
        defined.zip(name.as_str()).is_some_and(|(all, name)| all.contains_key(name))
    };
    let required =
        schema.get("required").map(|names| list(names).filter(is_defined).cloned().collect());
    if let Some(required) = required {
        schema.insert("required".into(), required);
    }
}

fn merge(into: &mut Schema, other: Schema) {
    for (name, value) in other {
        match (into.get_mut(&name), value) {
            (Some(Value::Object(all)), Value::Object(more)) if name == "properties" => {
                all.extend(more)
            }
            (Some(Value::Array(all)), Value::Array(more)) if name == "required" => all.extend(more),
            (_, value) => _ = into.insert(name, value),
        }
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

const KEPT: [&str; 11] = [
    "title",
    "description",
    "default",
    "nullable",
    "pattern",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];
const MAX_DEPTH: usize = 64;
/// References that each use the one before twice would otherwise double the size each time.
const MAX_EXPANSIONS: usize = 256;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_gemini_does_not_know_is_restated_or_left_out() {
        let schema = json!({
            "$schema": "x", "type": "object", "additionalProperties": false,
            "$defs": { "node": { "type": "object", "properties": { "next": { "$ref": "#/$defs/node" } } } },
            "allOf": [{ "properties": { "url": { "type": "string", "format": "uri" } }, "required": ["url"] }],
            "properties": {
                "const": { "const": "a" },
                "count": { "type": ["integer", "null"], "exclusiveMinimum": 0, "enum": [1, 2] },
                "either": { "oneOf": [{ "type": "string" }, { "type": "array", "uniqueItems": true }] },
                "tree": { "$ref": "#/$defs/node", "description": "A tree" },
            },
            "required": ["const", "undefined"],
        });
        let expected = json!({
            "type": "object",
            "properties": {
                "url": { "type": "string" },
                "const": { "type": "string", "enum": ["a"] },
                "count": { "type": "integer", "nullable": true, "description": "One of [1,2]." },
                "either": { "anyOf": [{ "type": "string" }, { "type": "array", "items": {} }] },
                "tree": { "type": "object", "description": "A tree", "properties": { "next": { "type": "object" } } },
            },
            "required": ["url", "const"],
        });
        assert_eq!(plain(&schema.to_string()).parse::<Value>().unwrap(), expected);
    }

    #[test]
    fn references_cannot_blow_a_schema_up() {
        let level = |n: usize| {
            let next = json!({ "$ref": format!("#/$defs/{}", n + 1) });
            (n.to_string(), json!({ "properties": { "a": next, "b": next } }))
        };
        let schema = json!({ "$ref": "#/$defs/0", "$defs": Schema::from_iter((0..30).map(level)) });
        assert!(plain(&schema.to_string()).len() < 50_000);
    }
}
