//! What a client's transcripts record: the times and sizes of requests, and none of their text.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::{AddAssign, ControlFlow};
use std::path::Path;

use config::models::{Premium, Tier};
use engine::replay::Request;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The requests that one transcript file records.
#[derive(Debug, Default)]
pub struct Transcript {
    pub conversations: Vec<Conversation>,
    /// The ids of the file's models. [`Recorded::model`] is an index into this list.
    pub models: Vec<String>,
    /// The window that the client says it assumed for a model, by the model's index in `models`.
    pub windows: BTreeMap<usize, u64>,
    pub skipped: Skipped,
    /// When the session was forked from another or started by one, if the file says so. Such a file
    /// may repeat the other's requests, so it is to be counted after every older session.
    pub forked_at: Option<Timestamp>,
}

#[derive(Debug)]
pub struct Conversation {
    /// This is the session's main conversation, and not a subagent's.
    pub main: bool,
    /// Set if the conversation starts with a history whose requests are in another file. The value
    /// is about how many tokens of that history no summary can replace.
    pub head: Option<u32>,
    pub requests: Vec<Recorded>,
}

#[derive(Clone, Copy, Debug)]
pub struct Recorded {
    pub request: Request,
    pub model: usize,
    pub premium: Premium,
    pub tier: Tier,
    /// A hash that is the same in every file to which a fork has copied this request, so that the
    /// request is counted once.
    pub identity: Option<u64>,
}

/// Counts of the lines that gave no request. Prompts, tool results and compaction boundaries are
/// not counted.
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
    /// The unreadable lines that show no damage, because they hold large media or are still being
    /// written.
    #[serde(skip)]
    pub partial_lines: u64,
}

impl AddAssign for Skipped {
    fn add_assign(&mut self, other: Self) {
        self.repeated_lines += other.repeated_lines;
        self.unbilled_replies += other.unbilled_replies;
        self.other_lines += other.other_lines;
        self.unreadable_lines += other.unreadable_lines;
        self.partial_lines += other.partial_lines;
    }
}

impl Transcript {
    /// Returns the index of a model's id in `models`, and adds the id if it is new.
    pub fn model_number(&mut self, id: &str) -> usize {
        self.models.iter().rposition(|known| known == id).unwrap_or_else(|| {
            self.models.push(id.to_owned());
            self.models.len() - 1
        })
    }
}

/// Opens a file as UTF-8 text, whatever byte order mark it has. A zstd file is unpacked.
pub fn open(path: &Path) -> io::Result<impl BufRead + use<>> {
    decode(fs_err::File::open(path)?)
}

pub fn decode<'a>(bytes: impl Read + 'a) -> io::Result<impl BufRead + 'a> {
    let mut bytes = BufReader::new(bytes);
    let plain: Box<dyn Read> = match bytes.fill_buf()?.starts_with(&ZSTD_MAGIC) {
        true => Box::new(zstd::Decoder::with_buffer(bytes)?),
        false => Box::new(bytes),
    };
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(plain);
    Ok(BufReader::with_capacity(1 << 16, text))
}

/// Calls `visit` for each line that is not blank. A line that is too long is cut short. Returns how
/// many lines are [partial](Skipped::partial_lines).
pub fn for_each_line(
    mut input: impl BufRead,
    mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<u64> {
    let (mut bytes, mut partial) = (Vec::new(), 0);
    let mut offer = |text: &[u8]| !text.is_empty() && visit(text).is_break();
    loop {
        // A line that lies whole in the buffer needs no copy.
        let buffer = input.fill_buf()?;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', buffer) {
            if offer(buffer[start..end].trim_ascii()) {
                return Ok(partial);
            }
            start = end + 1;
        }
        input.consume(start);
        bytes.clear();
        if input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(partial);
        }
        let (is_ended, text) = (bytes.ends_with(b"\n"), bytes.trim_ascii());
        if bytes.len() as u64 == MAX_LINE_BYTES && !is_ended {
            input.skip_until(b'\n')?;
        }
        partial += u64::from(!is_ended && text.starts_with(b"{") && !text.ends_with(b"}"));
        if offer(text) {
            return Ok(partial);
        }
    }
}

/// Parses a line as an `L`. Returns `None` if the line is no JSON object, or if `is_needed` is true
/// for its `type` and it does not parse. A line of another type gives the default value, since it
/// may use the field names of `L` for anything.
pub fn parse_line<'a, L, K>(bytes: &'a [u8], is_needed: impl Fn(K) -> bool) -> Option<L>
where
    L: Default + Deserialize<'a>,
    K: Default + Deserialize<'a>,
{
    #[derive(Deserialize)]
    struct Typed<K> {
        #[serde(default, rename = "type")]
        kind: K,
    }
    if !bytes.starts_with(b"{") {
        return None;
    }
    serde_json::from_slice(bytes).ok().or_else(|| {
        let Typed { kind } = serde_json::from_slice(bytes).ok()?;
        (!is_needed(kind)).then(L::default)
    })
}

/// Only a line with media grows this long, and the replies that are counted never hold media.
const MAX_LINE_BYTES: u64 = 16 << 20;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
