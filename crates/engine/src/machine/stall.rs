//! Noticing that a context stays past its threshold with no summary on its way.

use crate::problem::Obstacle;

#[derive(Clone, Debug, Default)]
pub struct Stall {
    /// How many steps in a row have met an obstacle.
    steps: u32,
    /// What kept a summary from starting after the newest step.
    obstacle: Option<Obstacle>,
}

/// What a step has changed about the stall.
pub enum Change {
    None,
    Stalled(Obstacle),
    Resolved,
}

impl Stall {
    pub fn handle_obstacle(&mut self, obstacle: Obstacle) {
        self.obstacle = Some(obstacle);
    }

    /// Call this once for each step, after the attempt to start a summary.
    pub fn handle_step(&mut self) -> Change {
        let Some(obstacle) = self.obstacle.take() else {
            let was_stalled = std::mem::take(&mut self.steps) >= MIN_STEPS;
            return if was_stalled { Change::Resolved } else { Change::None };
        };
        self.steps += 1;
        if self.steps >= MIN_STEPS { Change::Stalled(obstacle) } else { Change::None }
    }
}

/// A wait of a step or two is ordinary.
const MIN_STEPS: u32 = 3;
