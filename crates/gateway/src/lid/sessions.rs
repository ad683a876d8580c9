//! Whether any session is open, or working.

use std::time::Duration;

use engine::awake::Sessions;
use host::process::is_alive;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::LidMode;
use engine::time::elapsed;
use host::blocking;

/// The process ids of the clients that were running before this gateway, and that no hook has
/// reported since. An idle client runs no hook.
pub type EarlierClients = OnceCell<Mutex<Vec<u32>>>;

impl LidMode {
    pub(super) async fn sessions(&self) -> Sessions {
        let paths = self.core.paths.clone();
        let find = || blocking(move || install::sessions::registered(&paths).into());
        let earlier_clients = self.earlier_clients.get_or_init(find).await;
        let (mut sessions, mut reported) = (Sessions::default(), Vec::new());
        for conversation in self.core.conversations.all() {
            let activity = conversation.activity();
            if activity.open {
                reported.extend(activity.pid);
            }
            let quiet = elapsed(activity.last_seen, self.core.now());
            // Without our hooks, or after a restart in mid-turn, only its requests show that a
            // session works.
            let unhooked = activity.last_prompt.is_none()
                && conversation.id.agent.is_none()
                && conversation.latest_request().is_some();
            let working = activity.in_flight > 0
                || (unhooked && quiet < MAX_UNHOOKED_QUIET_TIME)
                || (activity.working && quiet < MAX_TOOL_TIME);
            sessions.working |= working;
            sessions.open |= working || activity.open;
            sessions.prompted = sessions.prompted.max(activity.last_prompt);
        }
        let mut earlier_clients = earlier_clients.lock();
        earlier_clients.retain(|pid| !reported.contains(pid) && is_alive(*pid));
        sessions.open |= !earlier_clients.is_empty();
        sessions
    }
}

const MAX_UNHOOKED_QUIET_TIME: Duration = Duration::from_secs(10 * 60);
/// No hook reports an interrupted turn, so one that has been silent for this long is over.
const MAX_TOOL_TIME: Duration = Duration::from_secs(30 * 60);
