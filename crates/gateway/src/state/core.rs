//! What requests, background work and every optional part share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use client::{ClientApp, Clients};
use config::Paths;
use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::recent_events::Events;
use super::standing_problems::Problems;
use super::{
    Accounts, ClientRequest, Conversations, LiveSettings, OwnForks, QuotaTracker, ServerLocks,
    Session, Storage,
};
use crate::net::Upstreams;

/// The wall clock. Tests and the demo bring their own.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// The message that a session has ended, or that its client is gone.
pub struct SessionClosed {
    pub session: String,
    /// The request holds a credential and a whole history, so the receiver keeps only what it needs.
    pub last_request: Option<Arc<ClientRequest>>,
}

pub struct Core {
    pub(crate) paths: Paths,
    pub(crate) address: SocketAddr,
    clock: Clock,
    /// A hash of the control API's token.
    pub(crate) token: Option<blake3::Hash>,
    pub(crate) clients: Clients,
    pub(crate) started: Timestamp,
    pub(crate) settings: Arc<LiveSettings>,
    pub(crate) storage: Arc<Storage>,
    pub(crate) conversations: Conversations,
    pub(crate) accounts: Accounts,
    pub(crate) quotas: Arc<QuotaTracker>,
    pub(crate) events: Events,
    pub(crate) problems: Problems,
    pub(crate) server_locks: ServerLocks,
    pub(crate) own_forks: OwnForks,
    /// A message is sent here before the conversation drops its last request. So a receiver that
    /// finds no request in the conversation is sure to find it in the channel.
    pub(crate) closed_sessions: UnboundedSender<SessionClosed>,
    pub(crate) upstreams: Upstreams,
    pub(crate) requests: AtomicU64,
    pub(crate) unreadable: AtomicU64,
    /// Summaries, keep-warm reads and archiving that are under way.
    pub(crate) background: TaskTracker,
    /// Limits how many background summaries are written at once.
    pub(crate) summary_slots: tokio::sync::Semaphore,
    pub(crate) wake_upkeep: tokio::sync::Notify,
    /// Signalled when the settings change, a session opens or closes, or a turn starts or ends.
    pub(crate) changed: tokio::sync::watch::Sender<()>,
    pub(crate) stopping: CancellationToken,
}

impl Core {
    pub(crate) fn new(
        paths: Paths,
        address: SocketAddr,
        clock: Clock,
        clients: Clients,
        closed_sessions: UnboundedSender<SessionClosed>,
    ) -> Self {
        let settings = Arc::new(LiveSettings::new(paths.clone()));
        let token = control::daemon::token(&paths)
            .inspect_err(|error| tracing::warn!("commands and hooks will not work: {error}"));
        let background = TaskTracker::new();
        let storage = Storage::open(&paths, settings.clone(), clock(), background.clone());
        Self {
            address,
            started: clock(),
            clock,
            token: token.ok().map(|token| blake3::hash(token.as_bytes())),
            clients,
            storage,
            quotas: Arc::new(QuotaTracker::load(&paths)),
            accounts: Accounts::load(&paths),
            settings,
            paths,
            conversations: Default::default(),
            events: Default::default(),
            problems: Default::default(),
            server_locks: Default::default(),
            own_forks: Default::default(),
            closed_sessions,
            upstreams: Upstreams::new(clients.intercepted().api_host()),
            requests: AtomicU64::new(0),
            unreadable: AtomicU64::new(0),
            background,
            summary_slots: tokio::sync::Semaphore::new(MAX_BACKGROUND_SUMMARIES),
            wake_upkeep: Default::default(),
            changed: Default::default(),
            stopping: CancellationToken::new(),
        }
    }

    pub(crate) fn client_of(&self, session: &Session) -> &'static dyn ClientApp {
        self.clients.find(session.lock().record.client_id.as_deref())
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// Reads the settings file if it has changed, and has everything follow it.
    pub(crate) async fn reload_settings(&self) {
        self.settings.refresh_off_thread().await;
        if self.settings.take_change() {
            self.changed.send_replace(());
            self.wake_upkeep.notify_one();
        }
    }
}

const MAX_BACKGROUND_SUMMARIES: usize = 4;
