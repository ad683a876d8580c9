//! The key by which histories, checkpoints and views are found.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The first half of a BLAKE3 hash: tool output is not trusted, so collisions must be hard to make.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        let mut digest = Self::default();
        hasher.finalize_xof().fill(&mut digest.0);
        digest
    }

    pub fn then(self, next: Self) -> Self {
        Self::of(&[&self.0, &next.0])
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}", u128::from_be_bytes(self.0) >> 80)
    }
}
