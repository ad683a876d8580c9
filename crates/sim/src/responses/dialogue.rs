//! Items as the dialogue that the model and the faults see.

use std::sync::Arc;

use axum::http::HeaderMap;
use serde_json::Value;

use super::body::Body;
use super::item::{Form, Item};
use crate::request::{GATEWAY_INSTRUCTION, header};
use crate::{Chain, Kind, Message};

const KEEP_WARM: &str = "<pauseless-keep-warm>";

/// A `compaction` item stands for all before it, since the prompts that the client keeps there
/// are repeats. A text summary that covers more stands for the item in turn.
pub(super) fn messages<'a>(items: impl Iterator<Item = &'a Item>) -> Vec<Arc<Message>> {
    let covered = |message: &Message| {
        message.blocks.iter().filter_map(|block| Some(block.covers?.items)).max()
    };
    let mut messages: Vec<Arc<Message>> = Vec::new();
    let mut opens_with_item = false;
    for item in items {
        let Some(said) = &item.said else { continue };
        if item.form == Form::Compaction {
            if messages.iter().any(|earlier| covered(earlier) > covered(said)) {
                continue;
            }
            messages.clear();
            opens_with_item = true;
        } else if opens_with_item && messages.len() == 1 && covered(said) > covered(&messages[0]) {
            messages.clear();
            opens_with_item = false;
        }
        messages.push(said.clone());
    }
    messages
}

pub(super) fn chain<'a>(items: impl Iterator<Item = &'a Item>) -> Chain {
    Chain::of(messages(items).iter().map(Arc::as_ref))
}

pub(crate) fn chain_of_body(body: &Value) -> Option<Chain> {
    let items = body["input"].as_array()?.iter().map(|item| Item::parse(item.clone()).ok());
    Some(chain(items.collect::<Option<Vec<_>>>()?.iter()))
}

pub(super) fn classify(body: &Body, items: &[Arc<Item>], headers: &HeaderMap) -> Kind {
    let metadata = header(headers, "x-codex-turn-metadata").unwrap_or_default();
    let metadata: Value = serde_json::from_str(metadata).unwrap_or_default();
    let last = items.last();
    let ends_with = |opening: &str| {
        let blocks = last.and_then(|item| item.said.as_ref()).map_or(&[][..], |it| &it.blocks);
        blocks
            .iter()
            .filter_map(|block| block.text())
            .any(|it| it.trim_start().starts_with(opening))
    };
    if body.prewarms() || ends_with(KEEP_WARM) {
        Kind::KeepWarm
    } else if ends_with(GATEWAY_INSTRUCTION) {
        Kind::TextSummary
    } else if metadata["request_kind"] == "compaction" {
        Kind::ClientCompaction
    } else if last.is_some_and(|item| item.form == Form::Trigger) {
        Kind::SignedSummary
    } else if body.text.format.is_some()
        || matches!(metadata["thread_source"].as_str(), Some("thread_title" | "tui_side_chat"))
    {
        Kind::Side
    } else {
        Kind::Ordinary
    }
}
