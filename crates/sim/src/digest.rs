//! Fingerprints of content, and of sequences of content.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Digest(pub u64);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let hash = blake3::hash(bytes.as_ref());
        Self(u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")))
    }

    /// Blind to the order of keys.
    pub fn of_json(mut value: Value) -> Self {
        value.sort_all_objects();
        Self::of(value.to_string())
    }

    /// Extends a sequence. This runs several times for each block of each request, and its inputs
    /// are hashes already, so a cheap mix is enough.
    pub fn then(self, next: Self) -> Self {
        let mixed = (self.0.rotate_left(23) ^ next.0).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self((mixed ^ (mixed >> 32)).wrapping_add(1))
    }
}
