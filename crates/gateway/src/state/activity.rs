//! Whether a conversation is in use, which handoffs and lid mode ask.

use jiff::Timestamp;

use super::{Conversation, SessionRecord};

#[derive(Clone, Copy, Debug)]
pub struct Activity {
    /// A hook has called, and the client's process is not known to have ended.
    pub open: bool,
    /// Whether a prompt has been typed and its turn has not ended. No hook reports an interrupted
    /// turn.
    pub working: bool,
    pub in_flight: usize,
    /// When a request, a hook or a command last came.
    pub last_seen: Timestamp,
    pub last_prompt: Option<Timestamp>,
    /// The client's process.
    pub pid: Option<u32>,
}

impl SessionRecord {
    /// `None` if no hook has named a process that the gateway could see, as from a container.
    pub fn is_client_alive(&self) -> Option<bool> {
        self.client_started.and(self.pid()).map(host::process::is_alive)
    }
}

impl Conversation {
    pub fn activity(&self) -> Activity {
        let state = self.lock();
        let session = self.session.lock();
        Activity {
            open: session.record.open && session.record.is_client_alive() != Some(false),
            working: session.working,
            in_flight: state.machine.requests_in_flight(),
            last_seen: state.seen,
            last_prompt: session.prompted,
            pid: session.record.pid(),
        }
    }
}
