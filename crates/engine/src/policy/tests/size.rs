use super::*;

#[test]
fn warns_once_and_then_summarises_once() {
    let mut session = Session::with_threshold(400_000);
    assert_eq!(session.turn(299_999), None);
    assert_eq!(session.turn(300_000), Some(Action::Warn { context: 300_000, threshold: 400_000 }));
    assert_eq!(session.turn(399_999), None);
    assert_eq!(session.turn(400_000), Some(BY_SIZE));
    assert_eq!(session.turn(410_000), None);
    assert_eq!(session.swap_to(50_000), None);
    assert!(matches!(session.wait(600).turn(300_000), Some(Action::Warn { .. })));
}

#[test]
fn auto_rises_with_growth_and_falls_with_the_read_price_within_its_bounds() {
    let threshold = |growth: u64, model: &str| {
        let mut session = Session::new();
        session.reply.model = Models::default().get(model, false);
        session.turn(20_000);
        session.wait(600).turn(20_000 + growth);
        session.threshold()
    };
    assert_eq!(threshold(1_000, "claude-opus-5-5"), 200_000);
    // 42k + sqrt(2 * 15k * $0.376 / $0.20 a million)
    assert_eq!(threshold(15_000, "claude-opus-5-5") / 1_000, 279);
    assert!(threshold(15_000, "claude-opus-5") < 250_000);
    assert_eq!(threshold(100_000, "claude-opus-5-5"), 400_000);
}

#[test]
fn the_window_and_the_clients_own_limit_lower_any_threshold() {
    let mut session = Session::with_threshold(400_000);
    session.reply.model.window = 200_000;
    assert_eq!(session.turn(127_000), Some(NEEDED));

    let mut session = Session::new();
    session.reply.client_limit = Some(167_000);
    assert_eq!(session.turn(127_000), Some(NEEDED));
}

#[test]
fn a_growing_session_starts_earlier_by_what_it_adds_during_a_summary() {
    let mut session = Session::new();
    session.reply.model.window = 200_000;
    session.turn(20_000);
    session.wait(10).turn(45_000);
    assert_eq!(session.threshold(), 102_000);
    session.wait(86).turn(45_000);
    assert_eq!(session.threshold(), 127_000);
}

/// Summaries take from 0 to 2 requests, in loops from very fast to slow.
#[test]
fn loops_stay_within_any_window_without_summarising_at_every_step() {
    for window in [20_000, 50_000, 200_000, 1_000_000] {
        for (seconds, lag) in [(0, 0), (0, 2), (1, 1), (20, 2), (600, 0)] {
            let mut session = Session::new();
            session.reply.model.window = window;
            let (left, step) = (window / 5, window / 25);
            let (mut context, mut summaries, mut writing) = (left, 0, None);
            for index in 0..300 {
                session.now += Duration::from_millis(5 + seconds * 1_000);
                if let Some((_, covers)) = writing.take_if(|(ready, _)| *ready < index) {
                    session.finish(WRITTEN);
                    session.policy.handle_swap(session.now);
                    context = left + context - covers;
                }
                context += step;
                assert!(context < session.reply.limit(), "{window} {seconds} {lag}: {context}");
                if let Some(Action::Summarise { .. }) = session.request(context, Ending::ToolCall) {
                    assert_eq!(writing.replace((index + lag, context)), None);
                    summaries += 1;
                }
            }
            assert!(summaries <= 75, "{window} {seconds} {lag}: {summaries}");
        }
    }
}

#[test]
fn bytes_or_media_trigger_too_but_not_again_for_what_a_swap_left() {
    let mut session = Session::new();
    session.reply.fill = 0.8;
    assert_eq!(session.turn(30_000), Some(NEEDED));
    assert_eq!(session.swap_to(29_000), None);
    session.reply.fill = 0.9;
    assert_eq!(session.turn(29_500), Some(NEEDED));
}

#[test]
fn the_least_interval_holds_until_the_window_is_near() {
    let after_one = || {
        let mut session = Session::with_threshold(100_000);
        session.rules.min_interval = Duration::from_secs(1_800);
        session.turn(100_000);
        session.swap_to(30_000);
        session
    };
    let mut session = after_one();
    assert!(!session.wait(1_798).summarises_at(150_000));
    assert!(session.wait(1).summarises_at(150_000));
    assert_eq!(after_one().turn(930_000), Some(NEEDED));
}

#[test]
fn failures_back_off_and_less_so_near_the_window() {
    for (context, waits) in [(400_000, [300, 600, 1_200]), (930_000, [5, 10, 20])] {
        let mut session = Session::new();
        assert!(session.summarises_at(context));
        for wait in waits {
            session.finish(Outcome::Failed);
            assert!(!session.wait(wait - 1).summarises_at(context));
            assert!(session.wait(1).summarises_at(context));
        }
        session.swap_to(30_000);
        assert!(session.wait(100).summarises_at(context));
        session.finish(Outcome::Failed);
        assert!(session.wait(waits[0]).summarises_at(context));
    }
}

