//! How much a session did, by its transcript.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use config::handoff::Handoff;
use engine::handoff::Work;
use memchr::memmem;
use serde_json::Value;

/// Counts a session's prompts and changed files, and stops once they are enough for a handoff.
pub fn read_work(transcript: &Path, settings: &Handoff) -> io::Result<Work> {
    let mut activity = Activity::default();
    // Subagents have transcripts of their own, in a folder that is named for the session.
    let subagents = walkdir::WalkDir::new(transcript.with_extension("")).into_iter().flatten();
    let subagents = subagents.map(|entry| entry.into_path());
    let subagents = subagents.filter(|path| path.extension().is_some_and(|end| end == "jsonl"));
    for path in [transcript.to_owned()].into_iter().chain(subagents) {
        for line in BufReader::new(fs_err::File::open(path)?).split(b'\n') {
            activity.take(&line?);
            if activity.work().is_enough(settings) {
                return Ok(activity.work());
            }
        }
    }
    Ok(activity.work())
}

#[derive(Default)]
struct Activity {
    prompts: u32,
    files: HashSet<String>,
}

impl Activity {
    fn work(&self) -> Work {
        Work { prompts: self.prompts, changed_files: self.files.len() as u32 }
    }

    fn take(&mut self, line: &[u8]) {
        // Most of a transcript's bytes are tools' results. A quote inside text is escaped.
        if memmem::find(line, b"\"tool_result\"").is_some() {
            return;
        }
        let line: Value = serde_json::from_slice(line).unwrap_or_default();
        let content = &line["message"]["content"];
        let blocks = content.as_array().into_iter().flatten();
        match line["type"].as_str() {
            Some("assistant") => {
                let edits = blocks.filter(|block| EDITORS.iter().any(|it| block["name"] == *it));
                let inputs = edits.map(|block| &block["input"]);
                let paths = inputs.flat_map(|it| [&it["file_path"], &it["notebook_path"]]);
                self.files.extend(paths.filter_map(Value::as_str).map(str::to_owned));
            }
            Some("user") if !NOT_TYPED.iter().any(|flag| line[flag] == true) => {
                let texts = blocks.map(|block| &block["text"]).chain([content]);
                // The client's own messages open with a tag. A skill's call is the user's.
                self.prompts += u32::from(texts.filter_map(Value::as_str).any(|text| {
                    text.starts_with("<command-message>")
                        || !(text.starts_with('<') || text.starts_with("[Request interrupted"))
                }));
            }
            // A prompt that was typed while the model worked.
            Some("attachment") => {
                self.prompts += u32::from(line["attachment"]["commandMode"] == "prompt");
            }
            _ => {}
        }
    }
}

const EDITORS: [&str; 4] = ["Edit", "MultiEdit", "Write", "NotebookEdit"];
const NOT_TYPED: [&str; 3] = ["isMeta", "isSidechain", "isCompactSummary"];
