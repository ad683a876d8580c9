//! Reading a reply's events.

use config::models::Tier;
use conversation::{Reply, StopReason, Usage};
use serde::Deserialize;
use wire::json::{self, Object};

use super::error;
use super::form::Form;
use super::item::Item;

/// An event that cannot be read adds nothing. Deltas are skipped, since each item comes whole too.
pub fn read_event(reply: &mut Reply, data: &[u8]) -> Option<()> {
    let event = Object::parse(str::from_utf8(data).ok()?)?;
    // A reply that is not streamed is the response itself.
    let Some(kind) = event.text("type") else {
        let is_response = ["output", "usage", "error"].iter().any(|it| event.get(it).is_some());
        return is_response.then(|| finish(reply, &event))?;
    };
    match &*kind {
        "response.output_item.done" => take_item(reply, event.get("item")?)?,
        "response.completed" | "response.incomplete" | "response.failed" => {
            finish(reply, &event.object("response")?)?;
            if kind != "response.completed" {
                reply.stop_reason = Some(StopReason::CutOff);
            }
        }
        "error" => reply.error = Some(error::of_event(data)),
        "response.output_item.added" => reply.has_output = true,
        _ if kind.ends_with(".delta") => {
            reply.has_output = true;
            reply.output_bytes += event.get("delta")?.len().saturating_sub(2) as u64;
        }
        _ => {}
    }
    Some(())
}

/// Codex takes `total_tokens` for its context. The counts that it is billed by stay as they are.
pub fn with_full_context(data: &str) -> Option<String> {
    let event = Object::parse(data)
        .filter(|it| it.text("type").as_deref() == Some("response.completed"))?;
    let response = event.object("response")?;
    let usage = response.object("usage")?.with("total_tokens", ABOVE_ANY_WINDOW).to_string();
    let response = response.with("usage", &usage).to_string();
    Some(event.with("response", &response).to_string())
}

const ABOVE_ANY_WINDOW: &str = "1100000";
/// In the gateway's log, this stands before the API's reasons for dropping items from the history.
pub const TRANSFORMATIONS: &str = "input transformations:";

fn take_item(reply: &mut Reply, json: &str) -> Option<()> {
    reply.has_output = true;
    reply.output_bytes = reply.output_bytes.max(1);
    let item = Item::parse(json)?;
    reply.fingerprint.get_or_insert_with(|| item.fingerprint());
    match item.form {
        Form::Call => {
            reply.tool_ids.push(item.call_id()?.into_owned());
            reply.tool_names.push(item.fields.text("name").unwrap_or_default().into_owned());
        }
        Form::Message(_) => {
            let is_refusal =
                |json| Object::parse(json).is_some_and(|it| it.get("refusal").is_some());
            if item.blocks.iter().any(|block| is_refusal(block.json)) {
                reply.stop_reason = Some(StopReason::Refusal);
            }
            reply.text += if reply.text.is_empty() { "" } else { "\n" };
            reply.text += &item.text();
        }
        _ => {}
    }
    Some(())
}

fn finish(reply: &mut Reply, response: &Object) -> Option<()> {
    if reply.fingerprint.is_none() {
        let items = response.get("output").and_then(json::elements).unwrap_or_default();
        items.into_iter().for_each(|item| _ = take_item(reply, item));
    }
    let counts = response.get("usage").and_then(|it| serde_json::from_str::<Counts>(it).ok());
    let tier = response.text("service_tier").and_then(|name| Tier::named(&name)).map(Tier::name);
    reply.usage = counts.map(|counts| Usage { tier, ..counts.into() });
    let reason = |entry| Some(Object::parse(entry)?.text("reason")?.into_owned());
    let entries = response.get("input_transformations").and_then(json::elements);
    reply.log_line = entries.map(|entries| {
        let reasons: Vec<String> = entries.into_iter().filter_map(reason).collect();
        format!("{TRANSFORMATIONS} {}", reasons.join(" "))
    });
    if let Some(error) = response.get("error").filter(|error| *error != "null") {
        reply.error = Some(error::of_event(error.as_bytes()));
    }
    reply.complete = reply.error.is_none();
    reply.fingerprint.get_or_insert_default();
    let ending = if reply.tool_ids.is_empty() { StopReason::Done } else { StopReason::ToolCall };
    reply.stop_reason.get_or_insert(ending);
    Some(())
}

#[derive(Deserialize)]
struct Counts {
    /// The prompt's tokens, including those that the cache read and wrote.
    input_tokens: u32,
    input_tokens_details: Option<Details>,
    #[serde(default)]
    output_tokens: u32,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u32>,
    cache_write_tokens: Option<u32>,
}

impl From<Counts> for Usage {
    fn from(counts: Counts) -> Self {
        let (context, details) =
            (counts.input_tokens, counts.input_tokens_details.unwrap_or_default());
        let read = details.cached_tokens.unwrap_or(0).min(context);
        let written = details.cache_write_tokens.unwrap_or(0).min(context - read);
        Self {
            input: (context - read - written).into(),
            cache_read: read.into(),
            cache_write: written.into(),
            output: counts.output_tokens.into(),
            context: context.into(),
            ..Self::default()
        }
    }
}
