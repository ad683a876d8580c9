//! The fields that a secondary gave with its replies and wants back in later requests. They are
//! kept as long as their session.

use std::sync::Arc;

use conversation::Digest;

use super::database::Database;

pub struct Originals {
    database: Arc<Database>,
}

impl Originals {
    pub(super) fn new(database: Arc<Database>) -> Self {
        Self { database }
    }

    pub fn add(&self, session: &str, originals: &[(Digest, String)]) {
        _ = self.database.write_anywhere(session, |db| db.add_originals(session, originals));
    }

    /// Returns `None` after a fault too. The reply then counts as one from another provider.
    pub fn get(&self, key: Digest) -> Option<String> {
        self.database.find(|db| db.original(key)).ok()?
    }
}
