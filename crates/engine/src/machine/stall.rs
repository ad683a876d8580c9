//! Noticing that a context stays past its threshold with no summary on its way.

use crate::problem::Obstacle;

#[derive(Default)]
pub(super) struct Stall {
    /// How many replies in a row have met an obstacle.
    replies: u32,
    /// What kept a summary from starting after the newest reply.
    obstacle: Option<Obstacle>,
}

/// What a reply has changed.
pub(super) enum Change {
    None,
    Stalled(Obstacle),
    Resolved,
}

impl Stall {
    pub fn handle_obstacle(&mut self, obstacle: Obstacle) {
        self.obstacle = Some(obstacle);
    }

    /// Call it once for each reply, after the attempt to start a summary.
    pub fn handle_reply(&mut self) -> Change {
        let Some(obstacle) = self.obstacle.take() else {
            let was_stalled = std::mem::take(&mut self.replies) >= MIN_REPLIES;
            return if was_stalled { Change::Resolved } else { Change::None };
        };
        self.replies += 1;
        if self.replies >= MIN_REPLIES { Change::Stalled(obstacle) } else { Change::None }
    }
}

/// A wait of a step or two is ordinary.
const MIN_REPLIES: u32 = 3;
