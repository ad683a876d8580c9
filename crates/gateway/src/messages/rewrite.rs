//! A view, loaded and located, ready to be applied to a history.

use std::sync::Arc;

use conversation::History;
use conversation::view::{Layout, Script, ViewedRequest};
use engine::catalog::{Match, Placed, RAW, Reason};

use super::Call;
use crate::state::Shown;

/// The default is the client's own history.
#[derive(Clone, Default)]
pub struct Rewrite {
    pub placed: Option<Placed>,
    pub script: Arc<Script>,
}

impl Rewrite {
    pub fn serial(&self) -> u64 {
        self.placed.as_ref().map_or(RAW, |placed| placed.view.serial)
    }

    pub fn base(&self) -> Option<&Match> {
        self.placed.as_ref()?.base.as_ref()
    }

    pub fn layout(&self) -> Layout {
        self.placed.as_ref().map(|placed| placed.layout).unwrap_or_default()
    }

    pub fn reason(&self) -> Option<Reason> {
        self.placed.as_ref().map(|placed| placed.view.reason)
    }

    pub fn shown(&self) -> Shown {
        Shown {
            serial: self.serial(),
            checkpoint: self.base().map(|base| base.checkpoint.key),
            restored: self.reason() == Some(Reason::Restore),
        }
    }

    /// The view of a request's first `count` messages.
    pub fn of<'a>(&'a self, call: &'a Call, count: usize) -> ViewedRequest<'a> {
        let Call { headers, history, .. } = call;
        ViewedRequest { headers, history, script: &self.script, layout: self.layout(), count }
    }

    /// About how many bytes of text take as many tokens as that view's whole prompt.
    pub fn weight(&self, history: &History, count: usize) -> u64 {
        history.head_weight() + self.script.weight() + history.weight(self.layout().cut..count)
    }

    /// About the size of its messages on the wire.
    pub fn bytes(&self, history: &History, count: usize) -> u64 {
        self.script.weight() + history.bytes(self.layout().cut..count)
    }
}
