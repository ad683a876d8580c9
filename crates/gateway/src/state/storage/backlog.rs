//! The archive's writes that are not stored yet, in a queue for each session.
//!
//! A queue that has work has a thread of its own, so no session's text waits for another's. A write
//! holds a whole request in memory, so it replaces the waiting writes whose text it has too. A write
//! that fails stays in its queue, because a client never again sends the text that it has compacted.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use conversation::ConversationId;
use parking_lot::Mutex;
use store::archive::{Archive, Error, Key};
use tokio_util::task::TaskTracker;

pub struct Backlog {
    shared: Arc<Shared>,
    background: TaskTracker,
}

pub struct Write {
    pub id: ConversationId,
    /// The keys of the chain that the write adds. A write that links two chains has no keys.
    pub keys: Vec<Key>,
    pub apply: Box<Apply>,
    /// The writes that follow `apply`. They hold no request, so a write that replaces this one
    /// takes them over.
    pub follow_ups: Vec<Box<Apply>>,
}

/// The function that makes a write, given its keys. It is called again after a failure.
pub type Apply = dyn Fn(&Archive, &[Key]) -> Result<(), Error> + Send;

struct Shared {
    queues: Mutex<HashMap<String, Queue>>,
    store: Box<Store>,
}

/// The function that makes one session's writes, and returns those that have to be tried again.
type Store = dyn Fn(Vec<Write>) -> Vec<Write> + Send + Sync;

/// One session's writes. The queue has a thread as long as it has a current or a next attempt.
#[derive(Default)]
struct Queue {
    /// The writes that no attempt has taken, the oldest first.
    waiting: Vec<Write>,
    /// The attempt that will take the waiting writes.
    next: Option<Attempt>,
    current: Option<Attempt>,
}

/// A cell that is set when an attempt to store writes has ended, in success or in failure.
type Attempt = Arc<OnceLock<()>>;

impl Backlog {
    /// Each thread counts as a task of `background`.
    pub fn new(
        background: TaskTracker,
        store: impl Fn(Vec<Write>) -> Vec<Write> + Send + Sync + 'static,
    ) -> Self {
        let shared = Shared { queues: Mutex::default(), store: Box::new(store) };
        Self { shared: Arc::new(shared), background }
    }

    pub fn push(&self, write: Write) {
        self.start(&write.id.session.clone(), |queue| queue.push(write));
    }

    /// Waits until each write that these sessions have queued so far is stored or has failed.
    pub fn wait(&self, is_meant: impl Fn(&str) -> bool) {
        let attempts: Vec<_> = (self.shared.queues.lock().iter())
            .filter(|(session, _)| is_meant(session))
            .filter_map(|(_, queue)| queue.last_attempt().cloned())
            .collect();
        attempts.iter().for_each(|attempt| *attempt.wait());
    }

    /// Tries the failed writes again, and waits for all writes.
    pub fn flush(&self) {
        self.failed().iter().for_each(|session| self.start(session, |_| {}));
        self.wait(|_| true);
    }

    /// The sessions whose last attempt has failed. Their writes wait for a `push` or a `flush`.
    pub fn failed(&self) -> Vec<String> {
        let queues = self.shared.queues.lock();
        let idle = queues.iter().filter(|(_, queue)| queue.last_attempt().is_none());
        idle.map(|(session, _)| session.clone()).collect()
    }

    /// Drops the failed writes of these sessions.
    pub fn discard_failed(&self, is_meant: impl Fn(&str) -> bool) {
        let mut queues = self.shared.queues.lock();
        queues.retain(|session, queue| queue.last_attempt().is_some() || !is_meant(session));
    }

    /// Changes a session's queue, and makes sure that an attempt follows.
    fn start(&self, session: &str, change: impl FnOnce(&mut Queue)) {
        let mut queues = self.shared.queues.lock();
        let queue = queues.entry(session.to_owned()).or_default();
        change(queue);
        if queue.last_attempt().is_none() {
            let (shared, session) = (self.shared.clone(), session.to_owned());
            let counted = self.background.token();
            let thread = std::thread::Builder::new().spawn(move || {
                shared.drain(&session);
                drop(counted);
            });
            if let Err(error) = thread {
                return tracing::warn!("text waits to be archived, for lack of a thread: {error}");
            }
        }
        queue.next.get_or_insert_default();
    }
}

impl Shared {
    fn drain(&self, session: &str) {
        let mut failed = Vec::new();
        while let Some(writes) = self.next_attempt(session, failed) {
            // A panic costs that attempt's writes only.
            let store = AssertUnwindSafe(|| (self.store)(writes));
            failed = catch_unwind(store).unwrap_or_default();
        }
    }

