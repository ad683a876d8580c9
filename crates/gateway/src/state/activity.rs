//! Whether a conversation is in use, for the optional parts.

use jiff::Timestamp;

use super::Conversation;

#[derive(Clone, Copy, Debug)]
pub struct Activity {
    /// A hook has called, and the client's process is alive.
    pub open: bool,
    /// Between a prompt and the end of its turn. No hook reports an interrupted turn.
    pub working: bool,
    pub in_flight: usize,
    /// When a request, a hook or a command last came.
    pub last_seen: Timestamp,
    pub last_prompt: Option<Timestamp>,
    /// The client's process.
    pub pid: Option<u32>,
}

impl Conversation {
    pub fn activity(&self) -> Activity {
        let state = self.lock();
        let session = self.session.lock();
        Activity {
            open: session.record.open && session.record.pid().is_none_or(host::process::is_alive),
            working: session.working,
            in_flight: state.machine.requests_in_flight(),
            last_seen: state.seen,
            last_prompt: session.prompted,
            pid: session.record.pid(),
        }
    }
}
