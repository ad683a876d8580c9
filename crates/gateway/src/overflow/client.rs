//! One model of a secondary, as one conversation reaches it.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use client::ClientApp;
use client::overflow::Adapter;
use config::Upstream;
use config::overflow::{Secondary, Target};

use super::originals::Originals;

/// A client for one model of the secondary, on behalf of one conversation.
pub struct SecondaryClient {
    pub app: &'static dyn ClientApp,
    pub adapter: &'static dyn Adapter,
    pub secondary: Secondary,
    pub target: Target,
    pub(super) originals: Originals,
    /// The sentence that says when the plan is back, which ends each error.
    pub(super) outlook: String,
    pub(super) upstream: Arc<Upstream>,
    /// The last prompt's estimated size, which stands for the usage of a reply that was cut short.
    pub(super) last_tokens: AtomicU64,
    /// A digest of the key that the first request was sent with.
    pub(super) credential: OnceLock<blake3::Hash>,
}

impl SecondaryClient {
    /// The secondary is reached through the same proxy, and with the same certificates, as `primary`.
    pub(super) fn new(
        (app, adapter): (&'static dyn ClientApp, &'static dyn Adapter),
        (secondary, target): (Secondary, Target),
        primary: &Upstream,
        originals: Originals,
        outlook: String,
    ) -> Arc<Self> {
        let upstream = Arc::new(Upstream { url: secondary.url.clone(), ..primary.clone() });
        let last_tokens = AtomicU64::new(0);
        Arc::new(Self {
            app,
            adapter,
            secondary,
            target,
            originals,
            outlook,
            upstream,
            last_tokens,
            credential: OnceLock::new(),
        })
    }
}
