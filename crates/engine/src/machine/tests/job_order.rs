//! The order in which a job runs the user's hooks, takes a slot and a server, and asks.

use super::*;
use crate::server::Description;

impl Session {
    fn job_event(&mut self, job: JobId, event: JobEvent) {
        self.machine.handle_job_event(job, event, &mut self.env.cx());
    }

    /// A session with hooks, whose request does not fit and waits for its first piece.
    fn waiting_for_a_piece() -> (Self, RequestId) {
        let mut session = Self::outgrown([10_000; 40]);
        session.env.session.can_run_hooks = true;
        let (id, next) = session.begin();
        assert!(matches!(session.reject_too_long(id, next), Next::Wait));
        (session, id)
    }
}

fn hooks_say(blocks: bool, instructions: &str) -> JobEvent {
    JobEvent::HooksEnded(HookOutput { blocks, instructions: instructions.into() })
}

#[test]
fn a_background_job_waits_for_the_hooks_then_a_slot_then_a_serial_server() {
    let mut session = Session::new();
    session.env.session.can_run_hooks = true;
    let local = Description { window: None, is_local: true };
    session.env.quirks.servers.handle_description(session.facts.served, local);
    session.turn(400_000);
    let job = session.jobs[0];
    assert!(matches!(session.poll_job(), JobStep::RunHooks { trigger: Trigger::Size, .. }));
    assert!(matches!(session.poll_job(), JobStep::Wait));
    session.job_event(job, hooks_say(false, "mind the build"));
    assert!(matches!(session.poll_job(), JobStep::AcquireSlot));
    assert!(matches!(session.poll_job(), JobStep::Wait));
    session.job_event(job, JobEvent::SlotAcquired);
    assert!(matches!(session.poll_job(), JobStep::AcquireServer(_)));
    assert!(matches!(session.poll_job(), JobStep::Wait));
    session.job_event(job, JobEvent::ServerAcquired);
    let JobStep::Ask(plan) = session.poll_job() else { panic!("the job does not ask") };
    assert_eq!(plan.hook_instructions, "mind the build");
    assert!(matches!(session.poll_job(), JobStep::Wait));
}

#[test]
fn a_hook_that_blocks_ends_the_job_before_it_asks() {
    let mut session = Session::new();
    session.env.session.can_run_hooks = true;
    session.turn(400_000);
    session.poll_job();
    session.job_event(session.jobs[0], hooks_say(true, ""));
    assert!(matches!(session.ask(), JobStep::Done));
    session.action();
    assert!(matches!(session.events.last(), Some(EventKind::Failed { remedy: None, .. })));
}

#[test]
fn a_job_that_a_request_waits_for_asks_at_once_and_a_late_block_stops_it() {
    let (mut session, _) = Session::waiting_for_a_piece();
    assert!(matches!(session.poll_job(), JobStep::RunHooks { .. }));
    assert!(matches!(session.poll_job(), JobStep::AcquireSlot));
    assert!(matches!(session.poll_job(), JobStep::Ask(_)));
    session.job_event(session.jobs[0], hooks_say(true, ""));
    assert!(matches!(session.poll_job(), JobStep::Done));
}

#[test]
fn the_hooks_run_once_for_all_pieces_of_a_rescue() {
    let (mut session, id) = Session::waiting_for_a_piece();
    let first = session.jobs[0];
    session.poll_job();
    session.write();
    session.job_event(first, hooks_say(false, "mind the build"));
    assert!(matches!(session.machine.poll_request(id, &mut session.env.cx()), Next::Wait));
    session.action();
    let JobStep::Ask(plan) = session.ask() else { panic!("the hooks run again") };
    assert_eq!(plan.hook_instructions, "mind the build");
}
