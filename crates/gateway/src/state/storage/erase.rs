//! Deleting what is stored, on request or for its age. All of it runs on the worker. A deletion
//! on request first waits for every archive write that was queued before.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use conversation::{ConversationId, Digest};
use jiff::Timestamp;
use store::Fault;
use store::choices::Choices;
use store::ledger::Filter;

use super::{Storage, Stored, Tier, Writes, choices};

/// What stays of a forgotten session, because other sessions use it.
#[derive(Debug, Default)]
pub struct Kept {
    pub messages: u64,
    pub summaries: usize,
    pub forks: BTreeSet<String>,
}

impl Storage {
    /// Deletes these sessions, or all for `None`, and keeps them off the disk from now on. After a
    /// fault it still deletes all that it can.
    ///
    /// Before it, save the `live` conversations, so that what a fork uses is known. After it, drop
    /// the forgotten ones: their records are saved no more, and a new load gives
    /// [what they go on with](Stored::after_forgetting).
    pub async fn forget<T: Stored>(
        &self,
        sessions: Option<Vec<String>>,
        live: Vec<ConversationId>,
        now: Timestamp,
    ) -> Result<Kept, Fault> {
        let live: HashSet<_> = live.into_iter().map(|id| id.session).collect();
        // The worker may be busy, and what is in flight must not reach the disk meanwhile.
        match &sessions {
            Some(sessions) => self.mark_forgotten(sessions),
            None => self.mark_forgotten(&live),
        }
        self.worker.run(move |storage| storage.erase::<T>(sessions, &live, now)).await
    }

    /// With storage off, deletes the text that is left on the disk. The `live` sessions go on from
    /// memory with what they had. Choices and costs stay.
    pub async fn clear_disk<T: Stored>(&self, live: Vec<ConversationId>) -> Result<(), Fault> {
        let live: HashSet<_> = live.into_iter().map(|id| id.session).collect();
        let clear = move |storage: &Self| {
            if !storage.disk.exists() {
                return Ok(());
            }
            storage.keep_choices::<T>(|_| true);
            storage.choices.sync()?;
            storage.backlog.wait(|_| true);
            live.iter().try_for_each(|session| storage.relocate(session))?;
            storage.delete_records(&mut storage.writes.lock(), &storage.disk, None)?;
            storage.disk.checkpoints.run(|db| db.scrub())?;
            storage.disk.archive.run(|archive| archive.forget_all()).map(drop)
        };
        self.worker.run(clear).await
    }

    /// How many sessions have text on the disk.
    pub fn sessions_on_disk(&self) -> Result<usize, Fault> {
        Ok(if self.disk.exists() { self.disk.sessions()?.len() } else { 0 })
    }

    /// Moves the record of a session that has turned out to be forgotten into memory.
    pub(super) fn withdraw_from_disk(&self, session: &str) -> Result<(), Fault> {
        self.choices.sync()?;
        if self.disk.checkpoints.exists() {
            let mut writes = self.writes.lock();
            self.copy_to_memory(&mut writes, session)?;
            self.delete_records(&mut writes, &self.disk, Some(session))?;
        }
        Ok(())
    }

