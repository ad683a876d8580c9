use super::*;
use crate::event::SummaryState;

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
        session.facts.model = Models::default().get(model, false);
        session.turn(20_000);
        session.wait(600).turn(20_000 + growth);
        session.threshold()
    };
    assert_eq!(threshold(500, "claude-opus-5-5"), 120_000);
    // 51k + sqrt(2 * 15k * $0.38 / $0.20 a million)
    assert_eq!(threshold(15_000, "claude-opus-5-5") / 1_000, 290);
    assert!(threshold(15_000, "claude-opus-5") < 250_000);
    assert_eq!(threshold(100_000, "claude-opus-5-5"), 400_000);
    // The price doubles above 200k, and a surcharge that starts below the floor is not avoided.
    assert!((120_000..=170_000).contains(&threshold(15_000, "gemini/gemini-2.5-pro")));
    assert!(threshold(15_000, "claude-haiku-5-5") > 120_000);
}

#[test]
fn the_window_and_the_clients_own_limit_lower_any_threshold() {
    let mut session = Session::with_threshold(400_000);
    session.facts.model.window = 200_000;
    assert_eq!(session.turn(137_000), Some(BY_SIZE));

    let mut session = Session::new();
    session.facts.limits.client_cap = Some(167_000);
    assert_eq!(session.turn(137_000), Some(BY_SIZE));
}

#[test]
fn a_growing_session_starts_earlier_by_what_it_adds_during_a_summary() {
    let mut session = Session::new();
    session.facts.model.window = 200_000;
    session.turn(20_000);
    session.wait(10).turn(45_000);
    assert_eq!(session.threshold(), 124_500);
    session.wait(86).turn(45_000);
    assert_eq!(session.threshold(), 137_000);
}

/// Summaries take from 0 to 2 requests, in loops from very fast to slow.
#[test]
fn loops_stay_within_any_window_without_summarising_at_every_step() {
    for window in [20_000, 50_000, 200_000, 1_000_000] {
        for (seconds, lag) in [(0, 0), (0, 2), (1, 1), (20, 2), (600, 0)] {
            let mut session = Session::new();
            session.facts.model.window = window;
            session.inserted = window / 100;
            let (left, step) = (window / 5, window / 25);
            let (mut context, mut summaries, mut writing) = (left, 0, None);
            for index in 0..300 {
                session.env.now += Duration::from_millis(5 + seconds * 1_000);
                if let Some((_, covers)) = writing.take_if(|(ready, _)| *ready < index) {
                    session.write();
                    context = left + context - covers;
                }
                context += step;
                assert!(
                    context < LIMITS.client_limit(window),
                    "{window} {seconds} {lag}: {context}"
                );
                if let Some(Action::Summarise(_)) = session.request(context, TOOL_CALL) {
                    assert_eq!(writing.replace((index + lag, context)), None);
                    summaries += 1;
                }
            }
            assert!(summaries <= 75, "{window} {seconds} {lag}: {summaries}");
        }
    }
}

#[test]
fn bytes_trigger_too_but_not_again_for_what_a_swap_left() {
    let mut session = Session::with_threshold(400_000);
    session.facts.limits.max_bytes = 500_000;
    assert_eq!(session.turn(90_000), None);
    assert_eq!(session.turn(130_000), Some(BY_SIZE));
    session.inserted = 96_000;
    assert_eq!(session.swap_to(96_000), None);
    assert_eq!(session.turn(100_000), None);
    assert_eq!(session.turn(110_000), Some(BY_SIZE));
}

#[test]
fn the_least_interval_holds_until_the_window_is_near() {
    let after_one = || {
        let mut session = Session::with_threshold(100_000);
        session.env.rules.min_interval = Duration::from_secs(1_800);
        session.turn(100_000);
        session.swap_to(30_000);
        session
    };
    let mut session = after_one();
    assert!(!session.wait(1_798).summarises_at(150_000));
    assert!(session.wait(1).summarises_at(150_000));
    assert_eq!(after_one().turn(940_000), Some(BY_SIZE));
}

#[test]
fn failures_back_off_and_less_so_near_the_window() {
    for (context, waits) in [(400_000, [300, 600, 1_200]), (940_000, [5, 10, 20])] {
        let mut session = Session::new();
        assert!(session.summarises_at(context));
        for wait in waits {
            session.finish(FAILED);
            assert!(!session.wait(wait - 1).summarises_at(context));
            assert!(session.wait(1).summarises_at(context));
        }
        session.swap_to(30_000);
        assert!(session.wait(100).summarises_at(context));
        session.finish(FAILED);
        assert!(session.wait(waits[0]).summarises_at(context));
    }
}

