//! Deleting what is stored, on request or for its age. Every deletion runs on the worker.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use conversation::{ConversationId, Digest, History};
use jiff::Timestamp;
use store::Fault;

use super::archives::Archives;
use super::checkpoints::Checkpoints;
use super::choices::UserChoices;
use super::costs::Costs;
use super::database::Database;
use super::placement::Placement;
use super::records::{Records, Stored};
use super::tiers::Tier;
use super::worker::Worker;

pub struct Eraser {
    parts: Parts,
    worker: Worker,
}

/// The parts of the storage that hold something of a session.
#[derive(Clone)]
pub(super) struct Parts {
    pub database: Arc<Database>,
    pub records: Arc<Records>,
    pub checkpoints: Arc<Checkpoints>,
    pub archives: Arc<Archives>,
    pub costs: Arc<Costs>,
    pub choices: Arc<UserChoices>,
    pub placement: Arc<Placement>,
}

/// What stays of a forgotten session, because other sessions use it.
#[derive(Debug, Default)]
pub struct Kept {
    pub messages: u64,
    pub summaries: usize,
    pub forks: BTreeSet<String>,
}

impl Eraser {
    pub(super) fn new(parts: Parts, worker: Worker) -> Self {
        Self { parts, worker }
    }

    /// Deletes these sessions, or all for `None`, and keeps them off the disk from now on. After a
    /// fault, the deletion still goes as far as it can.
    ///
    /// Save the `live` conversations first, so that the checkpoints which a fork uses are known.
    /// Drop the forgotten conversations afterwards: their records are saved no more, and a new load
    /// gives [the record that they go on with](Stored::after_forgetting).
    pub async fn forget<T: Stored>(
        self: &Arc<Self>,
        sessions: Option<Vec<String>>,
        live: Vec<ConversationId>,
        now: Timestamp,
    ) -> Result<Kept, Fault> {
        let live: HashSet<_> = live.into_iter().map(|id| id.session).collect();
        // The worker may be busy, and text that is in flight must not reach the disk meanwhile.
        let mark = |session: &String| self.parts.choices.forget_session(session);
        match &sessions {
            Some(sessions) => sessions.iter().for_each(mark),
            None => live.iter().for_each(mark),
        }
        let eraser = self.clone();
        self.worker.run(move || eraser.erase::<T>(sessions, &live, now)).await
    }

    /// Forgets a session whose history holds a forgotten session's text, as a later fork's does.
    /// Call this with a fork's first request, before anything is stored for it. This call does not wait.
    pub fn forget_if_continuation(self: &Arc<Self>, session: &str, history: &History) {
        let choices = &self.parts.choices;
        if choices.is_forgotten(session) || !choices.has_forgotten_turn(history) {
            return;
        }
        tracing::info!("{session}: kept in memory, since it continues a forgotten session");
        choices.forget_session(session);
        let session = session.to_owned();
        // The session's first hook came before its first request, and has left a record on the disk.
        self.worker.queue(self, move |eraser| {
            _ = eraser.parts.choices.sync();
            _ = eraser.parts.checkpoints.delete(Tier::Disk, Some(&session));
            eraser.parts.records.mark_unwritten();
        });
    }

    /// Deletes the text that is left on the disk with storage off. Choices and costs stay.
    pub async fn clear_disk<T: Stored>(&self) -> Result<(), Fault> {
        let Parts { database, records, checkpoints, archives, choices, .. } = self.parts.clone();
        let clear = move || {
            records.keep_choices::<T>(|_| true);
            choices.sync()?;
            archives.prepare_deletion(|_| false);
            checkpoints.delete(Tier::Disk, None)?;
            records.mark_unwritten();
            if database.tiers().disk.exists() {
                database.tiers().disk.run(|db| db.scrub())?;
            }
            if archives.tiers().disk.exists() {
                archives.tiers().disk.run(|archive| archive.forget_all())?;
            }
            Ok(())
        };
        self.worker.run(clear).await
    }

    /// The number of sessions whose text [`Self::clear_disk`] would delete.
    pub fn sessions_on_disk(&self) -> Result<usize, Fault> {
        Ok(self.sessions_in(Tier::Disk)?.len())
    }

    /// Deletes the sessions that are older than `limits.keep`, and then the oldest text of the
    /// archive until that fits. Nothing of the `live` sessions is deleted.
    pub(super) fn expire(&self, now: Timestamp, limits: &config::Storage, live: &HashSet<String>) {
        self.parts.records.retain(live);
        let keep = limits.keep.0;
        let uses_disk = self.parts.placement.uses_disk();
        let in_memory = if uses_disk { keep.min(KEEP_IN_MEMORY) } else { keep };
        for (tier, keep) in [(Tier::Memory, in_memory), (Tier::Disk, keep)] {
            _ = self.expire_tier(tier, now, keep, limits.max_size.0, live);
        }
        self.parts.archives.index_later();
    }

