//! Parsed parts of earlier requests. A client resends nearly everything, and tests run unoptimised.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Tool;
use crate::digest::Digest;
use crate::error::Checked;
use crate::responses::Item;
use crate::{Block, Message};

#[derive(Default)]
pub(crate) struct Memos {
    pub(super) messages: Memo<Message>,
    pub(super) systems: Memo<Vec<Block>>,
    pub(super) tools: Memo<Tool>,
    pub items: Memo<Item>,
}

pub(crate) struct Memo<T>(Mutex<Entries<T>>);

struct Entries<T> {
    parsed: HashMap<Digest, Arc<T>>,
    bytes: usize,
}

impl<T> Memo<T> {
    pub fn parse(&self, raw: &RawValue, parse: fn(Value) -> Checked<T>) -> Checked<Arc<T>> {
        let key = Digest::of(raw.get());
        if let Some(known) = self.0.lock().parsed.get(&key) {
            return Ok(known.clone());
        }
        let parsed = Arc::new(parse(serde_json::from_str(raw.get())?)?);
        let mut entries = self.0.lock();
        if entries.bytes > MAX_BYTES {
            entries.parsed.clear();
            entries.bytes = 0;
        }
        entries.bytes += raw.get().len();
        entries.parsed.insert(key, parsed.clone());
        Ok(parsed)
    }
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::new(Entries { parsed: HashMap::new(), bytes: 0 }))
    }
}

const MAX_BYTES: usize = 64 << 20;
