//! Which events the user is shown in their client.
//!
//! A client shows a line only when it calls a hook, which may be hours after the event. So events
//! are queued, and each is checked against the conversation's state when it is about to be shown.

use config::compaction::Notices;
use jiff::Timestamp;

use crate::event::{EventKind, Notice, SummaryState};
use crate::machine::Status;

/// The lowest value of `compaction.notices` that shows this event.
pub fn level(kind: &EventKind, in_subagent: bool) -> Notices {
    match kind {
        EventKind::Swapped { .. } | EventKind::Failed { .. } if !in_subagent => Notices::Brief,
        EventKind::Note { notice, .. } if notice.is_none_or(needs_attention) => Notices::Brief,
        _ => Notices::All,
    }
}

/// Whether `older`, of the same conversation, is no longer worth showing once `newer` has happened.
pub fn supersedes(newer: &EventKind, older: &EventKind) -> bool {
    use EventKind::*;
    let changes_view = |kind: &EventKind| {
        matches!(
            kind,
            Swapped { .. } | Restored { .. } | NoLongerFits { .. } | ClientCompacted { .. }
        )
    };
    match older {
        Approaching { .. } | Started { .. } | Ready { .. } => !matches!(newer, Note { .. }),
        Failed { .. } => {
            matches!(newer, Failed { .. } | Ready { .. } | Held { .. } | Swapped { .. })
        }
        Note { notice: Some(Notice::ReplyBrokeOff), .. } => {
            matches!(newer, Started { .. } | Swapped { .. })
        }
        _ => older == newer || (changes_view(older) && changes_view(newer)),
    }
}

/// What to show now of an event that happened at `time`. `None` if it no longer holds.
pub fn current(kind: EventKind, time: Timestamp, status: &Status) -> Option<EventKind> {
    let Status { summary, sent_tokens: context, .. } = *status;
    let holds = match kind {
        EventKind::Approaching { .. } => {
            let threshold = status.threshold.filter(|threshold| context < *threshold)?;
            let is_quiet = matches!(summary, SummaryState::None | SummaryState::InForce);
            return is_quiet.then_some(EventKind::Approaching { context, threshold });
        }
        EventKind::Started { .. } => summary == SummaryState::Writing,
        EventKind::Ready { .. } => summary == SummaryState::Ready,
        // The next hook comes with the request that uses the held summary or passes it over.
        EventKind::Held { .. } => false,
        EventKind::Swapped { .. } => status.in_force.is_some() && summary != SummaryState::Restored,
        EventKind::Note { notice: Some(Notice::Restarted { summary_wanted }), .. } => {
            status.last_used <= time && status.summary_wanted == summary_wanted
        }
        _ => true,
    };
    holds.then_some(kind)
}

/// Whether the user may have to act on a notice. The others only say how the gateway has adapted.
fn needs_attention(notice: Notice) -> bool {
    matches!(
        notice,
        Notice::Halted
            | Notice::NearBodyLimit { .. }
            | Notice::Restarted { summary_wanted: true }
            | Notice::KeepWarmIgnored
            | Notice::Collided
            | Notice::Omitted { .. }
            | Notice::InferredTooLong { .. }
    )
}
