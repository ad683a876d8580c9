//! What a client's transcripts record: the times and sizes of requests, and none of their text.

use std::io::{self, BufRead, BufReader};
use std::ops::AddAssign;
use std::path::Path;

use config::models::Premium;
use engine::cost::replay::Request;
use serde::Serialize;

/// What one file holds.
#[derive(Debug, Default)]
pub struct Transcript {
    pub conversations: Vec<Conversation>,
    /// The ids that [`Recorded::model`] counts into.
    pub models: Vec<String>,
    pub skipped: Skipped,
}

#[derive(Debug)]
pub struct Conversation {
    /// The session's own, and not a subagent's.
    pub main: bool,
    pub requests: Vec<Recorded>,
}

#[derive(Clone, Copy, Debug)]
pub struct Recorded {
    pub request: Request,
    pub model: usize,
    pub premium: Premium,
    /// The same in every file to which a fork has copied this request.
    pub identity: Option<u64>,
}

/// The lines that gave no request, other than prompts, tool results and compaction boundaries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Skipped {
    /// Further lines of a reply that was already counted.
    pub repeated_lines: u64,
    /// Replies with no usage, such as the client's own error messages.
    pub unbilled_replies: u64,
    /// Lines of any other type, known or not.
    pub other_lines: u64,
    /// Lines that are cut off, damaged or too long.
    pub unreadable_lines: u64,
}

impl AddAssign for Skipped {
    fn add_assign(&mut self, other: Self) {
        self.repeated_lines += other.repeated_lines;
        self.unbilled_replies += other.unbilled_replies;
        self.other_lines += other.other_lines;
        self.unreadable_lines += other.unreadable_lines;
    }
}

impl Transcript {
    /// The number under which `models` holds an id.
    pub fn model_number(&mut self, id: &str) -> usize {
        self.models.iter().rposition(|known| known == id).unwrap_or_else(|| {
            self.models.push(id.to_owned());
            self.models.len() - 1
        })
    }
}

/// A file's text as UTF-8, whatever byte order mark it has.
pub fn open(path: &Path) -> io::Result<impl BufRead + use<>> {
    Ok(decode(fs_err::File::open(path)?))
}

pub fn decode(bytes: impl io::Read) -> impl BufRead {
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    BufReader::with_capacity(1 << 16, text)
}
