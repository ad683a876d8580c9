//! Deleting what is stored, on request or for its age. Every method may block.

use std::collections::BTreeSet;
use std::time::Duration;

use config::Paths;
use conversation::ConversationId;
use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::Storage;

impl Storage {
    /// The files from before storage was turned off.
    pub fn left_on_disk(&self, paths: &Paths) -> Option<Self> {
        let left = !self.on_disk && (paths.database().exists() || paths.archive().exists());
        left.then(|| Self::open(paths, true))
    }

    /// Gives up a session's failed writes, or everyone's.
    pub fn forget_unwritten(&self, session: Option<&str>) {
        let is_others = |owner: &str| session.is_some_and(|session| session != owner);
        self.owed.lock().retain(|it| is_others(&it.session));
        self.unwritten.lock().retain(|it| is_others(&it.session));
    }

    /// Deletes a session, or all. `live` are its conversations that may have no record yet.
    /// Returns how many archived messages stay because a fork shares them.
    pub fn forget(&self, session: Option<&str>, live: &[ConversationId]) -> Result<u64, String> {
        let stored = self.conversation_ids()?;
        let meant = stored.iter().chain(live).filter(|id| session == Some(&id.session));
        let names: BTreeSet<_> = meant.map(ToString::to_string).collect();
        let kept = self.write_archive(|archive| match session {
            None => archive.forget_all().map(|_| 0),
            Some(_) => names.iter().map(|name| Ok(archive.forget(name)?.kept.messages)).sum(),
        })?;
        self.forget_checkpoints(session).map(|()| kept)
    }

    /// Deletes what is older than `keep`, and then the oldest of the archive until it fits.
    pub fn expire(
        &self,
        now: Timestamp,
        keep: Duration,
        most_bytes: u64,
        live: &[ConversationId],
    ) -> Result<(), String> {
        let since = now.checked_sub(keep).unwrap_or(Timestamp::MIN);
        for session in self.checkpoints(|db| db.unused_since(since))? {
            if live.iter().all(|id| id.session != session) {
                self.forget_unwritten(Some(&session));
                self.forget_checkpoints(Some(&session))?;
            }
        }
        // The archive counts a use only when it is written to, so the records say what is kept.
        let names =
            |ids: &[ConversationId]| ids.iter().map(ToString::to_string).collect::<Vec<_>>();
        let recent = [names(&self.conversation_ids()?), names(live)].concat();
        self.write_archive(|archive| {
            archive.expire(now, keep, u64::MAX, &recent)?;
            archive.expire(now, FOR_EVER, most_bytes, &names(live)).map(drop)
        })
    }

    fn conversation_ids(&self) -> Result<Vec<ConversationId>, String> {
        let stored = self.checkpoints(|db| db.conversations::<IgnoredAny>())?;
        Ok(stored.into_iter().map(|(id, _)| id).collect())
    }

    fn forget_checkpoints(&self, session: Option<&str>) -> Result<(), String> {
        let gone = self.checkpoints(|db| db.forget(session))?;
        let mut catalog = self.catalog.lock();
        gone.iter().for_each(|key| catalog.remove(*key));
        Ok(())
    }
}

const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 86_400);
