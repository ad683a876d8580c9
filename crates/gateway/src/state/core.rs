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
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::events::Events;
use super::problems::Problems;
use super::{
    Accounts, Conversation, Conversations, LiveSettings, QuotaTracker, Record, ServerLocks,
    Session, Signals, Storage,
};
use crate::net::Upstreams;

/// The wall clock. Tests and the demo bring their own.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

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
    pub(crate) signals: Signals,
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
    pub(crate) fn new(paths: Paths, address: SocketAddr, clock: Clock, clients: Clients) -> Self {
        let settings = Arc::new(LiveSettings::new(paths.clone()));
        let token = control::daemon::token(&paths)
            .inspect_err(|error| tracing::warn!("commands and hooks will not work: {error}"));
        let background = TaskTracker::new();
        let on_disk = settings.get().storage.enabled;
        let storage = Storage::open(&paths, on_disk, clock(), background.clone());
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
            signals: Default::default(),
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
        self.storage.set_on_disk(self.settings.get().storage.enabled, || self.conversations.ids());
    }

    /// The conversation from memory, or from the storage, or a new one.
    pub(crate) async fn conversation(&self, id: &ConversationId) -> Arc<Conversation> {
        let main = self.load(&ConversationId::main(&id.session), None).await;
        match id.agent {
            Some(_) => self.load(id, Some(main.session.clone())).await,
            None => main,
        }
    }

    /// Call this before the first request of a session that pauseless forks from `parent`. Such a
    /// fork is never listed, gets no background work, is billed as a handoff, and is forgotten with its parent.
    pub(crate) async fn open_own_fork(
        &self,
        fork: &str,
        parent: &str,
        repository: PathBuf,
    ) -> Arc<Conversation> {
        self.storage.add_writer(fork, parent);
        let parent = self.conversation(&ConversationId::main(parent)).await;
        let parent = parent.session.lock().record.clone();
        let conversation = self.conversation(&ConversationId::main(fork)).await;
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
            let (record, revision) = storage.load::<Record>(&wanted);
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
