//! What a session's main conversation and its subagents share.

use std::collections::HashSet;
use std::path::PathBuf;

use client::hook::COMMAND_PREFIX;
use control::hook::ClientFacts;
use control::session::Label;
use conversation::carry::pins::Pins;
use conversation::{Digest, History, scheduled};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::notice_queue::Queue;
use super::user_hooks::UserHooks;

/// A session's shared state. No other lock is taken while the session's lock is held.
#[derive(Default)]
pub struct Session(Mutex<SessionState>);

#[derive(Default)]
pub struct SessionState {
    pub record: SessionRecord,
    /// `record` has changed since it was stored.
    pub(super) is_unsaved: bool,
    /// The stored record could not be read. That record may have turned compaction off.
    pub(super) load_failed: bool,
    /// The title of the session's main conversation.
    pub(super) title: Option<String>,
    /// The session is between a prompt and the end of its turn. This may stay set after an
    /// interruption, which not every client reports.
    pub working: bool,
    /// When the user last sent a prompt.
    pub prompted: Option<Timestamp>,
    /// The folders that the session's requests name. They are read only while no hook has named one.
    pub named_folders: Vec<PathBuf>,
    /// The lines that the next hook is to show.
    pub notices: Queue,
    pub hooks: UserHooks,
    /// The user has been told of the storage's present fault.
    pub(super) knows_of_fault: bool,
}

/// The part of a session that is stored, in the record of its main conversation.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct SessionRecord {
    /// The id of the session's client, as its hooks or its requests show it.
    pub client_id: Option<String>,
    pub client: Option<ClientFacts>,
    /// When the client's process started, which tells it from a later process with the same id.
    pub client_started: Option<u64>,
    /// A hook has called, and the client has not been seen to end.
    pub open: bool,
    /// The session's repository. For a worktree, this is the repository that it belongs to.
    pub repository: Option<PathBuf>,
    pub branch: Option<String>,
    /// The name that the session has in its client, masked.
    pub name: Option<String>,
    /// The user has turned compaction off for this session.
    pub off: bool,
    pub pins: Pins,
    /// The [digests](scheduled::digest) of our commands that the model has given to a tool.
    pub scheduled_commands: HashSet<Digest>,
}

impl Session {
    pub fn lock(&self) -> MutexGuard<'_, SessionState> {
        self.0.lock()
    }

    /// Use this for any change that may touch the record, so that it is stored.
    pub fn update<T>(&self, change: impl FnOnce(&mut SessionState) -> T) -> T {
        let state = &mut *self.lock();
        let before = state.record.clone();
        let result = change(state);
        state.is_unsaved |= state.record != before;
        result
    }

    pub fn pins(&self) -> Pins {
        self.lock().record.pins.clone()
    }

    /// Remembers our commands in the last reply's calls, so that none is later taken as the user's.
    pub fn note_scheduled_commands(&self, history: &History) {
        for command in scheduled::prompts_in_last_reply(history, COMMAND_PREFIX) {
            // A number can be written in many ways, so one `unpin` stands for all.
            let command = if command.starts_with("unpin") { "unpin" } else { &command };
            let digest = scheduled::digest(command);
            self.update(|session| session.record.scheduled_commands.insert(digest));
        }
    }

    pub fn is_open(&self) -> bool {
        self.lock().record.open
    }

    pub fn set_client_id(&self, id: &str) {
        if self.lock().record.client_id.as_deref() != Some(id) {
            self.update(|session| session.record.client_id = Some(id.to_owned()));
        }
    }

    /// What the last hook said of the client.
    pub fn client(&self) -> Option<ClientFacts> {
        self.lock().record.client.clone()
    }

    /// The folder that the last hook named, or without hooks the folders that requests have named.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.folder().map_or_else(|| self.lock().named_folders.clone(), |folder| vec![folder])
    }

    pub fn folder(&self) -> Option<PathBuf> {
        self.lock().record.client.as_ref().map(|client| client.folder.clone())
    }
}

impl SessionState {
    /// The session's label. Its client is empty if no hook or request has named one.
    pub fn label(&self, session: &str) -> Label {
        let record = &self.record;
        Label {
            client: record.client_id.clone().unwrap_or_default(),
            name: record.name.clone(),
            title: self.title.clone(),
            branch: record.branch.clone(),
            ..Label::new(session, record.repository.clone())
        }
    }

    /// Queues a line for the next hook to show, whatever `compaction.notices` says.
    pub fn notify(&mut self, notice: String) {
        self.notices.push_line(notice, None);
    }
}

impl SessionRecord {
    pub fn pid(&self) -> Option<u32> {
        self.client.as_ref()?.pid
    }

    /// Whether the very process that had the session open still runs. This reads the process table.
    pub fn client_is_running(&self) -> bool {
        let process = self.pid().zip(self.client_started);
        self.open && process.is_some_and(|(pid, started)| host::process::is_same(pid, started))
    }
}