    /// Ends the current attempt, whose `failed` writes go back to the front, and starts the next.
    fn next_attempt(&self, session: &str, failed: Vec<Write>) -> Option<Vec<Write>> {
        let mut queues = self.queues.lock();
        let queue = queues.get_mut(session)?;
        if !failed.is_empty() {
            let newer = std::mem::replace(&mut queue.waiting, failed);
            newer.into_iter().for_each(|write| queue.push(write));
        }
        if let Some(ended) = std::mem::replace(&mut queue.current, queue.next.take()) {
            _ = ended.set(());
        }
        if queue.current.is_some() {
            return Some(std::mem::take(&mut queue.waiting));
        }
        if queue.waiting.is_empty() {
            queues.remove(session);
        }
        None
    }
}

impl Queue {
    fn last_attempt(&self) -> Option<&Attempt> {
        self.next.as_ref().or(self.current.as_ref())
    }

    fn push(&mut self, mut write: Write) {
        // A link refers to the chain that was added last, so the writes before one stay.
        let is_link = |older: &Write| older.id == write.id && older.keys.is_empty();
        let after_link = self.waiting.iter().rposition(is_link).map_or(0, |at| at + 1);
        let is_covered =
            |older: &mut Write| older.id == write.id && write.keys.starts_with(&older.keys);
        let covered = self.waiting.extract_if(after_link.., is_covered);
        let inherited: Vec<_> = covered.flat_map(|older| older.follow_ups).collect();
        write.follow_ups.splice(..0, inherited);
        self.waiting.push(write);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    /// A backlog in which the session `slow` has an attempt that lasts until the gate is set.
    struct Rig {
        backlog: Backlog,
        gate: Attempt,
        /// The keys of each write that was stored.
        stored: mpsc::Receiver<Vec<u8>>,
    }

    /// The key of the write that starts that attempt. The rig does not report this write.
    const FIRST_KEY: u8 = 255;

    fn rig() -> Rig {
        let (gate, entered) = (Attempt::default(), Attempt::default());
        let (sender, stored) = mpsc::channel();
        let signals = (gate.clone(), entered.clone());
        let backlog = Backlog::new(TaskTracker::new(), move |writes| {
            if writes[0].id.session == "slow" {
                _ = signals.1.set(());
                signals.0.wait();
            }
            for write in writes {
                let keys: Vec<_> = write.keys.iter().map(|key| key[0]).collect();
                if keys != [FIRST_KEY] {
                    _ = sender.send(keys);
                }
            }
            Vec::new()
        });
        backlog.push(write("slow", &[FIRST_KEY], &Arc::default()));
        entered.wait();
        Rig { backlog, gate, stored }
    }

    fn write(session: &str, keys: &[u8], request: &Arc<()>) -> Write {
        let request = request.clone();
        let apply = Box::new(move |_: &Archive, _: &[Key]| {
            let _held = &request;
            Ok(())
        });
        let keys = keys.iter().map(|key| [*key; 16]).collect();
        Write { id: ConversationId::main(session), keys, apply, follow_ups: Vec::new() }
    }

    #[test]
    fn a_session_does_not_wait_for_the_backlog_of_another() {
        let Rig { backlog, gate, stored } = rig();
        backlog.push(write("slow", &[1], &Arc::default()));
        backlog.push(write("quick", &[2], &Arc::default()));
        backlog.wait(|session| session == "quick");
        assert_eq!(Vec::from_iter(stored.try_iter()), [[2]]);
        gate.set(()).unwrap();
        backlog.flush();
        assert_eq!(Vec::from_iter(stored.try_iter()), [[1]]);
    }

    #[test]
    fn a_growing_history_that_waits_holds_one_request() {
        let (Rig { backlog, gate, stored }, request) = (rig(), Arc::default());
        let keys = Vec::from_iter(0..200);
        (1..=keys.len()).for_each(|end| backlog.push(write("slow", &keys[..end], &request)));
        assert_eq!(Arc::strong_count(&request), 2);
        gate.set(()).unwrap();
        backlog.flush();
        assert_eq!(Vec::from_iter(stored.try_iter()), [keys]);
    }

    #[test]
    fn no_write_replaces_another_branch_or_the_chain_that_a_link_follows() {
        let Rig { backlog, gate, stored } = rig();
        let writes: [&[u8]; 4] = [&[1, 2], &[1, 3], &[], &[1, 3, 4]];
        writes.iter().for_each(|keys| backlog.push(write("slow", keys, &Arc::default())));
        gate.set(()).unwrap();
        backlog.flush();
        assert_eq!(Vec::from_iter(stored.try_iter()), writes);
    }
}
