//! The working folders that Claude Code names to the model.

use std::path::PathBuf;

use conversation::History;

use super::phrases;

pub fn named_in(history: &History) -> Vec<PathBuf> {
    let pieces = history.request().body().pieces();
    let texts = pieces.iter().filter_map(|piece| str::from_utf8(piece).ok());
    let named =
        texts.flat_map(|text| text.split(phrases::WORKING_FOLDER).skip(1)).take(MAX_FOLDERS);
    let named = named.filter_map(|rest| {
        let line = rest[..rest.floor_char_boundary(MAX_PATH_BYTES)].split("\\n").next()?;
        // The text ends with its line, or with its string.
        let quoted = format!("\"{line}\"");
        let folder: String =
            serde_json::Deserializer::from_str(&quoted).into_iter().next()?.ok()?;
        Some(PathBuf::from(folder.trim())).filter(|folder| folder.is_absolute())
    });
    named.collect()
}

const MAX_FOLDERS: usize = 16;
const MAX_PATH_BYTES: usize = 4_096;
