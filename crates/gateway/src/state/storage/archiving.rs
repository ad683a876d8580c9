//! Putting what a summary replaces into the archive, off the request's path. The text is stored at
//! once, through the `backlog`. The worker indexes it later.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use conversation::{ConversationId, Digest, History};
use jiff::Timestamp;
use store::Fault;
use store::archive::{Archive, Key, LAST_ID_ON_DISK, Stream};

use super::backlog::{Batch, Write};
use super::{Placement, Storage};

/// Whatever owns a history, which stays in memory until it is stored.
pub type SharedHistory = Arc<dyn AsRef<History> + Send + Sync>;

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
        let chain = (*history).as_ref().chain(count);
        let (name, keys) = (id.to_string(), chain.iter().map(|(key, _)| key.0).collect());
        let apply = Box::new(move |archive: &Archive, keys: &[Key]| {
            let stream = |index| stream((*history).as_ref(), index);
            let render = |link: usize| chain[link].1.clone().filter_map(stream).collect();
            archive.add(&name, keys, render, now)
        });
        self.queue_write(Write { id: id.clone(), keys, apply });
    }

    /// Queues the fact that the history which starts at `root` is the client's summary of what the
    /// conversation archived before. It does not wait.
    pub fn link_archive(&self, id: &ConversationId, root: Digest, now: Timestamp) {
        let name = id.to_string();
        let apply = Box::new(move |archive: &Archive, _: &[Key]| archive.link(&name, &root.0, now));
        self.queue_write(Write { id: id.clone(), keys: Vec::new(), apply });
    }

    /// Waits until what this session has queued so far can be searched. Returns false if some of
    /// it cannot, because the disk has not taken it.
    pub fn wait_until_archived(&self, session: &str) -> bool {
        self.backlog.wait(|other| other == session);
        !self.backlog.failed().iter().any(|other| other == session)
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

    fn queue_write(&self, write: Write) {
        if !self.choices.is_writer(&write.id.session) {
            self.backlog.push(write);
        }
    }

    /// Returns the writes from the first that failed.
    pub(super) fn store_batch(&self, session: &str, batch: Batch) -> Vec<Write> {
        if batch.relocate {
            _ = self.relocate(session);
        }
        let failed = batch.writes.into_iter().skip_while(|write| self.try_write(write)).collect();
        self.index_later();
        failed
    }

    /// A deletion first changes the session's placement and then waits for the backlog, so it also
    /// deletes a write that had chosen its tier by then.
    fn try_write(&self, write: &Write) -> bool {
        let placement = self.placement(&write.id.session);
        tracing::debug!(id = %write.id, ?placement, "archiving");
        let tier = match placement {
            Placement::Disk => &self.disk,
            Placement::Memory => &self.memory,
            Placement::Unknown => return false,
        };
        tier.archive.run(|archive| (write.apply)(archive, &write.keys)).is_ok()
    }

    /// Queues the indexing of the text that has no index. Each segment is a job of its own, so that
    /// the worker's other jobs wait for one at most.
    pub(super) fn index_later(&self) {
        if self.is_indexing_queued.swap(true, SeqCst) {
            return;
        }
        self.worker.queue(|storage| {
            storage.is_indexing_queued.store(false, SeqCst);
            let owns_disk = storage.is_on_disk() && !storage.has_successor.load(SeqCst);
            let tiers = [Some(&storage.memory), owns_disk.then_some(&storage.disk)];
            for archive in tiers.into_iter().flatten().filter_map(|tier| tier.archive.opened()) {
                match archive.index_next() {
                    Ok(true) => {
                        host::resources::return_freed_memory();
                        storage.index_later();
                    }
                    Ok(false) => {}
                    // The next write or expiry tries again.
                    Err(error) => {
                        tracing::warn!("searches are slower until text is indexed: {error}")
                    }
                }
            }
        });
    }
}

/// `None` for a message that has no text.
fn stream(history: &History, index: usize) -> Option<Stream<'_>> {
    let mut pieces = history.render_in_pieces(index).peekable();
    pieces.peek()?;
    Some(Stream {
        role: history.role(index).name().to_owned(),
        bytes: history.weight(index..index + 1),
        pieces: Box::new(pieces),
    })
}
