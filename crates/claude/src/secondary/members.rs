//! The members of a provider's JSON object that the client's API has no place for.

use serde::{Deserialize, Serialize};
use wire::json;

/// Members of a JSON object: each name with the JSON of its value.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Members(Vec<(String, String)>);

impl Members {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(other, _)| other == name).map(|(_, json)| &**json)
    }

    pub fn set(&mut self, name: &str, json: &str) {
        self.0.retain(|(other, _)| other != name);
        self.0.push((name.into(), json.into()));
    }

    pub fn retain(&mut self, keeps: impl Fn(&str) -> bool) {
        self.0.retain(|(name, _)| keeps(name));
    }

    /// Takes all of `object`'s members that have a value, apart from the `known` ones.
    pub fn take_unknown(&mut self, object: &json::Object, known: &[&str]) {
        let unknown =
            object.members().filter(|(name, json)| !known.contains(name) && *json != "null");
        unknown.for_each(|(name, json)| self.set(name, json));
    }

    /// Writes the members as JSON, each after a comma.
    pub fn write(&self, out: &mut String) {
        for (name, value) in &self.0 {
            out.extend([",", &json::quote(name), ":", value]);
        }
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(name, _)| name.clone())
    }
}
