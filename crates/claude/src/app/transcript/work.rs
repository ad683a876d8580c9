//! How much a session did: the prompts that were typed, and the files that were edited.

use std::collections::HashSet;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use engine::handoff::Work;
use serde_json::Value;

use super::line::{self, Kind, Line};
use crate::api::phrases;

/// Reads a session's transcript and those of its subagents, until the work `is_enough`.
pub fn read_work(transcript: &Path, is_enough: impl Fn(Work) -> bool) -> io::Result<Work> {
    let (mut work, mut files) = (Work::default(), HashSet::new());
    // Subagents have transcripts of their own, in a folder that is named for the session.
    let subagents = walkdir::WalkDir::new(transcript.with_extension("")).into_iter().flatten();
    let subagents = subagents.map(|entry| entry.into_path());
    let subagents = subagents.filter(|path| path.extension().is_some_and(|end| end == "jsonl"));
    for path in [transcript.to_owned()].into_iter().chain(subagents) {
        line::for_each(client::transcript::open(&path)?, |line| {
            if let Some(line) = line {
                work.prompts += u32::from(is_typed_prompt(&line));
                files.extend(edited_files(&line));
                work.changed_files = files.len() as u32;
            }
            if is_enough(work) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if is_enough(work) {
            break;
        }
    }
    Ok(work)
}

fn is_typed_prompt(line: &Line) -> bool {
    let is_clients =
        [line.is_meta, line.is_sidechain, line.is_compact_summary].contains(&Some(true));
    match (line.kind, &line.message) {
        // A prompt that was typed while the model worked.
        (Kind::Attachment, _) => line::decode(line.attachment)["commandMode"] == "prompt",
        // Tools' results are most of a transcript's bytes, and are never decoded.
        (Kind::User, Some(message)) if !is_clients && !message.answers_tool() => {
            let content = line::decode(message.content);
            let blocks = content.as_array().into_iter().flatten().map(|block| &block["text"]);
            let texts = blocks.chain([&content]).filter_map(Value::as_str);
            texts.flat_map(phrases::split_reminders).any(|(is_reminder, text)| {
                !is_reminder
                    && !text.starts_with(phrases::LOCAL_COMMAND)
                    && !phrases::opens_with(text, phrases::NOT_TYPED)
                    && !phrases::opens_with(text, &phrases::BARE_REMINDERS)
            })
        }
        _ => false,
    }
}

fn edited_files(line: &Line) -> Vec<String> {
    let content = match &line.message {
        Some(message) if line.kind == Kind::Assistant => line::decode(message.content),
        _ => return Vec::new(),
    };
    let blocks = content.as_array().into_iter().flatten();
    let edits = blocks.filter(|block| phrases::EDITORS.iter().any(|name| block["name"] == *name));
    let paths = edits.flat_map(|block| phrases::PATH_FIELDS.map(|field| &block["input"][field]));
    paths.filter_map(Value::as_str).map(str::to_owned).collect()
}
