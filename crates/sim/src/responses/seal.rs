//! What `encrypted_content` holds.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ciphertext {
    /// Of the item that it came in. Empty for a message to an agent, which the client wraps.
    pub id: String,
    pub account: Digest,
    /// The items before it, without reasoning.
    pub prefix: Digest,
    pub text: String,
}

impl Ciphertext {
    pub fn sign(&self) -> String {
        crate::seal::sign(self)
    }

    pub fn open(encrypted: &str) -> Option<Self> {
        crate::seal::open(encrypted)
    }
}
