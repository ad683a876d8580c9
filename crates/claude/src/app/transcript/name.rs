//! The name that the user has given a session.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde::Deserialize;

/// Finds the latest name near the end of the transcript. A name from further back has since come
/// with a hook.
pub fn read_recent_name(transcript: &Path) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
    enum Line {
        CustomTitle { custom_title: String },
    }
    let mut file = fs_err::File::open(transcript).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start)).ok()?;
    let mut tail = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut tail).ok()?;
    let mut lines = tail.rsplit(|byte| *byte == b'\n');
    let Line::CustomTitle { custom_title } =
        lines.find_map(|line| serde_json::from_slice(line).ok())?;
    Some(custom_title)
}

const TAIL_BYTES: u64 = 64 << 10;