    fn erase<T: Stored>(
        &self,
        named: Option<Vec<String>>,
        live: &HashSet<String>,
        now: Timestamp,
    ) -> Result<Kept, Fault> {
        let Parts { database, records, checkpoints, archives, costs, choices, .. } = &self.parts;
        let mut faults = FirstFault::default();
        let is_everything = named.is_none();
        let sessions: BTreeSet<_> = match named {
            Some(named) => named.into_iter().collect(),
            None => self.known_sessions(&mut faults).into_iter().chain(live.clone()).collect(),
        };
        sessions.iter().for_each(|session| choices.forget_session(session));
        records.keep_choices::<T>(|session| sessions.contains(session));
        // On a full disk this fails. It is done again below, once the deletion has made room.
        _ = choices.sync();
        archives.prepare_deletion(|session| is_everything || sessions.contains(session));

        let names: Vec<_> = sessions.iter().map(String::as_str).collect();
        let targets =
            if is_everything { vec![None] } else { names.iter().copied().map(Some).collect() };
        let mut kept = Kept::default();
        let mut anchors = Vec::new();
        records.forget::<T>(&sessions, live, now, || {
            if !is_everything {
                kept = self.shared_summaries(&sessions, &mut faults);
            }
            for tier in [Tier::Memory, Tier::Disk] {
                for target in &targets {
                    anchors
                        .extend(faults.ok(checkpoints.delete(tier, *target)).unwrap_or_default());
                }
            }
        });
        for tier in archives.tiers().existing() {
            let named = (!is_everything).then_some(&names[..]);
            let first_turns = faults.ok(tier.run(|archive| archive.first_own_turns(named)));
            anchors.extend(first_turns.into_iter().flatten().map(Digest));
            if is_everything {
                faults.ok(tier.run(|archive| archive.forget_all()));
            } else if let Some(left) = faults.ok(tier.run(|archive| archive.forget(&names))) {
                kept.messages = kept.messages.max(left.kept.messages);
                kept.forks.extend(left.heirs);
            }
        }
        for tier in database.tiers().existing() {
            faults.ok(tier.run(|db| db.scrub()));
        }
        for target in targets {
            faults.ok(costs.forget(target));
        }
        // A checkpoint's anchor is the key of a turn. A turn that a fork keeps is not forgotten.
        choices.forget_turns(Vec::from_iter(anchors.into_iter().filter(|it| !self.has_turn(it))));
        faults.ok(choices.sync());
        archives.index_later();
        tracing::info!(sessions = sessions.len(), forks = kept.forks.len(), "forgot");
        faults.0.map_or(Ok(kept), Err)
    }

    /// The summaries of these sessions that other sessions use too, and those other sessions.
    fn shared_summaries(&self, sessions: &BTreeSet<String>, faults: &mut FirstFault) -> Kept {
        let mut uses = Vec::new();
        for tier in self.parts.database.tiers().existing() {
            for session in sessions {
                uses.extend(faults.ok(tier.run(|db| db.shared(session))).unwrap_or_default());
            }
        }
        uses.retain(|(_, user)| !sessions.contains(user));
        let (mut keys, forks): (HashSet<_>, _) = uses.into_iter().unzip();
        let catalog = self.parts.checkpoints.catalog();
        keys.retain(|key| catalog.checkpoint(*key).is_some());
        Kept { summaries: keys.len(), forks, ..Kept::default() }
    }

    /// Whether an archive has this turn, or may have it since it cannot be read.
    fn has_turn(&self, key: &Digest) -> bool {
        let mut archives = self.parts.archives.tiers().existing().filter_map(|tier| tier.opened());
        archives.any(|archive| archive.has_turn(&key.0).unwrap_or(true))
    }

    /// The ledger is asked too, because a session can be resumed after its text has expired.
    fn known_sessions(&self, faults: &mut FirstFault) -> BTreeSet<String> {
        let mut sessions = BTreeSet::new();
        for tier in [Tier::Memory, Tier::Disk] {
            sessions.extend(faults.ok(self.sessions_in(tier)).unwrap_or_default());
        }
        sessions.extend(faults.ok(self.parts.costs.sessions()).unwrap_or_default());
        sessions
    }

    fn sessions_in(&self, tier: Tier) -> Result<BTreeSet<String>, Fault> {
        let database = self.parts.database.tiers().get(tier);
        let archive = self.parts.archives.tiers().get(tier);
        let mut sessions = BTreeSet::new();
        if database.exists() {
            sessions.extend(database.run(|db| db.sessions())?);
        }
        if archive.exists() {
            sessions.extend(archive.run(|archive| archive.sessions())?);
        }
        Ok(sessions)
    }

    fn expire_tier(
        &self,
        tier: Tier,
        now: Timestamp,
        keep: Duration,
        max_bytes: u64,
        live: &HashSet<String>,
    ) -> Result<(), Fault> {
        let Parts { database, checkpoints, archives, .. } = &self.parts;
        let (database, archive) = (database.tiers().get(tier), archives.tiers().get(tier));
        if !database.exists() && !archive.exists() {
            return Ok(());
        }
        let since = now.checked_sub(keep).unwrap_or(Timestamp::MIN);
        for session in database.run(|db| db.unused_since(since))? {
            if !live.contains(&session) {
                tracing::debug!(session, "expired");
                checkpoints.delete(tier, Some(&session))?;
                // A row in memory may stand in for one that the disk refused, and the session's
                // text then still waits for the disk.
                if tier == Tier::Disk {
                    archives.prepare_deletion(|other| other == session);
                }
            }
        }
        // The archive counts a use only when it is written to, so the records say what is kept.
        let live = Vec::from_iter(live.iter().cloned());
        let recent = [database.run(|db| db.sessions())?, live.clone()].concat();
        archive.run(|archive| {
            archive.expire(now, keep, u64::MAX, &recent)?;
            archive.expire(now, FOR_EVER, max_bytes, &live).map(drop)
        })
    }
}

/// The first fault of a deletion, which goes on regardless.
#[derive(Default)]
struct FirstFault(Option<Fault>);

impl FirstFault {
    fn ok<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| _ = self.0.get_or_insert(fault)).ok()
    }
}

/// With storage on, a session in memory, such as a forgotten one, is kept this long after its last use.
const KEEP_IN_MEMORY: Duration = Duration::from_secs(86_400);
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 86_400);
