//! What requests, background work and every optional part share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use client::{ClientApp, Clients};
use config::Paths;
use conversation::Dialect;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Accounts, Conversations, Events, LiveSettings, QuotaTracker, Signals, Storage};
use crate::net::Upstreams;
use crate::{Clock, blocking};

pub struct Core {
    pub(crate) paths: Paths,
    pub(crate) address: SocketAddr,
    clock: Clock,
    pub(crate) clients: Clients,
    pub(crate) started: Timestamp,
    pub(crate) settings: Arc<LiveSettings>,
    pub(crate) storage: Arc<Storage>,
    pub(crate) conversations: Conversations,
    pub(crate) accounts: Accounts,
    pub(crate) quotas: Arc<QuotaTracker>,
    pub(crate) events: Events,
    pub(crate) signals: Signals,
    pub(crate) upstreams: Upstreams,
    pub(crate) requests: AtomicU64,
    pub(crate) unreadable: AtomicU64,
    /// Summaries, keep-warm reads and archiving that are under way.
    pub(crate) background: TaskTracker,
    pub(crate) wake_upkeep: tokio::sync::Notify,
    /// Signalled when the settings change, a session opens or closes, or a turn starts or ends.
    pub(crate) changed: tokio::sync::watch::Sender<()>,
    pub(crate) stopping: CancellationToken,
}

impl Core {
    pub(crate) fn new(paths: Paths, address: SocketAddr, clock: Clock, clients: Clients) -> Self {
        let settings = Arc::new(LiveSettings::new(paths.clone()));
        let background = TaskTracker::new();
        let on_disk = settings.get().storage.enabled;
        let storage = Storage::open(&paths, on_disk, clock(), background.clone());
        Self {
            address,
            started: clock(),
            clock,
            clients,
            storage,
            quotas: Arc::new(QuotaTracker::load(&paths)),
            settings,
            paths,
            conversations: Default::default(),
            accounts: Default::default(),
            events: Default::default(),
            signals: Default::default(),
            upstreams: Upstreams::new(clients[0].spec().api_host),
            requests: AtomicU64::new(0),
            unreadable: AtomicU64::new(0),
            background,
            wake_upkeep: Default::default(),
            changed: Default::default(),
            stopping: CancellationToken::new(),
        }
    }

    /// Takes up a changed settings file.
    pub(crate) async fn follow_settings(&self) {
        self.settings.refresh_off_thread().await;
        if self.settings.take_change() {
            self.changed.send_replace(());
            self.wake_upkeep.notify_one();
        }
        self.storage.set_on_disk(self.settings.get().storage.enabled, || self.conversations.ids());
    }

    /// The client that is meant wherever none is named.
    pub(crate) fn client(&self) -> &'static dyn ClientApp {
        self.clients[0]
    }

    pub(crate) fn dialects(&self) -> impl Iterator<Item = &'static dyn Dialect> {
        self.clients.iter().map(|client| client.dialect())
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// Reads the settings file if it has changed, and then signals `changed`.
    pub(crate) async fn reload_settings(self: &Arc<Self>) {
        let core = self.clone();
        blocking(move || core.settings.refresh()).await;
        if self.settings.take_change() {
            self.changed.send_replace(());
        }
    }
}
