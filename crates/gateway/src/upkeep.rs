//! The gateway's one timer. The timer ticks each second while there are conversations, and else hourly.
//!
//! Deadlines are compared with the wall clock on each tick, because timers stand still while the
//! computer sleeps.

use std::cmp::Reverse;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use conversation::ConversationId;
use engine::event::Notice;
use engine::time::elapsed;
use futures_util::FutureExt;
use host::blocking;
use jiff::Timestamp;

use crate::data_folder::DataFolder;
use crate::effects;
use crate::state::{Conversation, Core, events};

pub struct Upkeep {
    core: Arc<Core>,
    folder: Arc<DataFolder>,
    /// The size of the request bodies that conversations held at the last tick.
    body_bytes: AtomicUsize,
    /// The number of conversations that were in memory at the last tick.
    conversations: AtomicUsize,
}

impl Upkeep {
    pub fn new(core: Arc<Core>, folder: Arc<DataFolder>) -> Arc<Self> {
        Arc::new(Self { core, folder, body_bytes: 0.into(), conversations: 0.into() })
    }

    /// Ticks until the task is aborted. A panic costs only the tick in which it happens.
    pub async fn run(self: Arc<Self>) {
        loop {
            let wait = AssertUnwindSafe(self.tick()).catch_unwind().await.unwrap_or(TICK);
            _ = tokio::time::timeout(wait, self.core.wake_upkeep.notified()).await;
        }
    }

    /// Does the work that is due, and returns how long the next tick may wait.
    pub async fn tick(&self) -> Duration {
        let core = &self.core;
        core.reload_settings().await;
        // This comes before the storage's recovery, which would create the deleted files again.
        self.folder.stop_if_deleted().await;
        let mut conversations = core.conversations.all();
        conversations.sort_by_cached_key(|conversation| Reverse(conversation.lock().seen));
        let mut next =
            core.storage
                .maintenance
                .tick(core.now(), &core.settings.get().storage, || core.conversations.ids());
        let mut body_bytes = 0;
        for conversation in &conversations {
            if conversation.id.agent.is_none() && has_lost_its_client(conversation, core.now()) {
                effects::close_session(core, conversation);
            }
            let deadline = self.handle_timeout(conversation);
            next = deadline.map_or(next, |deadline| deadline.min(next));
            conversation.save(core).await;
            body_bytes += self.evict(conversation, deadline.is_some(), body_bytes);
        }
        core.accounts.save(&core.paths).await;
        let count = conversations.len();
        let fewer_bytes = body_bytes < self.body_bytes.swap(body_bytes, Relaxed);
        // A conversation that is evicted has closed its connections too, which frees buffers.
        let fewer_conversations = count < self.conversations.swap(count, Relaxed);
        if fewer_bytes || fewer_conversations {
            host::resources::return_freed_memory();
        }
        let wait = elapsed(core.now(), next);
        if conversations.is_empty() { wait.clamp(TICK, HOUR) } else { wait.clamp(TICK / 20, TICK) }
    }

    /// Deletes the settings files of background sessions that were removed, since no hook says so.
    pub async fn sweep_hourly(self: Arc<Self>) {
        while self.core.stopping.run_until_cancelled(tokio::time::sleep(HOUR)).await.is_some() {
            let (paths, clients) = (self.core.paths.clone(), self.core.clients);
            blocking(move || clients.iter().for_each(|client| client.sweep(&paths))).await;
        }
    }

    /// Takes up the sessions whose clients have outlived the last gateway. An idle client sends
    /// nothing, so the gateway would not learn of its session otherwise.
    pub async fn reopen_sessions(&self) {
        let (core, storage) = (&self.core, self.core.storage.clone());
        for session in blocking(move || storage.records.open_sessions()).await {
            let conversation = core.conversation(&ConversationId::main(session)).await;
            let status = conversation.status(core);
            if conversation.session.is_open() && status.sent_tokens > 0 {
                let notice = Notice::Restarted { summary_wanted: status.summary_wanted };
                events::announce(core, &conversation, notice.into());
            }
        }
    }

    /// Runs the conversation's idle work if that is due, and returns its next deadline.
    fn handle_timeout(&self, conversation: &Arc<Conversation>) -> Option<Timestamp> {
        let core = &self.core;
        let (is_busy, deadline) = conversation
            .inspect_machine(core, |machine, cx| (machine.is_busy(), machine.poll_timeout(cx)));
        if !is_busy && deadline.is_none_or(|deadline| deadline > core.now()) {
            return deadline;
        }
        let spent_today = core.storage.costs.spent_today(core.now()).map(|spending| spending.idle);
        effects::drive(core, conversation, |machine, cx| {
            machine.handle_timeout(spent_today, cx);
            machine.poll_timeout(cx)
        })
    }

    /// Frees the requests of a conversation that is not in use, and later the conversation itself.
    /// Returns the size of the request body that the conversation still holds.
    fn evict(
        &self,
        conversation: &Arc<Conversation>,
        has_idle_work: bool,
        held_bytes: usize,
    ) -> usize {
        let (is_open, is_main) = (conversation.session.is_open(), conversation.id.agent.is_none());
        let state = conversation.lock();
        let unused = elapsed(state.seen, self.core.now());
        let held = state.machine.held_request();
        let size = held.map_or(0, |request| request.history.request().body().size());
        let lifetime = match is_main {
            true if is_open && has_idle_work => Duration::MAX,
            true => HOUR,
            false if state.machine.turn_is_over() => KEEP_FINISHED_SUBAGENT,
            false => KEEP_SUBAGENT,
        };
        if state.machine.is_busy()
            || (size > 0 && unused <= lifetime && held_bytes + size <= MAX_BODY_BYTES)
        {
            return size;
        }
        drop(state);
        if size > 0 {
            effects::drive(&self.core, conversation, |machine, cx| machine.release_requests(cx));
        }
        // Subagents share what their main conversation has loaded of the session.
        let is_needed = is_main
            && (is_open || self.core.conversations.of_session(&conversation.id.session).len() > 1);
        if unused > GRACE && !is_needed && !conversation.awaits_save() {
            self.core.conversations.remove(&conversation.id);
        }
        0
    }
}

/// Whether the session is open, and its client has exited without running its last hook.
fn has_lost_its_client(conversation: &Conversation, now: Timestamp) -> bool {
    let is_abandoned = elapsed(conversation.lock().seen, now) > MAX_UNSEEN_CLIENT_SILENCE;
    let record = &conversation.session.lock().record;
    record.open && record.is_client_alive().map_or(is_abandoned, |is_alive| !is_alive)
}

const TICK: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);
/// How long a silent session stays open if its client's process cannot be seen.
const MAX_UNSEEN_CLIENT_SILENCE: Duration = Duration::from_hours(12);
/// How long a conversation that holds no request stays in memory.
const GRACE: Duration = Duration::from_mins(1);
const KEEP_SUBAGENT: Duration = Duration::from_mins(5);
const KEEP_FINISHED_SUBAGENT: Duration = Duration::from_secs(10);
/// The most memory that held request bodies may take. Beyond it, the least recently used
/// conversations lose theirs, and are parsed in full at their next request.
const MAX_BODY_BYTES: usize = 512 << 20;
