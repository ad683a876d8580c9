//! The archives of the sessions' text. Text is stored at once, through the
//! `backlog` and off the request's path. The `worker` indexes it later.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use config::Paths;
use conversation::{ConversationId, Dialect, Digest, History, archived};
use jiff::Timestamp;
use store::Fault;
use store::archive::{Appendix, Archive, Key, LAST_ID_ON_DISK, Provenance, Stream, session_of};
use tokio_util::task::TaskTracker;

use super::backlog::{Apply, Backlog, Write};
use super::placement::Placement;
use super::tiers::Tiers;
use super::worker::Worker;

pub struct Archives {
    tiers: Tiers<Archive>,
    placement: Arc<Placement>,
    backlog: Backlog,
    worker: Worker,
    is_indexing_queued: AtomicBool,
}

/// The messages of one history that are to be archived, and what is recorded with them.
pub struct Addition {
    /// The owner of the history, which keeps it in memory until it is archived.
    pub history: Arc<dyn AsRef<History> + Send + Sync>,
    pub dialect: &'static dyn Dialect,
    pub chain: Vec<(Digest, Range<usize>)>,
    /// The repository whose sessions may search the history, and the first message that they may see.
    pub shared: Option<(PathBuf, usize)>,
    /// The recipient of the request, and the index of the first message that it has had.
    pub sent: Option<(String, usize)>,
    /// The text is fetched off the request's path, since it may have to be read from the disk.
    pub appendix: Option<(Appendix, AppendixText)>,
}

pub type AppendixText = Box<dyn Fn() -> Option<String> + Send>;

impl Archives {
    pub(super) fn open(
        paths: &Paths,
        placement: Arc<Placement>,
        worker: Worker,
        background: TaskTracker,
    ) -> Arc<Self> {
        let archives = Arc::new_cyclic(|archives: &Weak<Self>| {
            let archives = archives.clone();
            let store = move |writes| archives.upgrade().map_or(Vec::new(), |it| it.store(writes));
            Self {
                tiers: Tiers::new(paths.archive(), |path| Ok(Archive::open(path)?)),
                placement,
                backlog: Backlog::new(background, store),
                worker,
                is_indexing_queued: false.into(),
            }
        });
        if archives.placement.uses_disk() || archives.tiers.disk.exists() {
            _ = archives.tiers.disk.get();
            archives.index_later();
        }
        archives
    }

    /// Queues a history's messages. A message that is stored already costs only a look-up. This call
    /// does not wait.
    pub fn add(&self, id: &ConversationId, addition: Addition, now: Timestamp) {
        let Addition { history, dialect, chain, shared, sent, appendix } = addition;
        let (name, keys) = (id.to_string(), Vec::from_iter(chain.iter().map(|(key, _)| key.0)));
        let (recipient, sent_from) = sent.unzip();
        let (repository, shared_from) = shared.unzip();
        let first_turn = |message: Option<usize>| {
            chain.partition_point(|(_, turn)| turn.start < message.unwrap_or(0))
        };
        let (first_sent, first_shared) = (first_turn(sent_from), first_turn(shared_from));
        let message_count = chain.last().map_or(0, |(_, turn)| turn.end);
        let (session, count) = (name.clone(), keys.len());
        // A later write that takes this over has the same keys at its start.
        let follow_up: Box<Apply> = Box::new(move |archive, keys| {
            let provenance =
                Provenance { repository: repository.as_deref(), recipient: recipient.as_deref() };
            archive.record_provenance(&keys[..count], (first_shared, first_sent), provenance)?;
            let text = appendix.as_ref().and_then(|(kind, text)| Some((*kind, text()?)));
            text.iter().try_for_each(|(kind, text)| {
                // A summary's findings tell of the whole history.
                let first = if *kind == Appendix::Findings { 0 } else { message_count };
                let repository = provenance.repository.filter(|_| shared_from <= Some(first));
                let provenance = Provenance { repository, ..provenance };
                archive.add_appendix(&session, &keys[count - 1], (*kind, text), provenance, now)
            })
        });
        let apply = Box::new(move |archive: &Archive, keys: &[Key]| {
            let render = |link: usize| streams(dialect, (*history).as_ref(), chain[link].1.clone());
            archive.add(&name, keys, render, now)
        });
        self.backlog.push(Write { id: id.clone(), keys, apply, follow_ups: vec![follow_up] });
    }

    /// Queues the fact that the history which starts at `root` is the client's summary of what the
    /// conversation archived before. This call does not wait.
    pub fn link(&self, id: &ConversationId, root: Digest, now: Timestamp) {
        let name = id.to_string();
        let apply = Box::new(move |archive: &Archive, _: &[Key]| archive.link(&name, &root.0, now));
        self.backlog.push(Write {
            id: id.clone(),
            keys: Vec::new(),
            apply,
            follow_ups: Vec::new(),
        });
    }

    /// Waits until the text that this session has queued so far can be searched. Returns false if
    /// the disk has refused some of that text.
    pub fn wait_until_stored(&self, session: &str) -> bool {
        self.backlog.wait(|other| other == session);
        !self.backlog.failed().iter().any(|other| other == session)
    }

