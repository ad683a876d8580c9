//! Deciding what goes to the archive, and what is known to have gone upstream.
//!
//! A step is archived when its turn ends. A step in mid-turn is archived only if no later step will
//! stand for it, so the archive learns exactly which upstream and account has had which messages.

use super::common::Common;
use super::context::Context;
use super::input::Ending;
use super::output::{Appendix, Archival, Effect};
use crate::history::HistoryIndex;
use crate::request::Request;

/// Archives the last answered step, unless that has been done.
pub fn archive_last_step<R: Request + Clone>(common: &mut Common<R>, cx: &Context) {
    let Some(last) = common.held.take_unarchived() else { return };
    if cx.is_off() || cx.session.is_forgotten {
        return;
    }
    let history = last.request.history();
    let reply = last.ending.and_then(Ending::fingerprint);
    let archival = Archival {
        next_turn: reply.map(|reply| history.content_end().then(reply)),
        sent_from: Some(last.view.layout().cut),
        appendix: matches!(last.ending, Some(Ending::TurnOver(_))).then_some(Appendix::Reply),
        ..Archival::new(last.request.clone(), history.message_count())
    };
    common.effects.push(Effect::Archive(archival));
}
