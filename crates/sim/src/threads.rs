//! Message threads: the server keeps the history, and the client sends only what is new.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use crate::digest::Digest;
use crate::error::{Checked, require};
use crate::request::{Thread, Tool};
use crate::{ApiError, Block, Message, Request};

/// By the id of the reply that each one ends with.
#[derive(Default)]
pub(crate) struct Threads(HashMap<String, Stored>);

/// Held for as long as a reply is being sent.
pub(crate) type Sending = Arc<()>;

struct Stored {
    expires: SystemTime,
    fingerprint: (Digest, Digest, &'static str),
    system: Arc<Vec<Block>>,
    tools: Vec<Arc<Tool>>,
    messages: Vec<Arc<Message>>,
    continuation: Option<Weak<()>>,
}

impl Threads {
    /// Puts the stored history in front of a continuation's messages.
    pub fn expand(&mut self, request: &mut Request, now: SystemTime) -> Checked {
        let Some(Thread::Continue { previous_message_id }) = &request.params.thread else {
            return Ok(());
        };
        self.0.retain(|_, stored| stored.expires > now);
        let stored = self.0.get(previous_message_id).ok_or_else(|| {
            ApiError::new(404, "thread: no such thread").with_code("thread_not_found")
        })?;
        require!(
            stored.continuation.as_ref().is_none_or(|sending| sending.strong_count() == 0),
            code "thread_continue_in_flight",
            "thread: a continuation of this message is under way"
        );
        require!(
            stored.continuation.is_none(),
            code "thread_already_continued",
            "thread: this message has been continued already"
        );
        if request.system_prompt().is_empty() {
            request.system = stored.system.clone();
        }
        if request.tools.is_empty() {
            request.tools.clone_from(&stored.tools);
        }
        require!(
            fingerprint(request) == stored.fingerprint,
            code "thread_fingerprint_mismatch",
            "thread: the request does not match the thread"
        );
        request.messages.splice(..0, stored.messages.iter().cloned());
        Ok(())
    }

    pub fn store(
        &mut self,
        request: &Request,
        (id, reply): (String, Message),
        sending: &Sending,
        now: SystemTime,
    ) {
        if let Some(Thread::Continue { previous_message_id }) = &request.params.thread
            && let Some(previous) = self.0.get_mut(previous_message_id)
        {
            previous.continuation = Some(Arc::downgrade(sending));
        }
        let stored = Stored {
            expires: now + Duration::from_secs(300),
            fingerprint: fingerprint(request),
            system: request.system.clone(),
            tools: request.tools.clone(),
            messages: request.messages.iter().map(unmarked).chain([Arc::new(reply)]).collect(),
            continuation: None,
        };
        self.0.insert(id, stored);
    }
}

fn fingerprint(request: &Request) -> (Digest, Digest, &'static str) {
    (request.login.account, request.head(), request.spec.id)
}

/// Markers in the stored history must not count against those of later requests.
fn unmarked(message: &Arc<Message>) -> Arc<Message> {
    if message.blocks.iter().all(|block| block.marker.is_none()) {
        return message.clone();
    }
    let mut copy = Message::clone(message);
    copy.blocks.iter_mut().for_each(|block| block.marker = None);
    Arc::new(copy)
}