    /// The archive that holds the messages of a conversation, named `SESSION` or `SESSION/AGENT`.
    pub fn of_conversation(&self, name: &str) -> Result<Arc<Archive>, Fault> {
        if !self.placement.is_in_memory(session_of(name)) {
            return self.tiers.disk.get();
        }
        // The conversation may have been archived on the disk before storage was turned off.
        let holds = |archive: &Archive| archive.has_conversation(name).unwrap_or(false);
        match (self.tiers.memory.get()?, self.tiers.disk.opened()) {
            (memory, Some(disk)) if !holds(&memory) && holds(&disk) => Ok(disk),
            (memory, _) => Ok(memory),
        }
    }

    /// The session that has archived the newest known turn of this history.
    pub fn session_of_history(&self, history: &History) -> Option<String> {
        let keys: Vec<_> = history.content_turns().iter().map(|turn| turn.key.0).collect();
        let archives = self.searchable().ok()?;
        let name = archives.iter().find_map(|archive| archive.newest_owner(&keys).ok()?)?;
        Some(session_of(&name).to_owned())
    }

    /// The archive that gave out this message id.
    pub fn of_message(&self, id: i64) -> Result<Arc<Archive>, Fault> {
        if id > LAST_ID_ON_DISK { &self.tiers.memory } else { &self.tiers.disk }.get()
    }

    /// The archives that a search of all sessions covers. With storage on, the archive in memory is
    /// left out, because such a search must not find a forgotten session.
    pub fn searchable(&self) -> Result<Vec<Arc<Archive>>, Fault> {
        if self.placement.uses_disk() {
            return Ok(vec![self.tiers.disk.get()?]);
        }
        Ok([self.tiers.memory.get()?].into_iter().chain(self.tiers.disk.opened()).collect())
    }

    pub(super) fn tiers(&self) -> &Tiers<Archive> {
        &self.tiers
    }

    pub(super) fn fault(&self) -> Option<Fault> {
        self.tiers.fault(self.placement.uses_disk())
    }

    /// Tries the failed writes again, and waits for all writes.
    pub(super) fn flush(&self) {
        self.backlog.flush();
    }

    /// Waits for the writes of all sessions, and then drops the failed writes of the meant ones.
    /// A deletion calls this first, since any session's write may claim a turn that it deletes.
    pub(super) fn prepare_deletion(&self, is_meant: impl Fn(&str) -> bool) {
        self.backlog.wait(|_| true);
        self.backlog.discard_failed(is_meant);
    }

    pub(super) fn needs_recovery(&self) -> bool {
        self.tiers.failing().next().is_some() || !self.backlog.failed().is_empty()
    }

    /// Tries a failing archive again. Its fault lasts until the writes that it refused are made.
    pub(super) fn recover(&self) {
        for tier in self.tiers.failing().filter(|tier| tier.opened().is_none()) {
            _ = tier.retry(|_| Ok::<_, store::Error>(()));
        }
        self.backlog.flush();
        if self.backlog.failed().is_empty() {
            self.tiers.failing().for_each(|tier| _ = tier.retry(|archive| archive.size()));
        }
    }

    /// Queues the indexing of the text that has no index. Each segment of the index is a job of its
    /// own, so that the worker's other jobs wait for one segment at most.
    pub(super) fn index_later(self: &Arc<Self>) {
        if !self.is_indexing_queued.swap(true, SeqCst) {
            self.worker.queue(self, Self::index_next);
        }
    }

    fn index_next(self: &Arc<Self>) {
        self.is_indexing_queued.store(false, SeqCst);
        let disk = if self.placement.owns_disk() { self.tiers.disk.opened() } else { None };
        for archive in [self.tiers.memory.opened(), disk].into_iter().flatten() {
            match archive.index_next() {
                Ok(true) => {
                    host::resources::return_freed_memory();
                    self.index_later();
                }
                Ok(false) => {}
                // The next write or expiry queues the indexing again.
                Err(error) => tracing::warn!("searches are slower until text is indexed: {error}"),
            }
        }
    }

    /// Makes the writes in order. Returns the first write that failed and all those after it.
    fn store(self: &Arc<Self>, writes: Vec<Write>) -> Vec<Write> {
        let failed = writes.into_iter().skip_while(|write| self.try_write(write)).collect();
        self.index_later();
        failed
    }

    /// A deletion first marks its session as forgotten and then waits for the backlog, so it also
    /// deletes a write that had chosen the disk by then.
    fn try_write(&self, write: &Write) -> bool {
        let tier = self.placement.tier_for_write(&write.id.session);
        tracing::debug!(id = %write.id, ?tier, "archiving");
        let apply = |archive: &Archive| {
            let mut steps = std::iter::once(&write.apply).chain(&write.follow_ups);
            steps.try_for_each(|step| step(archive, &write.keys))
        };
        tier.is_some_and(|tier| self.tiers.get(tier).run(apply).is_ok())
    }
}

/// The text of each message of a turn that has any, in pieces.
fn streams<'a>(
    dialect: &'a dyn Dialect,
    history: &'a History,
    messages: Range<usize>,
) -> Vec<Stream<'a>> {
    let streams = archived::turn(dialect, history, messages).filter_map(|(index, pieces)| {
        let mut pieces = pieces.peekable();
        pieces.peek()?;
        Some(Stream {
            role: history.role(index).name().to_owned(),
            bytes: history.weight(index..index + 1),
            pieces: Box::new(pieces),
        })
    });
    streams.collect()
}
