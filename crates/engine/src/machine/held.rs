//! The client's requests that a machine keeps in memory, since its own requests are made from them.

use conversation::BYTES_PER_TOKEN;

use super::input::Ending;
use super::output::RequestId;
use crate::request::Request;
use crate::view::ResolvedView;

pub struct HeldRequests<R> {
    latest: Option<R>,
    answered: Option<Answered<R>>,
    /// The client's compaction request that went to the model, until the hook that follows it.
    compaction: Option<R>,
    /// The session has ended, and has sent no step since.
    is_closed: bool,
    /// The upstream did not count the last answered step, so its size was estimated from its bytes.
    is_uncounted: bool,
    /// The answered step has not been archived as it now stands.
    is_unarchived: bool,
}

/// A step whose reply has begun.
pub struct Answered<R> {
    pub id: RequestId,
    pub request: R,
    pub view: ResolvedView,
    /// `None` while the reply is arriving.
    pub ending: Option<Ending>,
}

impl<R: Request> HeldRequests<R> {
    pub fn new() -> Self {
        Self {
            latest: None,
            answered: None,
            compaction: None,
            is_closed: false,
            is_uncounted: false,
            is_unarchived: false,
        }
    }

    /// The newest step of the conversation.
    pub fn latest(&self) -> Option<&R> {
        self.latest.as_ref()
    }

    /// The newest step whose reply has begun. That step belongs to the current branch.
    pub fn answered(&self) -> Option<&Answered<R>> {
        self.answered.as_ref()
    }

    /// How the answered step ended. `None` while its reply is arriving.
    pub fn last_ending(&self) -> Option<Ending> {
        self.answered.as_ref()?.ending
    }

    pub fn compaction(&self) -> Option<&R> {
        self.compaction.as_ref()
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn is_uncounted(&self) -> bool {
        self.is_uncounted
    }

    /// The tokens for each byte of weight, if the upstream counted the answered step as `context`.
    pub fn tokens_per_weight(&self, context: Option<u64>) -> f64 {
        match self.answered.as_ref().zip(context) {
            Some((last, context)) => {
                context as f64 / last.view.full_weight(last.request.history()).max(1) as f64
            }
            None => 1.0 / BYTES_PER_TOKEN as f64,
        }
    }

    /// A step has come, which also shows that the session is open.
    pub fn handle_step(&mut self, request: R) {
        (self.latest, self.is_closed) = (Some(request), false);
    }

    /// Overflow has made this request in place of the newest step.
    pub fn replace_latest(&mut self, request: R) {
        self.latest = Some(request);
    }

    pub fn replace_answered(&mut self, answered: Option<Answered<R>>) {
        (self.answered, self.is_unarchived) = (answered, true);
    }

    /// Returns the answered step if it has yet to be archived, and takes it to be archived.
    pub fn take_unarchived(&mut self) -> Option<&Answered<R>> {
        self.answered.as_ref().filter(|_| std::mem::take(&mut self.is_unarchived))
    }

    pub fn replace_compaction(&mut self, request: Option<R>) -> Option<R> {
        std::mem::replace(&mut self.compaction, request)
    }

    /// Returns whether the step before this one was uncounted.
    pub fn replace_uncounted(&mut self, is_uncounted: bool) -> bool {
        std::mem::replace(&mut self.is_uncounted, is_uncounted)
    }

    /// A request has ended. Returns true if that request is the answered step.
    pub fn handle_end(&mut self, id: RequestId, ending: Ending) -> bool {
        let Some(last) = self.answered.as_mut().filter(|last| last.id == id) else { return false };
        last.ending = Some(ending);
        self.is_unarchived |= matches!(ending, Ending::TurnOver(_));
        true
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        self.release();
    }

    /// Lets go of the requests, and so of their bodies and credentials.
    pub fn release(&mut self) {
        (self.latest, self.answered, self.compaction) = (None, None, None);
    }
}
