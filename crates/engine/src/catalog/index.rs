//! Checkpoints or views, by their key and by the content at which they apply.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use conversation::Digest;
use foldhash::HashMap;

pub trait Record {
    fn key(&self) -> Digest;
    fn anchor(&self) -> Digest;
    fn serial(&self) -> u64;
    /// Whether version 0.1 wrote the record, and its anchor is still a digest of the dialogue alone.
    fn is_legacy(&self) -> bool;
}

pub struct Index<T> {
    by_key: HashMap<Digest, Arc<T>>,
    /// Each list has its oldest record first, and no list is empty.
    by_anchor: HashMap<Digest, Vec<Arc<T>>>,
    legacy_count: usize,
}

impl<T: Record> Index<T> {
    pub fn get(&self, key: Digest) -> Option<&Arc<T>> {
        self.by_key.get(&key)
    }

    pub fn newest_first(&self, anchor: Digest) -> impl Iterator<Item = &Arc<T>> {
        self.by_anchor.get(&anchor).map_or(&[][..], Vec::as_slice).iter().rev()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn has_legacy(&self) -> bool {
        self.legacy_count > 0
    }

    pub fn insert(&mut self, record: Arc<T>) {
        self.remove(record.key());
        self.legacy_count += usize::from(record.is_legacy());
        let list = self.by_anchor.entry(record.anchor()).or_default();
        list.insert(list.partition_point(|older| older.serial() < record.serial()), record.clone());
        self.by_key.insert(record.key(), record);
    }

    /// Takes in the records whose keys this index lacks.
    pub fn fill_from(&mut self, other: Self) {
        for (key, record) in other.by_key {
            if !self.by_key.contains_key(&key) {
                self.insert(record);
            }
        }
    }

    pub fn remove(&mut self, key: Digest) {
        let Some(record) = self.by_key.remove(&key) else { return };
        self.legacy_count -= usize::from(record.is_legacy());
        if let Entry::Occupied(mut list) = self.by_anchor.entry(record.anchor()) {
            list.get_mut().retain(|other| other.key() != key);
            if list.get().is_empty() {
                list.remove();
            }
        }
    }
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { by_key: HashMap::default(), by_anchor: HashMap::default(), legacy_count: 0 }
    }
}
