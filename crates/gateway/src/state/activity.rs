//! What the optional parts may read of a conversation. Each accessor takes its lock for a moment.

use std::sync::Arc;

use control::hook::ClientFacts;
use jiff::Timestamp;

use super::Call;
use super::Conversation;

#[derive(Clone, Copy, Debug)]
pub struct Activity {
    /// A hook has called, and the client's process is alive.
    pub open: bool,
    /// Between a prompt and the end of its turn. No hook reports an interrupted turn.
    pub working: bool,
    pub in_flight: u32,
    /// When a request, a hook or a command last came.
    pub last_seen: Timestamp,
    pub last_prompt: Option<Timestamp>,
    /// The client's process.
    pub pid: Option<u32>,
}

impl Conversation {
    pub fn activity(&self) -> Activity {
        let state = self.lock();
        Activity {
            open: state.open,
            working: state.working,
            in_flight: state.in_flight,
            last_seen: state.seen,
            last_prompt: state.prompted,
            pid: state.record.client.as_ref().and_then(|client| client.pid),
        }
    }

    /// `None` once the session has closed, or has been unused for long.
    pub fn last_request(&self) -> Option<Arc<Call>> {
        self.lock().latest.clone()
    }

    /// What the last hook said of the client.
    pub fn client(&self) -> Option<ClientFacts> {
        self.lock().record.client.clone()
    }
}
