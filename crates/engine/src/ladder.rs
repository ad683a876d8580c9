//! What to send when the upstream rejects a rewritten request.
//!
//! Parts of the API's contract are unknown, so the best form is tried first, and each rejection
//! leads to a plainer one: signed, signed without old thinking, text, an earlier view.

use conversation::{Cause, History};

use crate::catalog::{Match, Placed, RAW, Reason};
use crate::lessons::Forms;

/// A view that is yet to be written.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub base: Option<Match>,
    pub signed: bool,
    pub drop_thinking: bool,
    pub reason: Reason,
}

impl Choice {
    /// The best way to swap a checkpoint in.
    pub fn swap(history: &History, base: Match, in_force: Option<&Placed>, forms: Forms) -> Self {
        let signed = base.checkpoint.signed && forms.signed;
        let follows = base.checkpoint.made_under == Some(in_force.map_or(RAW, |it| it.view.serial));
        let bound = base.checkpoint.source.binding == history.binding(base.cut);
        let drop_thinking = !(signed && follows && bound && forms.tail_thinking);
        Self { base: Some(base), signed, drop_thinking, reason: Reason::Swap }
    }

    /// The form that asks least of the upstream.
    pub fn text(base: Option<Match>, reason: Reason) -> Self {
        Self { base, signed: false, drop_thinking: true, reason }
    }
}

/// What a rejection leads to.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// The same summary in another form.
    Reform(Choice),
    /// No form of this summary is accepted.
    GoBack,
    /// The rewrite cannot have caused the error, so the client gets it.
    PassOn,
}

pub fn step_down(history: &History, sent: &Placed, signed: bool, cause: Cause) -> Step {
    let layout = sent.layout;
    let kept_from = if layout.drop_thinking { layout.place } else { layout.cut };
    let sent_thinking = history.has_thinking(kept_from..history.message_count());
    let plainer = Choice::text(sent.base.clone(), sent.view.reason);
    match cause {
        Cause::Thinking if sent_thinking => Step::Reform(Choice { signed, ..plainer }),
        // The wording of a binding error may change.
        Cause::Invalid if sent_thinking && signed => Step::Reform(Choice { signed, ..plainer }),
        Cause::Thinking | Cause::Invalid | Cause::Compaction if signed => Step::Reform(plainer),
        Cause::Thinking | Cause::Invalid if sent.base.is_some() => Step::GoBack,
        _ => Step::PassOn,
    }
}
