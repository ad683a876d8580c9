use super::*;

/// A 200k window, with a client whose compaction can be put off. Its steps are minutes apart.
fn small_window() -> Session {
    let mut session = Session::with_threshold(400_000);
    session.facts.model.window = 200_000;
    session.env.session.client_defers = true;
    session.turn(20_000);
    session
}

impl Session {
    fn defers(&mut self) -> bool {
        let result = self.machine.handle_hook(COMPACTING, &mut self.env.cx());
        matches!(result, HookResult::Defer)
    }

    /// Grows to `context`, and then stands still, so that its pace is zero.
    fn reach(&mut self, context: u64) -> Option<Action> {
        let grown = self.wait(100).turn(context);
        grown.or(self.wait(100).turn(context))
    }

    /// One more step of a tool loop.
    fn step(&mut self, context: u64) {
        self.wait(100).request(context, TOOL_CALL);
    }

    /// Sends the client's automatic compaction, and leaves it unanswered.
    fn begin_compaction(&mut self) -> RequestId {
        let step = self.facts;
        self.facts.class = Class::Compaction { instructed: false };
        self.facts.is_auto_compaction = true;
        let (id, _) = self.begin();
        self.facts = step;
        id
    }

    /// Ends the client's compaction, and sends the first step of the history that it leaves.
    fn finish_compaction(&mut self, id: RequestId) {
        self.machine.handle_end(id, TURN_OVER, &mut self.env.cx());
        (self.history, self.context) = (SyntheticHistory::new(1), 0);
        self.turn(20_000);
    }

    fn client_limit(&mut self) -> u64 {
        self.machine.common.client_limit(self.facts, &self.env.cx())
    }
}

#[test]
fn the_room_above_the_clients_limit_is_used_until_it_is_gone() {
    let mut session = small_window();
    for context in (30_000..=158_000).step_by(2_000) {
        assert!(!session.wait(100).summarises_at(context));
    }
    assert!(session.wait(100).summarises_at(160_000));
    session.reach(179_000);
    assert!(session.defers());
    session.reach(179_000);
    session.reach(181_000);
    assert!(session.defers(), "the next step waits for the summary");
    session.finish(FAILED);
    assert!(!session.defers(), "less than 20k is left for the reply");
}

#[test]
fn results_that_leave_no_room_for_the_reply_wait_for_the_summary_or_have_the_client_compact() {
    for is_written in [true, false] {
        let mut session = small_window();
        session.reach(158_000);
        assert!(session.defers());
        session.history.push(REPLY, 27_000);
        let (id, next) = session.begin();
        assert!(matches!(next, Next::Wait), "{next:?}");
        session.finish(if is_written { Ok(draft(1_000, true)) } else { FAILED });
        let next = session.machine.poll_request(id, &mut session.env.cx());
        match session.prepare(id, next) {
            Next::Send { view, .. } => assert!(is_written && view.base().is_some()),
            Next::Refuse(LocalError::TooLong { .. }) => {
                session.machine.handle_end(id, Ending::Failed, &mut session.env.cx());
                assert!(!is_written && !session.defers());
            }
            next => panic!("{next:?}"),
        }
    }
}

#[test]
fn beside_a_hook_of_the_users_only_the_precompute_is_blocked() {
    let mut session = small_window();
    session.env.session.client_defers = false;
    session.env.session.client_sends_when_blocked = true;
    session.step(144_000);
    assert!(session.defers());
    session.step(146_000);
    assert!(!session.defers(), "a second ask in one tool loop comes at the limit");
    session.reach(168_000);
    assert!(!session.defers());
}

#[test]
fn a_compaction_that_may_follow_an_error_is_never_put_off() {
    let mut session = small_window();
    session.history.push(REPLY, 300_000);
    let (id, _) = session.begin();
    let too_long = Cause::TooLong(Some(Excess { tokens: 320_000, window: 200_000 }));
    let next =
        session.machine.handle_rejection(id, rejection(400, too_long), &mut session.env.cx());
    session.machine.handle_end(id, Ending::Failed, &mut session.env.cx());
    assert!(matches!(next, Next::PassError) && !session.defers());
}

#[test]
fn without_summaries_of_ours_the_client_compacts_at_its_own_limit() {
    let mut session = small_window();
    session.env.session.off = true;
    assert!(!session.defers());

    let mut session = small_window();
    for _ in 0..2 {
        assert!(session.wait(600).summarises_at(175_000) && session.defers());
        session.finish(FAILED);
    }
    assert!(!session.defers());
    session.reach(60_000);
    assert_eq!(session.threshold(), 137_000);
}

