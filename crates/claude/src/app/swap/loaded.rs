//! What the client's transcript says that it has loaded. Unlike a request, the transcript keeps the
//! client's own records apart from all text, so no file can add a path to them.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::Value;

#[derive(Default)]
pub(super) struct Loaded {
    pub files: Vec<LoadedFile>,
    /// When the client last listed all of its instruction files. `None` if it never has.
    pub since: Option<Timestamp>,
    /// The paths of the files that were loaded on demand.
    pub nested: BTreeSet<String>,
    pub plan: Option<String>,
    pub typed_mid_turn: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct LoadedFile {
    pub path: String,
    #[serde(rename = "type")]
    pub scope: Scope,
    pub content: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum Scope {
    Managed,
    User,
    Project,
    Local,
    AutoMem,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Line {
    attachment: Attachment,
    timestamp: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Attachment {
    Instructions {
        files: Vec<LoadedFile>,
        /// Only the files that have changed are listed.
        #[serde(default)]
        changed: bool,
    },
    NestedMemory {
        path: String,
    },
    #[serde(alias = "plan_mode_exit", alias = "plan_file_reference")]
    PlanMode {
        plan_file_path: String,
    },
    QueuedCommand {
        prompt: Value,
        command_mode: String,
        #[serde(default)]
        origin: Value,
        #[serde(default)]
        is_meta: bool,
    },
}

impl Loaded {
    pub fn read(transcript: &Path) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(1 << 16, fs_err::File::open(transcript)?);
        let (mut loaded, mut line) = (Self::default(), Vec::new());
        let attachments = Finder::new("\"attachment\":{");
        while reader.read_until(b'\n', &mut line)? > 0 {
            if attachments.find(&line).is_some()
                && let Ok(line) = serde_json::from_slice(&line)
            {
                loaded.add(line);
            }
            line.clear();
        }
        Ok(loaded)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.files.iter().any(|file| Path::new(&file.path) == path)
    }

    fn add(&mut self, Line { attachment, timestamp }: Line) {
        match attachment {
            Attachment::Instructions { files, changed: false } => {
                self.files = files;
                self.since = timestamp;
            }
            Attachment::Instructions { files, changed: true } => {
                self.files.retain(|old| files.iter().all(|new| new.path != old.path));
                self.files.extend(files);
            }
            Attachment::NestedMemory { path } => _ = self.nested.insert(path),
            Attachment::PlanMode { plan_file_path } => self.plan = Some(plan_file_path),
            Attachment::QueuedCommand { prompt, command_mode, origin, is_meta } => {
                let is_human = origin.is_null() || origin["kind"] == "human";
                if command_mode == "prompt" && is_human && !is_meta {
                    let blocks =
                        prompt.as_array().into_iter().flatten().map(|block| &block["text"]);
                    let texts: Vec<_> = blocks.chain([&prompt]).filter_map(Value::as_str).collect();
                    self.typed_mid_turn.push(texts.join("\n"));
                }
            }
        }
    }
}
