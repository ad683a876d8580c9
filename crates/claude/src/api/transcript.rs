//! Messages as plain text.

use std::fmt::Write;

use conversation::History;
use wire::json::Object;

use super::message::Block;
use super::{MessagesHistory, phrases};

/// All that a message says. Strings are decoded, so that they can be found as they were written.
pub fn render(history: &History, index: usize) -> String {
    let mut out = String::new();
    history.message(index).blocks.iter().for_each(|block| write_block(&mut out, block, true));
    out.truncate(out.trim_end().len());
    out
}

fn write_block(out: &mut String, block: &Block, outermost: bool) {
    let field = |name| block.fields.text(name).unwrap_or_default();
    _ = match &*block.kind {
        "text" if field("text").starts_with(phrases::COMPACTION) => Ok(()),
        "text" => writeln!(out, "{}", field("text")),
        "thinking" if !field("thinking").is_empty() => {
            writeln!(out, "[thinking] {}", field("thinking"))
        }
        "thinking" | "redacted_thinking" => Ok(()),
        "tool_use" => {
            _ = writeln!(out, "[call {} {}]", field("name"), field("id"));
            write_members(out, &block.fields.object("input").unwrap_or_default())
        }
        "tool_result" if outermost => {
            let failed = if block.is_error() { ", failed" } else { "" };
            _ = writeln!(out, "[result of {}{failed}]", field("tool_use_id"));
            block.results().iter().for_each(|inner| write_block(out, inner, false));
            Ok(())
        }
        _ if block.is_media() => {
            let source = block.fields.object("source").unwrap_or_default();
            let text =
                source.text("type").filter(|kind| kind == "text").and_then(|_| source.text("data"));
            writeln!(out, "[{}] {}", block.kind, text.unwrap_or_default())
        }
        _ => write_members(out, &block.fields.clone().without("cache_control")),
    };
}

fn write_members(out: &mut String, object: &Object) -> std::fmt::Result {
    object.members().try_for_each(|(name, json)| {
        writeln!(out, "{name}: {}", wire::json::text(json).unwrap_or(json.into()))
    })
}
