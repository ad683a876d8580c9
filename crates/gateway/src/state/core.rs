//! What requests, background work and every optional part share.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use client::{ClientApp, Clients};
use config::Paths;
use conversation::ConversationId;
use host::blocking;
use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::events::Events;
use super::problems::Problems;
use super::{
    Accounts, ClientRequest, Conversation, Conversations, LiveSettings, OwnFork, OwnForks,
    QuotaTracker, Record, ServerLocks, Session, Storage,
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

    /// The conversation from memory, or from the storage, or a new one.
    pub(crate) async fn conversation(&self, id: &ConversationId) -> Arc<Conversation> {
        let main = self.load(&ConversationId::main(&id.session), None).await;
        match id.agent {
            Some(_) => self.load(id, Some(main.session.clone())).await,
            None => main,
        }
    }

    /// Declares a session to be one of our [own forks](OwnForks). Nothing of it reaches the disk.
    pub(crate) fn add_own_fork(&self, session: &str, fork: OwnFork) {
        self.storage.placement.keep_in_memory(session);
        self.own_forks.insert(session, fork);
    }

    /// Adds an own fork, and opens its conversation with what the parent's session knows. Call this
    /// before the fork's first request.
    pub(crate) async fn open_own_fork(
        &self,
        session: &str,
        fork: OwnFork,
        repository: PathBuf,
    ) -> Arc<Conversation> {
        let parent = ConversationId::main(&fork.parent);
        self.add_own_fork(session, fork);
        let parent = self.conversation(&parent).await;
        let parent = parent.session.lock().record.clone();
        let conversation = self.conversation(&ConversationId::main(session)).await;
        conversation.session.update(|session| {
            session.record.off = parent.off;
            session.record.repository = parent.repository.or(Some(repository));
            session.record.branch = parent.branch;
        });
        conversation
    }

    async fn load(&self, id: &ConversationId, session: Option<Arc<Session>>) -> Arc<Conversation> {
        if let Some(conversation) = self.conversations.get(id) {
            conversation.lock().seen = self.now();
            conversation.load_again(self).await;
            return conversation;
        }
        let (storage, wanted) = (self.storage.clone(), id.clone());
        let stored = blocking(move || {
            let (record, revision) = storage.records.load::<Record>(&wanted);
            // The client may have ended while no gateway was running.
            let has_ended = record.session.open && !record.session.client_is_running();
            ((record, revision), has_ended)
        });
        let (stored, has_ended) = stored.await;
        let loaded = Conversation::new(id.clone(), session, stored, self.now());
        if has_ended {
            loaded.session.update(|session| session.record.open = false);
        }
        self.wake_upkeep.notify_one();
        self.conversations.insert(loaded)
    }
}

const MAX_BACKGROUND_SUMMARIES: usize = 4;
