//! The latest events of all conversations, for `status` and the dashboard.

use std::collections::VecDeque;

use control::Event;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Events(Mutex<VecDeque<Event>>);

impl Events {
    pub fn recent(&self) -> Vec<Event> {
        self.0.lock().iter().cloned().collect()
    }

    pub(super) fn push(&self, event: Event) {
        let mut events = self.0.lock();
        if events.len() == MAX_EVENTS {
            events.pop_front();
        }
        events.push_back(event);
    }
}

const MAX_EVENTS: usize = 100;
