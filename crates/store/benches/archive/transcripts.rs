//! Real text to fill an archive with: the messages of Claude Code transcripts.

use std::path::{Path, PathBuf};

use pauseless_store::archive::Message;
use serde_json::Value;

/// The turns of these transcripts, one file after another. A turn ends where a reply begins.
pub fn turns(files: Vec<PathBuf>) -> impl Iterator<Item = Vec<Message>> {
    files.into_iter().flat_map(|file| {
        let messages = messages(&file);
        let turns = messages.chunk_by(|_, next| next.role != "assistant");
        turns.map(<[Message]>::to_vec).collect::<Vec<_>>()
    })
}

/// A transcript has a line for each block. Those of one role in a row are one message.
fn messages(file: &Path) -> Vec<Message> {
    let mut messages = Vec::<Message>::new();
    for line in fs_err::read(file).unwrap().split(|byte| *byte == b'\n') {
        let line: Value = serde_json::from_slice(line).unwrap_or_default();
        let text = render(&line["message"]["content"]);
        let Some(role) = line["message"]["role"].as_str().filter(|_| !text.is_empty()) else {
            continue;
        };
        match messages.last_mut().filter(|last| last.role == role) {
            Some(last) => last.text += &format!("\n{text}"),
            None => messages.push(Message { role: role.into(), text }),
        }
    }
    messages
}

/// Content in the form that the gateway archives.
fn render(content: &Value) -> String {
    let field = |name: &str| render(&content[name]);
    match (content, content["type"].as_str()) {
        (Value::Null, _) => String::new(),
        (Value::String(text), _) => text.clone(),
        (Value::Array(blocks), _) => blocks.iter().map(render).collect::<Vec<_>>().join("\n"),
        (_, Some("tool_use")) => {
            let arguments = content["input"].as_object().into_iter().flatten();
            let lines = arguments.map(|(name, value)| match value.as_str() {
                Some(text) => format!("\n{name}: {text}"),
                None => format!("\n{name}: {value}"),
            });
            format!("[call {} {}]{}", field("name"), field("id"), lines.collect::<String>())
        }
        (_, Some("tool_result")) => {
            format!("[result of {}]\n{}", field("tool_use_id"), field("content"))
        }
        _ => field("text") + &field("thinking"),
    }
}
