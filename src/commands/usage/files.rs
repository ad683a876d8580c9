//! Finding the agents' transcripts, and gathering their requests by session.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::path::PathBuf;
use std::time::SystemTime;

use client::ClientApp;
use client::transcript;
use client::usage::{Billed, UsageLog};
use jiff::Timestamp;
use rayon::prelude::*;
use walkdir::WalkDir;

use super::Skipped;
use crate::commands::agent::Agent;

/// One session's files as one log: its own, and its subagents'. The requests are in order of time.
pub struct Session {
    pub id: String,
    pub client: &'static dyn ClientApp,
    pub log: UsageLog,
}

struct File {
    client: &'static dyn ClientApp,
    path: PathBuf,
    born: Option<SystemTime>,
}

/// Reads the files that were written to since `since`, and counts each request once.
pub fn sessions(agent: Agent, since: Timestamp, skipped: &mut Skipped) -> Vec<Session> {
    let files = find(agent, since, skipped);
    let read = |file: &File| file.client.read_usage(&mut transcript::open(&file.path)?);
    // Files differ in size by orders of magnitude, so each is a task of its own.
    let results: Vec<_> = files.par_iter().with_max_len(1).map(read).collect();
    let mut logs = Vec::new();
    for (file, result) in files.iter().zip(results) {
        match result {
            Ok(log) => logs.push((file, log)),
            Err(error) => skipped.unread_files.push(format!("{}: {error}", file.path.display())),
        }
    }
    drop_repeats(&mut logs);
    let mut sessions = BTreeMap::<String, Session>::new();
    for (file, mut log) in logs {
        skipped.damaged_lines += log.damaged_lines;
        let stem = || file.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let id = log.session.take().unwrap_or_else(stem);
        let new = || Session { id: id.clone(), client: file.client, log: UsageLog::default() };
        merge(&mut sessions.entry(id.clone()).or_insert_with(new).log, log);
    }
    sessions.retain(|_, session| !session.log.requests.is_empty());
    for (id, name) in agent.named_or_all().flat_map(|client| client.session_names()) {
        sessions.entry(id).and_modify(|session| session.log.name = Some(name));
    }
    sessions.values_mut().for_each(|session| session.log.requests.sort_by_key(|it| it.time));
    sessions.into_values().collect()
}

/// The files come oldest first, so that a request belongs to its session and not to a fork.
fn find(agent: Agent, since: Timestamp, skipped: &mut Skipped) -> Vec<File> {
    let modified = |it: &Metadata| Timestamp::try_from(it.modified().ok()?).ok();
    let is_recent = |it: &Metadata| modified(it).is_none_or(|time| time >= since);
    let mut files = Vec::new();
    for client in agent.named_or_all() {
        let folders = client.transcript_folders().into_iter().filter(|folder| folder.exists());
        for entry in folders.flat_map(|folder| WalkDir::new(folder).follow_links(true)) {
            let listed = entry.and_then(|entry| {
                // Codex may pack its older rollouts.
                let name = entry.file_name().to_string_lossy();
                let is_transcript = name.trim_end_matches(".zst").ends_with(".jsonl");
                let metadata = is_transcript.then(|| entry.metadata()).transpose()?;
                Ok(metadata.filter(|it| it.is_file() && is_recent(it)).map(|it| File {
                    client,
                    path: entry.path().into(),
                    born: it.created().or(it.modified()).ok(),
                }))
            });
            match listed {
                Ok(file) => files.extend(file),
                Err(error) => skipped.unread_files.push(error.to_string()),
            }
        }
    }
    files.sort_by(|a, b| (a.born, &a.path).cmp(&(b.born, &b.path)));
    files
}

/// Keeps the first copy of each request, with the largest output that any copy reports.
fn drop_repeats(logs: &mut [(&File, UsageLog)]) {
    let mut firsts = HashMap::new();
    for file in 0..logs.len() {
        for request in std::mem::take(&mut logs[file].1.requests) {
            match request.identity.map(|identity| firsts.entry(identity)) {
                Some(Occupied(first)) => {
                    let (file, index): (usize, usize) = *first.get();
                    let output = &mut logs[file].1.requests[index].usage.output;
                    *output = request.usage.output.max(*output);
                    continue;
                }
                Some(Vacant(first)) => _ = first.insert((file, logs[file].1.requests.len())),
                None => {}
            }
            logs[file].1.requests.push(request);
        }
    }
}

fn merge(whole: &mut UsageLog, part: UsageLog) {
    let numbers: Vec<_> = part.models.iter().map(|id| whole.model_number(id)).collect();
    let renumbered = part.requests.iter().map(|it| Billed { model: numbers[it.model], ..*it });
    whole.requests.extend(renumbered);
    whole.shows_plan |= part.shows_plan;
    whole.name = part.name.or(whole.name.take());
    whole.prompt = whole.prompt.take().or(part.prompt);
    if whole.folder.is_none() {
        (whole.folder, whole.branch) = (part.folder, part.branch);
    }
}
