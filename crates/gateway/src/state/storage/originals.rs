//! What secondaries gave with their replies, and want back. It is kept as long as its session.

use conversation::Digest;

use super::Storage;

impl Storage {
    pub fn add_originals(&self, session: &str, originals: &[(Digest, String)]) {
        _ = self.write(&mut self.writes.lock(), session, |db| db.add_originals(session, originals));
    }

    /// After a fault there is none, and the reply counts as made elsewhere.
    pub fn original(&self, key: Digest) -> Option<String> {
        self.find(|db| db.original(key)).ok()?
    }
}
