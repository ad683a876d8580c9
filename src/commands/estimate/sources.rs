//! Finding and opening the files to replay.

use std::collections::HashSet;
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use client::ClientApp;
use client::transcript::{self, Transcript};
use indicatif::ProgressBar;
use walkdir::WalkDir;

use crate::CLIENTS;
use crate::commands::agent::Agent;

/// A transcript and whose it is. `None` if that agent was not asked for.
type Parsed = Option<(&'static dyn ClientApp, Transcript)>;

pub struct Source {
    pub path: PathBuf,
    pub bytes: u64,
    /// The user named this very file, so a failure to read it is an error and no mere warning.
    pub named: bool,
    /// It is no pipe, so it can be read twice.
    pub is_file: bool,
    /// If it names one, another agent's transcript is passed over.
    agent: Agent,
}

/// Each file once, oldest first, so that a session comes before its forks. What cannot be listed
/// inside a folder is added to `unread`.
pub fn find(
    roots: &[PathBuf],
    agent: Agent,
    unread: &mut Vec<String>,
) -> anyhow::Result<Vec<Source>> {
    let mut found = Vec::new();
    let mut known = HashSet::new();
    for root in roots {
        std::fs::metadata(root).with_context(|| {
            format!("name a transcript, a trace, or a folder of them: {}", root.display())
        })?;
        for entry in WalkDir::new(root).follow_links(true) {
            let (metadata, entry) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok(listed) => listed,
                Err(error) => {
                    unread.push(error.to_string());
                    continue;
                }
            };
            let named = entry.depth() == 0 && !metadata.is_dir();
            let path = entry.into_path();
            // Codex may pack its older rollouts.
            let is_packed =
                has_extension(&path, "zst") && has_extension(&path.with_extension(""), "jsonl");
            let likely = is_packed || has_extension(&path, "jsonl") || has_extension(&path, "csv");
            if (named || (likely && metadata.is_file())) && known.insert(config::files::real(&path))
            {
                let born = metadata.created().or(metadata.modified()).ok();
                found.push((
                    born,
                    Source {
                        path,
                        bytes: metadata.len(),
                        named,
                        is_file: metadata.is_file(),
                        agent,
                    },
                ));
            }
        }
    }
    found.sort_by(|a, b| (a.0, &a.1.path).cmp(&(b.0, &b.1.path)));
    Ok(found.into_iter().map(|(_, source)| source).collect())
}

impl Source {
    pub fn read(&self, progress: &ProgressBar) -> anyhow::Result<Parsed> {
        self.parse(progress.wrap_read(fs_err::File::open(&self.path)?))
    }

    /// Its first requests.
    pub fn read_start(&self) -> anyhow::Result<Parsed> {
        // A transcript's last line may be cut off, but not a trace's.
        let length = if self.is_trace() { u64::MAX } else { MAX_START_BYTES };
        self.parse(fs_err::File::open(&self.path)?.take(length))
    }

    fn parse(&self, bytes: impl Read) -> anyhow::Result<Parsed> {
        let path = || self.path.display().to_string();
        let mut text = transcript::decode(bytes)?;
        if self.is_trace() {
            return Ok(Some((self.agent.client(), super::trace::read(text).with_context(path)?)));
        }
        let (mut start, mut owner) = (Vec::new(), None);
        for _ in 0..SAMPLED_LINES {
            let at = start.len();
            text.by_ref().take(MAX_START_BYTES).read_until(b'\n', &mut start).with_context(path)?;
            owner = owner
                .or_else(|| CLIENTS.iter().find(|client| client.owns_transcript(&start[at..])));
        }
        let client = owner.unwrap_or(CLIENTS.default);
        if self.agent.named.is_some_and(|named| named.id() != client.id()) {
            return Ok(None);
        }
        Ok(Some((
            client,
            client.read_transcript(&mut (&start[..]).chain(text)).with_context(path)?,
        )))
    }

    fn is_trace(&self) -> bool {
        has_extension(&self.path, "csv")
    }
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// Blank or damaged lines may come first.
const SAMPLED_LINES: usize = 8;
const MAX_START_BYTES: u64 = 512 << 10;
