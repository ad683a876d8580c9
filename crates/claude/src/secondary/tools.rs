//! Which tools the model is offered. Only Anthropic loads deferred tools by itself, so for others
//! a tool is listed from the moment that the history has loaded it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use wire::json::{self, Object};

use super::ProviderQuirks;

pub struct Tool<'a> {
    name: Cow<'a, str>,
    /// The description and the schema are both raw JSON.
    description: &'a str,
    schema: &'a str,
    offered: bool,
    removed: bool,
}

impl<'a> Tool<'a> {
    /// Returns `None` for a tool that runs on Anthropic's servers.
    fn read(fields: &Object<'a>) -> Option<Self> {
        Some(Self {
            name: fields.text("name")?,
            description: fields.get("description").unwrap_or("\"\""),
            schema: fields.get("input_schema")?,
            offered: fields.get("defer_loading") != Some("true"),
            removed: false,
        })
    }

    /// Writes the tool's definition as JSON, with the schema under the name that the protocol has
    /// for it.
    pub fn definition(&self, schema_name: &str, quirks: &ProviderQuirks) -> String {
        let (name, Self { description, schema, .. }) =
            (json::quote(&short_name(self.name.clone())), self);
        let schema = quirks.schema(schema);
        format!(r#"{{"name":{name},"description":{description},"{schema_name}":{schema}}}"#)
    }

    /// The tool's shortened name and its real one, if they differ.
    pub(super) fn alias(&self) -> Option<(String, String)> {
        let short = short_name(self.name.clone());
        (short != self.name).then(|| (short.into_owned(), self.name.to_string()))
    }

    pub(super) fn weight(&self) -> usize {
        self.name.len() + self.description.len() + self.schema.len()
    }
}

#[derive(Default)]
pub(super) struct Toolbox<'a> {
    tools: Vec<Tool<'a>>,
    places: HashMap<Cow<'a, str>, usize>,
}

impl<'a> Toolbox<'a> {
    pub fn of(request: &Object<'a>) -> Self {
        let mut toolbox = Self::default();
        let listed = request.get("tools").and_then(json::objects).unwrap_or_default();
        listed.iter().filter_map(Tool::read).for_each(|tool| toolbox.define(tool));
        toolbox
    }

    /// Returns the name by which the model knows the tool.
    pub fn load(&mut self, name: Cow<'a, str>) -> Cow<'a, str> {
        if let Some(place) = self.places.get(&name) {
            self.tools[*place].offered = true;
        }
        short_name(name)
    }

    /// `tool` is a reference, or holds a definition.
    pub fn change(&mut self, tool: Object<'a>, added: bool) -> Option<()> {
        let fields = tool.object("definition").unwrap_or(tool);
        if let Some(defined) = Tool::read(&fields) {
            self.define(defined);
        }
        let tool = &mut self.tools[*self.places.get(&fields.text("name")?)?];
        (tool.offered, tool.removed) = (true, !added);
        Some(())
    }

    pub fn offered(self) -> Vec<Tool<'a>> {
        self.tools.into_iter().filter(|tool| tool.offered && !tool.removed).collect()
    }

    fn define(&mut self, tool: Tool<'a>) {
        match *self.places.entry(tool.name.clone()).or_insert(self.tools.len()) {
            place if place < self.tools.len() => self.tools[place] = tool,
            _ => self.tools.push(tool),
        }
    }
}

/// MCP tools can have longer names than other providers take.
pub fn short_name(name: Cow<'_, str>) -> Cow<'_, str> {
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    // The end of a name is kept, since it says what the tool does.
    let end = &name[name.ceil_char_boundary(name.len() - (MAX_NAME_BYTES - 10))..];
    format!("t{:08x}_{end}", hasher.finish() as u32).into()
}

const MAX_NAME_BYTES: usize = 64;
