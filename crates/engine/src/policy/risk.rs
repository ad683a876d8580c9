//! What a conversation has saved so far, which bounds what its keep-warm reads may lose.

use serde::{Deserialize, Serialize};

use super::measurement::Measurement;
use crate::time::elapsed;

/// Rough running totals of a conversation's cost with the gateway and without it, in the dollars of
/// its billing. The ledger has the exact totals.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct RiskBudget {
    spent: f64,
    /// The cost without the gateway.
    alone: f64,
    /// The tokens that the gateway's summaries have taken out of what the client would send.
    removed: u64,
}

impl RiskBudget {
    /// `cached` is what the real cache held of this step. `swapped` says that the step is the first
    /// to carry a summary.
    pub fn handle_step(
        &mut self,
        step: &Measurement,
        last: Option<&Measurement>,
        cached: u64,
        swapped: bool,
    ) {
        let before = last.map_or(0, |last| last.context);
        let warm_alone = last.zip(step.lifetime).is_some_and(|(last, lifetime)| {
            elapsed(last.started, step.started) <= lifetime.duration()
        });
        let cached_alone = if warm_alone { before.saturating_add(self.removed) } else { 0 };
        if swapped {
            self.removed = self.removed.saturating_add(before.saturating_sub(step.context));
        }
        if step.context.saturating_add(self.removed) > step.client_limit {
            // The client would have compacted.
            self.removed = 0;
        }
        self.spent += step.dollars(cached);
        self.alone +=
            Measurement { context: step.context + self.removed, ..*step }.dollars(cached_alone);
    }

    pub fn pay(&mut self, dollars: f64) {
        self.spent += dollars;
    }

    /// The dollars that keep-warm reads may lose: what has been saved so far, and a small share of
    /// the conversation's cost. The odds can be wrong, and a user must not then be much worse off
    /// than without the gateway.
    pub fn at_risk(&self) -> f64 {
        self.alone * (1.0 + RISKED_SHARE) - self.spent
    }
}

const RISKED_SHARE: f64 = 0.045;
