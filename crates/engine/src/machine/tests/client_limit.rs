use super::*;

/// A 200k window, with a client whose compaction can be put off. Its steps are minutes apart.
fn small_window() -> Session {
    let mut session = Session::new();
    session.facts.model.window = 200_000;
    session.env.session.client_defers = true;
    session.turn(20_000);
    session
}

impl Session {
    fn defers(&mut self) -> bool {
        let result = self.machine.handle_hook(Hook::Compacting, &mut self.env.cx());
        matches!(result, HookResult::Defer)
    }

    /// Grows to `context`, and then stands still, so that its pace is zero.
    fn reach(&mut self, context: u64) -> Option<Action> {
        let grown = self.wait(100).turn(context);
        grown.or(self.wait(100).turn(context))
    }
}

#[test]
fn the_room_above_the_clients_limit_is_used_until_it_is_gone() {
    let mut session = small_window();
    for context in (30_000..=168_000).step_by(2_000) {
        assert!(!session.wait(100).summarises_at(context));
    }
    assert!(session.defers());
    assert!(session.wait(100).summarises_at(170_000));
    session.reach(190_000);
    assert!(session.defers());
    session.reach(198_000);
    assert!(!session.defers());
    session.write();
    assert!(session.defers(), "the next request carries the summary");
}

#[test]
fn a_compaction_that_may_follow_an_error_is_never_put_off() {
    let mut session = small_window();
    session.history.push(REPLY, 300_000);
    let (id, _) = session.begin();
    let too_long = Cause::TooLong(Some(Excess { tokens: 320_000, window: 200_000 }));
    let next =
        session.machine.handle_rejection(id, rejection(400, too_long), &mut session.env.cx());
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
    session.reach(66_000);
    assert!(session.defers());
    session.reach(68_000);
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
    assert_eq!(session.threshold(), 170_000);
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
        let step = session.facts;
        session.facts.account.key ^= key;
        session.facts.class = Class::Compaction { instructed: false };
        session.facts.is_auto_compaction = true;
        session.begin();
        let limit = session.machine.client_limit(step, &session.env.cx());
        assert_eq!(limit < 200_000, is_learned);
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
