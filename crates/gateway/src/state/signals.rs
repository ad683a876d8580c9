//! Typed events from the core to the optional parts. The core does not know who listens.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::ClientRequest;

#[derive(Default)]
pub struct Signals {
    /// Emit this before the conversation drops its last request. Then a subscriber
    /// that finds no request in the conversation is sure to find it in its queue.
    pub session_closed: Signal<SessionClosed>,
}

/// A session has ended, or its client is gone.
#[derive(Clone)]
pub struct SessionClosed {
    pub session: String,
    /// It holds a credential and a whole history, so a subscriber keeps only what it needs.
    pub last_request: Option<Arc<ClientRequest>>,
}

/// Each subscriber gets every event, in order.
pub struct Signal<T>(Mutex<Vec<UnboundedSender<T>>>);

impl<T: Clone> Signal<T> {
    pub fn subscribe(&self) -> UnboundedReceiver<T> {
        let (sender, receiver) = unbounded_channel();
        self.0.lock().push(sender);
        receiver
    }

    /// It never waits and runs no subscriber's code, so it may be called under any lock.
    pub fn emit(&self, event: T) {
        self.0.lock().retain(|subscriber| subscriber.send(event.clone()).is_ok());
    }
}

impl<T> Default for Signal<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
