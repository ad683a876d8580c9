//! The parts of a machine that a request's steps may use.

use super::body_limit::BodyLimit;
use super::probe::Probes;
use super::rescue_bounds::RescueBounds;
use crate::machine::common::Common;
use crate::machine::idle::Idle;
use crate::machine::jobs::Jobs;
use crate::machine::schedule::Scheduler;

/// The parts that are lent to one request for one input. A request can start jobs, and only reads
/// the scheduler and the idle state. It cannot reach other requests.
pub struct Scope<'a, R> {
    pub common: &'a mut Common<R>,
    pub jobs: &'a mut Jobs<R>,
    pub rescue_bounds: &'a mut RescueBounds,
    pub probes: &'a mut Probes,
    pub body_limit: &'a mut BodyLimit,
    pub scheduler: &'a Scheduler,
    pub idle: &'a Idle,
}