    fn mark_forgotten<'a>(&self, sessions: impl IntoIterator<Item = &'a String>) {
        self.choices.forget(sessions.into_iter().map(|session| choices::key(session)));
    }

    fn erase<T: Stored>(
        &self,
        named: Option<Vec<String>>,
        live: &HashSet<String>,
        now: Timestamp,
    ) -> Result<Kept, Fault> {
        let mut outcome = Outcome::default();
        let is_everything = named.is_none();
        let mut sessions: BTreeSet<_> = match named {
            Some(named) => named.into_iter().collect(),
            None => self.known_sessions(&mut outcome).chain(live.iter().cloned()).collect(),
        };
        let writers = self.choices.known.read().writers.clone();
        for (writer, parent) in writers {
            if sessions.contains(&parent) {
                sessions.insert(writer);
            }
        }
        self.mark_forgotten(&sessions);
        self.keep_choices::<T>(|session| sessions.contains(session));
        // On a full disk this fails, and succeeds once the deletion has made room.
        _ = self.choices.sync();
        // Another session's write may claim a turn of these sessions, so all writes come first.
        self.backlog.wait(|_| true);
        self.backlog.discard_failed(|session| is_everything || sessions.contains(session));
        self.drop_unrecorded(|session| is_everything || sessions.contains(session));

        let names: Vec<_> = sessions.iter().map(String::as_str).collect();
        let targets =
            if is_everything { vec![None] } else { names.iter().copied().map(Some).collect() };
        let mut kept = Kept::default();
        let mut shared_summaries = HashSet::new();
        let mut deleted_summaries = Vec::new();
        {
            let mut writes = self.writes.lock();
            let going_on: Vec<(ConversationId, T)> = (sessions.iter())
                .filter(|session| live.contains(*session))
                .map(ConversationId::main)
                .filter_map(|id| {
                    let record: T = self.find(|db| db.conversation(&id)).ok()??;
                    Some((id, record.after_forgetting()))
                })
                .collect();
            for tier in self.tiers() {
                for target in &targets {
                    let shared =
                        target.map(|session| tier.checkpoints.run(|db| db.shared(session)));
                    for (key, user) in
                        outcome.take(shared.transpose()).flatten().unwrap_or_default()
                    {
                        if !sessions.contains(&user) {
                            shared_summaries
                                .extend(self.catalog.lock().checkpoint(key).map(|_| key));
                            kept.forks.insert(user);
                        }
                    }
                    let deleted = outcome.take(self.delete_records(&mut writes, tier, *target));
                    deleted_summaries.extend(deleted.unwrap_or_default());
                }
            }
            let first = writes.next_load();
            let in_use = sessions.iter().filter(|session| live.contains(*session));
            writes.forgotten_at.extend(in_use.map(|session| (session.clone(), first)));
            for (id, record) in &going_on {
                outcome.take(self.write(&mut writes, &id.session, |db| {
                    db.save_conversation(id, now, Some(record), &[])
                }));
            }
        }
        kept.summaries = shared_summaries.len();
        self.damaged.lock().retain(|id| !sessions.contains(&id.session));

        for tier in self.tiers() {
            if is_everything {
                outcome.take(tier.archive.run(|archive| archive.forget_all()));
            } else if let Some(left) =
                outcome.take(tier.archive.run(|archive| archive.forget(&names)))
            {
                kept.messages = kept.messages.max(left.kept.messages);
                kept.forks.extend(left.heirs);
            }
            outcome.take(tier.checkpoints.run(|db| db.scrub()));
        }
        for target in targets {
            outcome.take(self.costs.ledger.run(|ledger| ledger.forget(target)));
        }
        // A checkpoint's anchor is the key of a turn. A turn that a fork keeps is not forgotten.
        deleted_summaries.retain(|key| {
            let mut archives = self.tiers().filter_map(|tier| tier.archive.opened());
            !archives.any(|archive| archive.has_turn(&key.0).unwrap_or(true))
        });
        self.choices.forget(deleted_summaries);
        outcome.take(self.choices.sync());
        self.index_later();
        tracing::info!(sessions = sessions.len(), forks = kept.forks.len(), "forgot");
        outcome.0.map_or(Ok(kept), Err)
    }

    /// The ledger knows a session for longer than its text is kept, and it can still be resumed.
    fn known_sessions(&self, outcome: &mut Outcome) -> impl Iterator<Item = String> + use<> {
        let mut sessions = BTreeSet::new();
        for tier in self.tiers() {
            sessions.extend(outcome.take(tier.sessions()).unwrap_or_default());
        }
        let report =
            outcome.take(self.costs.ledger.run(|ledger| ledger.report(&Filter::default())));
        sessions.extend(report.into_iter().flat_map(|all| all.by_session).map(|group| group.key));
        sessions.into_iter()
    }

    /// Gives a row to the choices that so far stand only in a record that is about to be deleted.
    fn keep_choices<T: Stored>(&self, is_meant: impl Fn(&str) -> bool) {
        for (id, record) in self.records::<T>(None) {
            if id.agent.is_none() && is_meant(&id.session) && record.choices() != Choices::default()
            {
                self.choices.choose(&id.session, record.choices(), 0);
            }
        }
    }

    /// Deletes a session's rows in one tier, or all. Returns the anchors of the checkpoints that
    /// are now in neither.
    fn delete_records(
        &self,
        writes: &mut Writes,
        tier: &Tier,
        session: Option<&str>,
    ) -> Result<Vec<Digest>, Fault> {
        let gone = tier.checkpoints.run(|db| db.forget(session))?;
        let stays = |other: &String| session.is_some_and(|session| session != other);
        writes.written.retain(|id, _| stays(&id.session));
        let is_memory = std::ptr::eq(tier, &self.memory);
        if is_memory {
            writes.in_memory.retain(stays);
            writes.displaced.retain(stays);
        }
        let other = if is_memory { &self.disk } else { &self.memory }.checkpoints.opened();
        let mut checkpoints = Vec::new();
        for key in gone {
            if !other.as_ref().is_some_and(|db| db.contains(key).unwrap_or(false)) {
                let mut catalog = self.catalog.lock();
                checkpoints.extend(catalog.checkpoint(key).map(|head| head.source.anchor));
                catalog.remove(key);
            }
        }
        Ok(checkpoints)
    }

    /// Deletes what is older than `keep`, and then the oldest of the archive until it fits.
    pub(super) fn expire(&self, now: Timestamp, limits: &config::Storage, live: &[ConversationId]) {
        let mut spared: HashSet<_> = live.iter().map(|id| id.session.clone()).collect();
        {
            let mut writes = self.writes.lock();
            writes.saved.retain(|id, _| spared.contains(&id.session));
            writes.written.retain(|id, _| spared.contains(&id.session));
            spared.extend(writes.displaced.iter().cloned());
        }
        self.damaged.lock().retain(|id| spared.contains(&id.session));
        let keep = limits.keep.0;
        let in_memory = if self.is_on_disk() { keep.min(KEEP_FORGOTTEN) } else { keep };
        for (tier, keep) in [(&self.memory, in_memory), (&self.disk, keep)] {
            if tier.exists() {
                _ = self.expire_tier(tier, now, keep, limits.max_size.0, &spared);
            }
        }
        self.index_later();
    }

    fn expire_tier(
        &self,
        tier: &Tier,
        now: Timestamp,
        keep: Duration,
        max_bytes: u64,
        spared: &HashSet<String>,
    ) -> Result<(), Fault> {
        let since = now.checked_sub(keep).unwrap_or(Timestamp::MIN);
        for session in tier.checkpoints.run(|db| db.unused_since(since))? {
            if !spared.contains(&session) {
                tracing::debug!(session, "expired");
                self.backlog.discard_failed(|other| other == session);
                self.delete_records(&mut self.writes.lock(), tier, Some(&session))?;
            }
        }
        // The archive counts a use only when it is written to, so the records say what is kept.
        let spared = Vec::from_iter(spared.iter().cloned());
        let recent = [tier.checkpoints.run(|db| db.sessions())?, spared.clone()].concat();
        tier.archive.run(|archive| {
            archive.expire(now, keep, u64::MAX, &recent)?;
            archive.expire(now, FOR_EVER, max_bytes, &spared).map(drop)
        })
    }
}

impl Tier {
    fn sessions(&self) -> Result<BTreeSet<String>, Fault> {
        let with_records = self.checkpoints.run(|db| db.sessions())?;
        let archived = self.archive.run(|archive| archive.sessions())?;
        Ok(with_records.into_iter().chain(archived).collect())
    }
}

/// The first fault in work that goes on regardless.
#[derive(Default)]
struct Outcome(Option<Fault>);

impl Outcome {
    fn take<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| _ = self.0.get_or_insert(fault)).ok()
    }
}

/// How long a forgotten session's summaries stay in memory after their last use.
const KEEP_FORGOTTEN: Duration = Duration::from_secs(86_400);
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 86_400);
