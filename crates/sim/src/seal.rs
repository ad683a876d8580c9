//! Signatures. Each one holds the facts that it vouches for, so checking it needs no state.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Role;
use crate::digest::Digest;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ThinkingSeal {
    pub id: Digest,
    /// The number of the request that it answered.
    pub request: u64,
    pub text: Digest,
    pub model: Digest,
    pub account: Digest,
    /// The system prompt and the tools that are not deferred.
    pub head: Digest,
    pub prefix: Digest,
    pub previous: Option<Digest>,
    /// Whether there was thinking directly before it, and directly after it.
    pub neighbours: (bool, bool),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CompactionSeal {
    /// The number of the request that it answered.
    pub request: u64,
    /// The summary and its `encrypted_content`.
    pub content: Digest,
    pub tool_changes: Digest,
    pub account: Digest,
    pub head: Digest,
    /// Where the summarised messages ended, in each view under which the thinking that follows
    /// them can have been written.
    pub prefixes: Vec<Prefix>,
    pub last_role: Role,
    pub referenced_tools: BTreeSet<String>,
    pub added_tools: BTreeSet<String>,
}

/// A running digest of messages, in which neighbours of the same role merge.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Prefix {
    pub digest: Digest,
    role: Option<Role>,
}

impl Prefix {
    pub fn push(&mut self, role: Role, item: Digest) {
        if self.role.replace(role) != Some(role) {
            self.digest = self.digest.then(Digest(role as u64));
        }
        self.digest = self.digest.then(item);
    }
}

pub(crate) fn sign(seal: &impl Serialize) -> String {
    let mut bytes = serde_json::to_vec(seal).expect("a seal is plain data");
    bytes.extend(Digest::of(&bytes).0.to_le_bytes());
    STANDARD.encode(bytes)
}

/// `None` for a signature that the simulator did not make, or that was altered.
pub(crate) fn open<T: DeserializeOwned>(signature: &str) -> Option<T> {
    let bytes = STANDARD.decode(signature).ok()?;
    let (facts, check) = bytes.split_last_chunk()?;
    (Digest::of(facts).0 == u64::from_le_bytes(*check))
        .then(|| serde_json::from_slice(facts).ok())?
}