#[test]
fn a_limit_that_the_hook_shows_holds_across_a_restart_until_the_client_passes_it() {
    let mut session = small_window();
    session.facts.model.window = 1_000_000;
    session.step(66_000);
    for context in [68_000, 68_000] {
        assert!(session.defers());
        session.step(context);
    }
    // The client's reserve above that, less a quarter.
    assert_eq!(session.threshold(), 75_750);
    session.restart();
    session.reach(70_000);
    assert_eq!(session.threshold(), 75_750);
    session.reach(74_000);
    assert!(session.threshold() >= 200_000);
}

#[test]
fn the_size_after_a_swap_is_not_taken_for_the_clients_limit() {
    let mut session = small_window();
    session.reach(175_000);
    assert!(session.defers());
    session.swap_to(40_000);
    session.reach(40_000);
    assert_eq!(session.threshold(), 160_000);
}

#[test]
fn near_the_window_a_summary_is_cut_early_enough_to_fit() {
    let mut session = small_window();
    session.reach(100_000);
    assert!(session.wait(10).summarises_at(197_000));
    let JobStep::Ask(plan) = session.ask() else { panic!("no request for a summary") };
    assert_eq!(plan.tokens, 100_000);
}

#[test]
fn what_is_added_during_a_summary_counts_as_its_verbatim_tail() {
    for (seconds_a_step, tail) in [(100, 8_000), (10, 0)] {
        let mut session = Session::with_threshold(150_000);
        for context in (20_000..=150_000).step_by(2_000) {
            session.wait(seconds_a_step).turn(context);
        }
        let JobStep::Ask(plan) = session.ask() else { panic!("no request for a summary") };
        assert_eq!(150_000 - plan.tokens, tail);
    }
}

#[test]
fn a_compaction_after_a_change_of_model_teaches_nothing_of_the_old_one() {
    for (key, is_learned) in [(0, true), (1, false)] {
        let mut session = Session::new();
        session.turn(180_000);
        session.facts.account.key ^= key;
        let compaction = session.begin_compaction();
        session.facts.account.key ^= key;
        session.finish_compaction(compaction);
        assert_eq!(session.client_limit() < 200_000, is_learned);
    }
}

#[test]
fn the_clients_idle_compaction_is_put_off_and_teaches_no_limit() {
    let mut session = small_window();
    session.reach(60_000);
    session.env.session.client_defers = false;
    assert!(session.wait(54 * 60).defers());
    assert!(session.reach(62_000).is_none() && session.reach(90_000).is_none());
}

#[test]
fn claude_codes_precompute_is_blocked_in_each_turn_and_teaches_no_limit() {
    let mut session = small_window();
    session.step(144_000);
    for context in [145_000, 146_000, 147_000] {
        // The client asks after the reply that passes its mark, and again beside the next prompt.
        assert!(session.defers());
        session.wait(100).turn(context);
        session.history.push(REPLY, 0);
        let (id, _) = session.begin();
        assert!(session.defers(), "a step under way is no step that has failed");
        session.answer(id, context, TOOL_CALL);
        session.step(context);
    }
    assert_eq!((session.client_limit(), session.threshold()), (167_000, 160_000));
}

#[test]
fn a_compaction_that_runs_beside_the_steps_teaches_no_limit() {
    for step_comes_first in [false, true] {
        let mut session = Session::new();
        session.step(177_000);
        let limit = session.client_limit();
        let early = (!step_comes_first).then(|| session.begin_compaction());
        session.history.push(REPLY, 1_000);
        let (step, _) = session.begin();
        for event in [ReplyEvent::Accepted(None), ReplyEvent::Usage(178_000)] {
            session.machine.handle_reply(step, event, &mut session.env.cx());
        }
        let compaction = early.unwrap_or_else(|| session.begin_compaction());
        session.machine.handle_end(step, TOOL_CALL, &mut session.env.cx());
        session.finish_compaction(compaction);
        assert_eq!(session.client_limit(), limit);
    }
}

#[test]
fn once_the_window_has_cut_a_reply_the_client_compacts_at_its_own_limit() {
    let mut session = small_window();
    session.reach(170_000);
    assert!(session.defers());
    session.machine.common.auto_compaction.handle_reply_cut_by_window();
    assert!(!session.defers());
    session.restart();
    session.reach(60_000);
    assert_eq!(session.threshold(), 137_000);
}
