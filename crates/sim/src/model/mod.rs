//! The model behind the API.
//!
//! It keeps no state. Its place in a script is written into the ids of its tool calls and into its
//! summaries, so a retry, a rewind, a fork and a swap all get the reply that fits.

mod script;

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

pub use script::Script;

use crate::reply::SUMMARY_SECTIONS;
use crate::{Content, Kind, Part, Reply, Request, Stop};

type Custom = dyn Fn(&Request) -> Option<Reply> + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Model {
    /// Each with the text that a prompt must contain to start it.
    pub scripts: Vec<(String, Script)>,
    pub custom: Option<Arc<Custom>>,
}

/// The next reply to give.
#[derive(Clone, Copy)]
struct Place {
    script: usize,
    step: usize,
}

const HANDBACK: &str = "SubagentHandback";
const PLACE_MARK: &str = "[sim-next ";

impl Model {
    pub fn reply(&self, request: &Request, summary_tokens: u64) -> Reply {
        if request.params.max_tokens == Some(0) {
            return Reply { parts: Vec::new(), stop: Stop::MaxTokens };
        }
        if let Some(reply) = self.custom.as_ref().and_then(|custom| custom(request)) {
            return reply;
        }
        let thinking = Part::Thinking(format!("Working out reply {}.", request.number));
        let text = match (request.kind, &request.params.output.format) {
            (kind, _) if kind.writes_summary() => {
                Reply::summary(kind, &self.summary(request, summary_tokens)).joined_text()
            }
            (_, Some(format)) => example(&format["schema"]).to_string(),
            _ if asks_for_grade(request) => "<severity>0</severity>".into(),
            _ => format!("Done (reply {}).", request.number),
        };
        let place = self.place(request).filter(|_| request.kind == Kind::Ordinary);
        let scripted = place.and_then(|Place { script, step }| {
            let next = Place { script, step: step + 1 };
            self.scripts.get(script)?.1.parts(step, &next.to_string())
        });
        let mut parts = scripted.unwrap_or_else(|| vec![Part::Text(text)]);
        if let [Part::Text(report)] = &parts[..]
            && must_hand_back(request)
        {
            parts.push(Part::call(HANDBACK, json!({"message": report})));
        }
        parts.insert(0, thinking);
        Reply::new(parts)
    }

    fn place(&self, request: &Request) -> Option<Place> {
        let started = request.new_prompts().rev().find_map(|prompt| {
            self.scripts.iter().rposition(|(trigger, _)| prompt.contains(trigger))
        });
        if let Some(script) = started {
            return Some(Place { script, step: 0 });
        }
        if request.has_new_task() {
            return None;
        }
        let blocks =
            &request.last_exchange().0.or(request.messages.first().map(Arc::as_ref))?.blocks;
        blocks.iter().find_map(|block| match &block.content {
            Content::ToolUse { id, .. } => {
                let place = |id: &str| id.split('_').find_map(Place::parse);
                place(id).or_else(|| place(&crate::secondary::ids::as_made(id)?))
            }
            Content::Text(text) | Content::Compaction(text) => {
                Place::parse(text.split_once(PLACE_MARK)?.1.split_once(']')?.0)
            }
            _ => None,
        })
    }

    /// Says nothing of the conversation, so that a test can tell what the gateway carried.
    fn summary(&self, request: &Request, tokens: u64) -> String {
        let mut text = format!("Simulated summary {}. {}", request.number, request.chain());
        if let Some(place) = self.place(request) {
            text += &format!(" {PLACE_MARK}{place}]");
        }
        let filler = " The work so far went as planned.";
        let room = (tokens as usize * 4).saturating_sub(text.len() + SUMMARY_SECTIONS.len());
        text + &filler.repeat(room / filler.len())
    }
}

impl Place {
    fn parse(label: &str) -> Option<Self> {
        let (script, step) = label.strip_prefix('s')?.split_once('-')?;
        Some(Self { script: script.parse().ok()?, step: step.parse().ok()? })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s{}-{}", self.script, self.step)
    }
}

/// Whether it is the client's own permission classifier.
fn asks_for_grade(request: &Request) -> bool {
    let last = request.blocks().next_back().and_then(|block| block.text());
    request.tools.is_empty() && last.is_some_and(|text| text.contains("<severity>N</severity>"))
}

/// In auto mode a subagent ends by calling a tool.
fn must_hand_back(request: &Request) -> bool {
    let mut last_reply = request.last_exchange().0.into_iter().flat_map(|reply| &reply.blocks);
    request.kind == Kind::Ordinary
        && request.tool(HANDBACK).is_some()
        && !last_reply
            .any(|b| matches!(&b.content, Content::ToolUse { name, .. } if name == HANDBACK))
}

/// A value that fits a JSON schema.
fn example(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("object") => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            properties.map(|(name, schema)| (name, example(schema))).collect()
        }
        Some("array") => json!([]),
        Some("boolean") => json!(false),
        Some("integer" | "number") => json!(0),
        _ => schema["enum"].get(0).cloned().unwrap_or(json!("Simulated session")),
    }
}
