//! A view on its way to being sent: chosen, planned, and resolved.

use std::sync::Arc;

use conversation::Digest;
use conversation::view::{InsertedMessages, Layout};

use crate::catalog::{LocatedView, Match, RAW, Reason, View};
use crate::history::HistoryIndex;
use crate::inheritance::Inherited;
use crate::quirks::Forms;

/// A view whose inserted messages are yet to be written.
#[derive(Clone, Debug)]
pub struct ViewPlan {
    pub located: LocatedView,
    pub signed: bool,
    /// What the view restates beside the client's own summary, in place of a summary of ours.
    pub inherited: Option<Inherited>,
    /// Whether the view is stored. A side request's view is not, so that it leaves no trace.
    pub is_stored: bool,
}

/// A view that is ready to be sent. The default is the client's own history.
#[derive(Clone, Debug, Default)]
pub struct ResolvedView {
    pub located: Option<LocatedView>,
    pub inserted: Arc<InsertedMessages>,
}

impl ResolvedView {
    pub fn new(located: LocatedView, inserted: Arc<InsertedMessages>) -> Self {
        Self { located: Some(located), inserted }
    }

    pub fn key(&self) -> Option<Digest> {
        self.located.as_ref().map(|located| located.view.key)
    }

    pub fn serial(&self) -> u64 {
        self.located.as_ref().map_or(RAW, |located| located.view.serial)
    }

    pub fn base(&self) -> Option<&Match> {
        self.located.as_ref()?.base.as_ref()
    }

    pub fn layout(&self) -> Layout {
        self.located.as_ref().map(|located| located.layout).unwrap_or_default()
    }

    pub fn reason(&self) -> Option<Reason> {
        self.located.as_ref().map(|located| located.view.reason)
    }

    /// About how many bytes of text take as many tokens as the whole prompt in this view.
    pub fn full_weight(&self, history: &impl HistoryIndex) -> u64 {
        let kept = history.weight(self.layout().cut..history.message_count());
        history.head_weight() + self.inserted.weight() + kept
    }

    /// Whether an upstream can truly have counted the prompt in this view as `tokens`. The bounds
    /// are wide: deferred tools and old thinking may count for nothing, and a server's own tools add
    /// pages that the request does not hold.
    pub fn can_have_tokens(&self, history: &impl HistoryIndex, tokens: u64) -> bool {
        let weight = self.full_weight(history);
        let least = (weight - history.head_weight()) / MAX_BYTES_PER_TOKEN;
        (least.max(1)..=weight + MAX_HIDDEN_TOKENS).contains(&tokens)
    }

    /// About the size on the wire of this view of the first `count` messages.
    pub fn bytes(&self, history: &impl HistoryIndex, count: usize) -> u64 {
        let images = self.inserted.images_from.iter().map(|at| history.bytes(*at..at + 1));
        self.inserted.weight() + images.sum::<u64>() + history.bytes(self.layout().cut..count)
    }
}

/// What a new view is to be.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ViewChoice {
    pub base: Option<Match>,
    pub signed: bool,
    pub drop_thinking: bool,
    pub inherited: Option<Inherited>,
    pub reason: Reason,
}

impl ViewChoice {
    /// The best way to swap a checkpoint in. The tail's thinking is valid only behind a signed
    /// summary of the very bytes that it followed.
    pub fn swap(
        history: &impl HistoryIndex,
        base: Match,
        in_force: &ResolvedView,
        forms: Forms,
    ) -> Self {
        let signed = base.checkpoint.signed && forms.signed;
        let keeps_thinking = signed
            && forms.tail_thinking
            && base.checkpoint.made_under == Some(in_force.serial())
            && base.checkpoint.source.binding == history.binding(base.cut);
        let drop_thinking = !(keeps_thinking || forms.stale_thinking);
        Self { base: Some(base), signed, drop_thinking, inherited: None, reason: Reason::Swap }
    }

    /// The text form without thinking, which asks least of the upstream.
    pub fn text(base: Option<Match>, reason: Reason) -> Self {
        Self { base, signed: false, drop_thinking: true, inherited: None, reason }
    }

    /// Plans the view so that it begins with the request that has this history.
    pub fn plan(self, history: &impl HistoryIndex, serial: u64, is_stored: bool) -> ViewPlan {
        // The signed form puts the carried state after the last turn, which would split a reply.
        let needs_text = self.signed && history.is_mid_reply(history.message_count());
        let Self { base, signed, drop_thinking, inherited, reason } =
            if needs_text { Self::text(self.base, self.reason) } else { self };
        let checkpoint = base.as_ref().map(|base| base.checkpoint.key);
        let view = Arc::new(View::new(history, serial, checkpoint, drop_thinking, reason));
        let cut = base.as_ref().map_or(0, |base| base.cut);
        let layout = Layout { cut, start_index: history.message_count(), drop_thinking };
        ViewPlan { located: LocatedView { view, base, layout }, signed, inherited, is_stored }
    }
}

const MAX_BYTES_PER_TOKEN: u64 = 24;
const MAX_HIDDEN_TOKENS: u64 = 200_000;