#[test]
fn summaries_that_the_upstream_refuses_back_off_too() {
    let mut session = Session::new();
    assert!(session.summarises_at(400_000));
    for wait in [300, 600] {
        session.finish(WRITTEN);
        session.policy.handle_swap(session.now);
        session.finish(Outcome::Rejected);
        assert!(!session.wait(wait - 1).summarises_at(400_000));
        assert!(session.wait(1).summarises_at(400_000));
    }
}

#[test]
fn a_request_from_before_the_swap_starts_nothing() {
    let mut session = Session::new();
    session.turn(400_000);
    let stale = Reply { started: session.wait(5).now, context: 410_000, ..session.reply };
    session.wait(5).finish(WRITTEN);
    session.policy.handle_swap(session.now);
    session.policy.handle_reply(stale);
    session.policy.handle_manual(session.now);
    assert_eq!(session.policy.poll(session.now, &session.rules), None);
    assert_eq!(session.turn(50_000), Some(MANUAL));
}

#[test]
fn what_a_summary_could_not_remove_is_not_summarised_again() {
    let mut session = Session::with_threshold(30_000);
    session.turn(60_000);
    assert_eq!(session.swap_to(45_000), None);
    assert!(!session.summarises_at(59_000));
    assert!(session.summarises_at(60_000));

    session.finish(Outcome::SavedLittle);
    assert!(!session.wait(3_600).summarises_at(79_000));
    assert!(session.summarises_at(80_000));
}

#[test]
fn a_long_tail_is_worth_another_summary_at_once() {
    let mut session = Session::with_threshold(100_000);
    session.turn(100_000);
    session.turn(190_000);
    assert_eq!(session.swap_to(120_000), Some(BY_SIZE));
}

#[test]
fn a_rewind_is_not_taken_for_what_a_summary_left() {
    let mut session = Session::new();
    session.turn(400_000);
    session.swap_to(40_000);
    session.policy.handle_history_change(session.now);
    assert!(session.summarises_at(400_000));
}

#[test]
fn a_summary_that_was_due_and_never_carried_is_replaced() {
    let mut session = Session::new();
    session.turn(400_000);
    session.finish(WRITTEN);
    assert!(session.policy.is_due());
    assert!(session.wait(1).summarises_at(400_000));
}

#[test]
fn a_restore_holds_until_the_window_or_the_user_ends_it() {
    let restored = || {
        let mut session = Session::new();
        session.policy.handle_restore(session.now);
        assert_eq!(session.turn(600_000), None);
        assert_eq!(session.threshold(), 927_000);
        session
    };
    assert_eq!(restored().turn(930_000), Some(NEEDED));

    let mut session = restored();
    session.policy.handle_manual(session.now);
    assert_eq!(session.turn(600_000), Some(MANUAL));
    session.swap_to(40_000);
    assert!(session.wait(100).summarises_at(400_000));
}

#[test]
fn with_summaries_off_only_the_user_starts_one() {
    let mut session = Session::new();
    session.rules.summaries = false;
    assert_eq!(session.turn(950_000), None);
    session.policy.handle_manual(session.now);
    assert!(session.summarises_at(950_000));
}

#[test]
fn a_stored_policy_forgets_only_the_work_under_way() {
    let mut session = Session::new();
    session.turn(400_000);
    session.policy.handle_request();
    let stored = serde_json::to_string(&session.policy).unwrap();
    session.policy = serde_json::from_str(&stored).unwrap();
    assert!(session.policy.idle_deadline(&session.rules).is_some());
    assert_eq!(session.policy.poll(session.now, &session.rules), Some(BY_SIZE));
}

/// Sizes come from upstream and times from the wall clock, so neither can be trusted.
#[test]
fn no_order_of_inputs_panics_or_starts_two_summaries_at_once() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut session = Session::new();
        session.reply.model.window = [2_000, 50_000, 1_000_000][random.usize(..3)];
        let mut writing = false;
        for _ in 0..200 {
            session.now += jiff::SignedDuration::from_secs(random.i64(-600..3_300));
            let (now, rules) = (session.now, session.rules);
            let mut action = None;
            match random.u8(..10) {
                0 => {
                    let outcomes =
                        [WRITTEN, Outcome::Failed, Outcome::SavedLittle, Outcome::Dropped];
                    session.finish(outcomes[random.usize(..4)]);
                    writing = false;
                }
                1 if !writing => session.policy.handle_swap(now),
                2 if !writing => session.policy.handle_restore(now),
                3 => session.policy.handle_manual(now),
                4 => session.policy.handle_warming(Warming::Read),
                5 => action = session.policy.poll_idle(now, &rules, &Default::default()).ok(),
                _ => {
                    action = session.turn(random.u64(..) >> [0, 44, 44, 50, 63][random.usize(..5)])
                }
            }
            if let Some(Action::Summarise { .. }) = action {
                assert!(!std::mem::replace(&mut writing, true), "seed {seed}");
            }
        }
    }
}