#[test]
fn summaries_that_the_upstream_refuses_back_off_too() {
    let mut session = Session::new();
    assert!(session.summarises_at(400_000));
    for wait in [300, 600] {
        session.write();
        session.history.push(REPLY, 1);
        let (id, mut next) = session.begin();
        while matches!(&next, Next::Send { view, .. } if view.base().is_some()) {
            let invalid = rejection(400, Cause::Invalid);
            next = session.machine.handle_rejection(id, invalid, &mut session.env.cx());
            next = session.prepare(id, next);
        }
        assert_eq!(session.answer(id, 400_000, TURN_OVER), None);
        assert!(!session.wait(wait - 1).summarises_at(400_000));
        assert!(session.wait(1).summarises_at(400_000));
    }
}

#[test]
fn a_request_from_before_the_swap_starts_nothing() {
    let mut session = Session::new();
    session.turn(400_000);
    session.history.push(REPLY, 10_000);
    let (stale, _) = session.begin();
    session.swap_to(50_000);
    assert_eq!(session.answer(stale, 410_000, TURN_OVER), None);
    assert_eq!(session.status().sent_tokens, 50_000);
}

#[test]
fn what_a_summary_could_not_remove_is_not_summarised_again() {
    let mut session = Session::with_threshold(30_000);
    session.turn(60_000);
    assert_eq!(session.swap_to(45_000), None);
    assert!(!session.summarises_at(59_000));
    assert!(session.summarises_at(60_000));

    session.finish(Ok(draft(59_000, true)));
    assert!(!session.wait(3_600).summarises_at(78_000));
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
    session.turn(20_000);
    let before = session.history.clone();
    session.turn(400_000);
    session.swap_to(390_000);
    (session.history, session.context) = (before, 19_000);
    assert!(session.wait(100).summarises_at(400_000));
}

#[test]
fn a_summary_that_a_rewind_has_orphaned_is_replaced_at_once() {
    let mut session = Session::new();
    session.turn(20_000);
    let before = session.history.clone();
    session.turn(400_000);
    session.write();
    assert_eq!(session.status().summary, SummaryState::Ready);
    (session.history, session.context) = (before, 19_000);
    assert!(session.wait(1).summarises_at(400_000));
    assert!(session.events.contains(&EventKind::NoLongerFits { message: Some(2) }));
}

#[test]
fn a_restore_holds_until_the_window_or_the_user_ends_it() {
    let restored = || {
        let mut session = Session::new();
        session.inserted = 40_000;
        session.turn(400_000);
        session.swap_to(40_000);
        assert!(matches!(session.command(Command::Restore), Ok(CommandResult::Restoring(_))));
        session.wait(600).turn(600_000);
        session.wait(600);
        assert_eq!(session.turn(600_000), None);
        assert_eq!(session.threshold(), 937_000);
        session
    };
    assert_eq!(restored().turn(940_000), Some(BY_SIZE));

    let mut session = restored();
    assert_eq!(session.command(COMPACT), Ok(CommandResult::Started(600_000)));
    session.swap_to(40_000);
    assert!(session.wait(100).summarises_at(400_000));
}

#[test]
fn with_summaries_off_only_the_user_starts_one() {
    let mut session = Session::new();
    session.env.rules.summaries = false;
    assert_eq!(session.turn(950_000), None);
    assert_eq!(session.command(COMPACT), Ok(CommandResult::Started(950_000)));
    session.swap_to(40_000);
}

#[test]
fn a_restart_forgets_only_the_work_under_way() {
    let mut session = Session::new();
    session.turn(400_000);
    session.restart();
    assert_eq!(session.command(COMPACT), Ok(CommandResult::Deferred));
    session.restart();
    assert_eq!(session.turn(400_000), Some(MANUAL));
    session.write();
    session.restart();
    assert_eq!(session.status().summary, SummaryState::Ready);
}

#[test]
fn no_size_that_an_upstream_reports_overflows_a_sum() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut session = Session::new();
        session.facts.model.window = [2_000, 50_000, 1_000_000][random.usize(..3)];
        for _ in 0..100 {
            session.env.now += jiff::SignedDuration::from_secs(random.i64(-600..3_300));
            let context = random.u64(..) >> [0, 44, 44, 50, 63][random.usize(..5)];
            session.turn(context);
            assert_eq!(session.status().sent_tokens, context.min(u32::MAX.into()));
            if !session.jobs.is_empty() && random.bool() {
                session.write();
            }
        }
    }
}
