//! Whether any session is open, or working.

use std::time::Duration;

use engine::awake::Sessions;
use host::process::is_alive;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{Gateway, blocking, elapsed};

/// The clients that were running before this gateway. An idle one does not call in.
pub type Survivors = OnceCell<Mutex<Vec<u32>>>;

pub async fn sessions(gateway: &Gateway) -> Sessions {
    let paths = gateway.paths.clone();
    let find = || blocking(move || install::sessions::registered(&paths).into());
    let mut survivors = gateway.machine.survivors.get_or_init(find).await.lock();
    survivors.retain(|pid| is_alive(*pid));
    let mut sessions = Sessions::default();
    for conversation in gateway.conversations.all() {
        let state = conversation.lock();
        // From here on the gateway knows better.
        let pid = state.record.client.as_ref().and_then(|client| client.pid);
        survivors.retain(|it| !state.open || Some(*it) != pid);

        let quiet = elapsed(state.seen, gateway.now());
        // Without our hooks, or after a restart in mid-turn, only the requests are seen.
        let unhooked = state.prompted.is_none() && state.latest.is_some();
        let recent = unhooked && conversation.parent.is_none() && quiet < UNHOOKED_QUIET;
        let working = state.in_flight > 0 || recent || (state.working && quiet < MAX_TOOL_TIME);
        sessions.working |= working;
        sessions.open |= working || state.open;
        sessions.prompted = sessions.prompted.max(state.prompted);
    }
    sessions.open |= !survivors.is_empty();
    sessions
}

const UNHOOKED_QUIET: Duration = Duration::from_secs(10 * 60);
/// No hook tells of an interrupted turn, so one that has been silent for this long is over.
const MAX_TOOL_TIME: Duration = Duration::from_secs(30 * 60);
