//! Putting what a summary replaces into the archive, off the request's path.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use conversation::{ConversationId, Digest, History};
use jiff::Timestamp;
use store::Fault;
use store::archive::{Archive, Error, LAST_ID_ON_DISK, Stream};

use super::{Placement, Storage};

/// Whatever owns a history, which stays in memory until it is archived.
pub type SharedHistory = Arc<dyn AsRef<History> + Send + Sync>;

#[derive(Default)]
pub struct Queue {
    /// How many of each session's jobs the worker has yet to finish.
    queued: HashMap<String, usize>,
    /// Writes that the disk has not taken, oldest first.
    failed: VecDeque<Arc<Write>>,
}

struct Write {
    id: ConversationId,
    now: Timestamp,
    change: Change,
}

enum Change {
    Add { history: SharedHistory, count: usize },
    Link { root: Digest },
}

impl Storage {
    /// Queues the first `count` messages. Those that are stored already cost a look-up. It does
    /// not wait.
    pub fn archive(
        &self,
        id: &ConversationId,
        history: SharedHistory,
        count: usize,
        now: Timestamp,
    ) {
        self.queue_write(Write { id: id.clone(), now, change: Change::Add { history, count } });
    }

    /// Queues the fact that the history which starts at `root` is the client's summary of what the
    /// conversation archived before. It does not wait.
    pub fn link_archive(&self, id: &ConversationId, root: Digest, now: Timestamp) {
        self.queue_write(Write { id: id.clone(), now, change: Change::Link { root } });
    }

    /// Waits until what this session has queued so far can be read.
    pub async fn archived(&self, session: &str) {
        let is_waiting = self.archive_writes.lock().queued.contains_key(session);
        if is_waiting {
            self.worker.run(|_| ()).await;
        }
    }

    /// The archive that holds this session's messages.
    pub fn archive_of(&self, session: &str) -> Result<Arc<Archive>, Fault> {
        let (own, other) = match self.placement(session) {
            Placement::Memory => (&self.memory.archive, &self.disk.archive),
            Placement::Disk | Placement::Unknown => (&self.disk.archive, &self.memory.archive),
        };
        let holds = |archive: &Archive| archive.has_session(session).unwrap_or(false);
        match (own.get()?, other.opened()) {
            (own, Some(other)) if !holds(&own) && holds(&other) => Ok(other),
            (own, _) => Ok(own),
        }
    }

    /// The archive that gave out this message id.
    pub fn archive_with(&self, id: i64) -> Result<Arc<Archive>, Fault> {
        if id > LAST_ID_ON_DISK { &self.memory } else { &self.disk }.archive.get()
    }

    /// The archives that a search of all sessions covers. With storage on, the one in memory has
    /// only forgotten sessions, which no search of all may find.
    pub fn archives(&self) -> Result<Vec<Arc<Archive>>, Fault> {
        if self.is_on_disk() {
            return Ok(vec![self.disk.archive.get()?]);
        }
        Ok([Some(self.memory.archive.get()?), self.disk.archive.opened()]
            .into_iter()
            .flatten()
            .collect())
    }

    /// Queues a job that [`Self::archived`] waits for.
    pub(super) fn queue_for(&self, session: &str, job: impl FnOnce(&Self) + Send + 'static) {
        let session = session.to_owned();
        *self.archive_writes.lock().queued.entry(session.clone()).or_default() += 1;
        self.worker.queue(move |storage| {
            job(storage);
            let queued = &mut storage.archive_writes.lock().queued;
            if let Some(count) = queued.remove(&session).filter(|count| *count > 1) {
                queued.insert(session, count - 1);
            }
        });
    }

    fn queue_write(&self, write: Write) {
        if self.choices.is_writer(&write.id.session) {
            return;
        }
        self.queue_for(&write.id.session.clone(), |storage| {
            let is_behind = storage.placement(&write.id.session) != Placement::Memory
                && storage.has_failed_archive_writes();
            if is_behind || !storage.try_write(&write) {
                let failed = &mut storage.archive_writes.lock().failed;
                // Each holds a request in memory, and a session's next write makes up for its last.
                if failed.len() == MAX_FAILED_WRITES {
                    failed.pop_front();
                }
                failed.push_back(Arc::new(write));
            }
        });
    }

    /// Only the worker calls this, so no deletion comes between choosing the tier and writing.
    fn try_write(&self, write: &Write) -> bool {
        let placement = self.placement(&write.id.session);
        tracing::debug!(id = %write.id, ?placement, "archiving");
        let tier = match placement {
            Placement::Disk => &self.disk,
            Placement::Memory => &self.memory,
            Placement::Unknown => return false,
        };
        tier.archive.run(|archive| write.apply(archive)).is_ok()
    }

    pub(super) fn has_failed_archive_writes(&self) -> bool {
        !self.archive_writes.lock().failed.is_empty()
    }

    /// Tries the failed writes again, in order. Returns whether all are done.
    pub(super) fn retry_archive_writes(&self) -> bool {
        let oldest = || self.archive_writes.lock().failed.front().cloned();
        while let Some(write) = oldest() {
            if !self.try_write(&write) {
                return false;
            }
            self.archive_writes.lock().failed.pop_front();
        }
        true
    }

    pub(super) fn drop_failed_archive_writes(&self, is_meant: impl Fn(&str) -> bool) {
        self.archive_writes.lock().failed.retain(|write| !is_meant(&write.id.session));
    }
}

impl Write {
    fn apply(&self, archive: &Archive) -> Result<(), Error> {
        let name = self.id.to_string();
        match &self.change {
            Change::Link { root } => archive.link(&name, &root.0, self.now),
            Change::Add { history, count } => {
                let history: &History = (**history).as_ref();
                let chain = history.chain(*count);
                let keys: Vec<_> = chain.iter().map(|(key, _)| key.0).collect();
                let stream = |index: usize| {
                    let mut pieces = history.render_in_pieces(index).peekable();
                    pieces.peek()?;
                    Some(Stream {
                        role: history.role(index).name().to_owned(),
                        bytes: history.weight(index..index + 1),
                        pieces: Box::new(pieces),
                    })
                };
                let render = |link: usize| chain[link].1.clone().filter_map(stream).collect();
                archive.add(&name, &keys, render, self.now)
            }
        }
    }
}

const MAX_FAILED_WRITES: usize = 32;
