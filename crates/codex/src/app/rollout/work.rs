//! How much a session did: the prompts that were typed, and the files that were edited.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use engine::handoff::Work;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::files;
use super::line::{self, Kind, Payload};

/// Reads a session's rollout and those of its subagents, until the work `is_enough`.
pub fn read_work(rollout: &Path, is_enough: impl Fn(Work) -> bool) -> io::Result<Work> {
    let (mut work, mut files, mut subagents) = (Work::default(), HashSet::new(), HashSet::new());
    let mut unread = vec![rollout.to_owned()];
    while let Some(path) = unread.pop().filter(|_| !is_enough(work)) {
        line::for_each(client::transcript::open(&path)?, |line| {
            let event = line.as_ref().filter(|line| line.kind == Kind::EventMsg);
            let Some(item) = event.and_then(|line| Item::of(&line.payload)) else {
                return ControlFlow::Continue(());
            };
            work.prompts += u32::from(item.kind == PROMPT && path == rollout);
            let changes = item.changes.map(|changes| serde_json::from_str(changes.get()));
            let changes: Option<HashMap<String, IgnoredAny>> = changes.and_then(Result::ok);
            files.extend(changes.into_iter().flat_map(HashMap::into_keys));
            work.changed_files = files.len() as u32;
            let started = item.agent_thread_id.filter(|id| subagents.insert(id.to_string()));
            unread
                .extend(started.and_then(|id| files::find(rollout, id)).filter(|it| it != rollout));
            if is_enough(work) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
    }
    Ok(work)
}

/// A step of a turn, as Codex shows it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Item<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    /// The changed files, by path.
    changes: Option<&'a RawValue>,
    agent_thread_id: Option<&'a str>,
}

impl<'a> Item<'a> {
    fn of(event: &Payload<'a>) -> Option<Self> {
        match event.kind {
            "item_completed" => serde_json::from_str(event.item?.get()).ok(),
            // A thread that an older Codex has started goes on with these.
            "user_message" => Some(Self { kind: PROMPT, ..Self::default() }),
            "patch_apply_end" => Some(Self { changes: event.changes, ..Self::default() }),
            _ => None,
        }
    }
}

const PROMPT: &str = "UserMessage";
