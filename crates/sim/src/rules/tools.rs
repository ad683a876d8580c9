//! Deferred tools, and which of them the model can see.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use crate::error::{Checked, require};
use crate::request::Seal;
use crate::{Content, Request, Unknowns};

/// The tools that messages have brought into the model's view, or taken out of it.
#[derive(Default)]
pub(crate) struct Loaded {
    pub referenced: BTreeSet<String>,
    pub added: BTreeSet<String>,
    removed: BTreeSet<String>,
}

pub(super) fn check(request: &Request) -> Checked {
    let mut names: HashSet<_> = request.tools.iter().map(|tool| &tool.name).collect();
    require!(names.len() == request.tools.len(), "tools: Tool names must be unique.");
    require!(
        request.tools.is_empty() || request.upfront_tools().next().is_some(),
        "tools: At least one tool must have defer_loading=false."
    );
    for block in request.blocks() {
        if let Content::ToolAddition { name, inline: true } = &block.content {
            names.insert(name);
        }
        for name in block.loads() {
            require!(names.contains(name), "Tool reference '{name}' not found in available tools");
        }
    }
    Ok(())
}

pub(crate) fn tool_addition(name: &str) -> Value {
    json!({"type": "tool_addition", "tool": {"type": "tool_reference", "name": name}})
}

impl Loaded {
    pub fn by(request: &Request, unknowns: Unknowns) -> Self {
        let mut loaded = Self::default();
        for block in request.blocks() {
            match (&block.content, &block.seal) {
                (_, Some(Seal::Compaction(seal, ..))) => {
                    loaded.added.clone_from(&seal.added_tools);
                    if unknowns.tools_stay_loaded {
                        loaded.referenced.clone_from(&seal.referenced_tools);
                    }
                }
                (Content::ToolResult { references, .. }, _) => {
                    loaded.referenced.extend(references.iter().cloned());
                }
                (Content::ToolAddition { name, .. }, _) => {
                    loaded.removed.remove(name);
                    loaded.added.insert(name.clone());
                }
                (Content::ToolRemoval { name }, _) => {
                    loaded.referenced.remove(name);
                    loaded.added.remove(name);
                    loaded.removed.insert(name.clone());
                }
                _ => {}
            }
        }
        loaded
    }

    pub fn names(&self) -> BTreeSet<String> {
        &self.referenced | &self.added
    }

    pub fn can_call(&self, request: &Request, name: &str) -> bool {
        let listed =
            request.tool(name).is_some_and(|t| !t.deferred || self.referenced.contains(name));
        (listed || self.added.contains(name)) && !self.removed.contains(name)
    }
}
