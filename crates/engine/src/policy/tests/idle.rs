use config::idle::{KeepWarm, Mode};
use config::units::Period;

use super::*;

impl Session {
    /// A conversation of 300k tokens whose turn is over, and that no threshold will touch.
    fn left_alone(reads: u8) -> Self {
        let mut session = Self::with_threshold(800_000);
        session.rules.idle.keep_warm = KeepWarm::Times(reads);
        session.turn(300_000);
        session
    }

    fn holding_summary() -> Self {
        let mut session = Self::left_alone(0);
        assert_eq!(session.fire(), Ok(IDLE));
        session.wait(85).finish(WRITTEN);
        session
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.policy.idle_deadline(&self.rules)
    }

    fn poll_idle(&mut self) -> Result<Action, SkipReason> {
        self.policy.poll_idle(self.now, &self.rules, &self.circumstances)
    }

    fn fire(&mut self) -> Result<Action, SkipReason> {
        self.now = self.deadline().expect("a timer is set");
        self.poll_idle()
    }

    /// Lets every read succeed. Gives their number, and what came after them.
    fn idle_out(&mut self) -> (u32, Result<Action, SkipReason>) {
        for reads in 0.. {
            match self.fire() {
                Ok(Action::KeepWarm) => self.policy.handle_warming(Warming::Read),
                other => return (reads, other),
            }
        }
        unreachable!()
    }
}

const NOTHING: Result<Action, SkipReason> = Err(SkipReason::NothingWorthDoing);

#[test]
fn reads_come_every_54_minutes_and_then_a_summary() {
    let mut session = Session::left_alone(2);
    let start = session.now;
    assert_eq!(session.wait(54 * 60 - 1).poll_idle(), Err(SkipReason::NotDue));
    assert_eq!(session.idle_out(), (2, Ok(IDLE)));
    assert_eq!(elapsed(start, session.now), Duration::from_secs(3 * 54 * 60));
    session.finish(WRITTEN);
    assert_eq!(session.deadline(), None);
}

#[test]
fn the_short_cache_is_read_every_4_minutes_and_gets_no_summary() {
    let mut session = Session::left_alone(2);
    session.reply.lifetime = Some(Lifetime::FiveMinutes);
    session.turn(300_000);
    let start = session.now;
    assert_eq!(session.idle_out(), (2, NOTHING));
    assert_eq!(elapsed(start, session.now), Duration::from_secs(3 * 4 * 60));
}

#[test]
fn a_short_lifetime_setting_runs_the_whole_cycle_in_seconds() {
    let mut session = Session::left_alone(1);
    session.rules.idle.cache_lifetime = Some(Period::seconds(5));
    session.reply.lifetime = Some(Lifetime::FiveMinutes);
    session.turn(300_000);
    let start = session.now;
    assert_eq!(session.idle_out(), (1, Ok(IDLE)));
    session.finish(WRITTEN);
    assert_eq!(elapsed(start, session.now), Duration::from_secs(8));
    assert_eq!(session.wait(5).verdict(), Verdict::Apply);
}

#[test]
fn each_circumstance_stops_idle_work_until_the_next_request() {
    let fine = IdleInputs::default();
    for (circumstances, restraint) in [
        (IdleInputs { main: false, ..fine }, SkipReason::Subagent),
        (IdleInputs { client_open: false, ..fine }, SkipReason::ClientClosed),
        (IdleInputs { utilisation: 0.81, ..fine }, SkipReason::NearPlanLimit),
        (IdleInputs { in_overage: true, ..fine }, SkipReason::Overage),
        (IdleInputs { spent_today: 4.95, ..fine }, SkipReason::DailyCap),
    ] {
        for reads in [0, 1] {
            let mut session = Session::left_alone(reads);
            session.circumstances = circumstances;
            assert_eq!(session.fire(), Err(restraint));
            assert_eq!(session.deadline(), None);
            session.circumstances = IdleInputs { utilisation: 0.8, spent_today: 4.0, ..fine };
            session.turn(300_000);
            assert!(session.fire().is_ok());
        }
    }
}

#[test]
fn a_timer_that_sleep_made_late_does_nothing() {
    let late_by = |seconds: u64| Session::left_alone(1).wait(54 * 60 + seconds).poll_idle();
    assert_eq!(late_by(60), Ok(Action::KeepWarm));
    assert_eq!(late_by(61), Err(SkipReason::Late));
    assert_eq!(late_by(6 * 60), Err(SkipReason::CacheCold));
}

#[test]
fn no_timer_runs_in_flight_when_off_or_without_a_cache() {
    let mut session = Session::left_alone(1);
    session.policy.handle_request();
    assert_eq!(session.wait(54 * 60).poll_idle(), Err(SkipReason::NotDue));
    session.policy.handle_ending(Ending::Failed);
    assert_eq!(session.deadline(), Some(session.now));

    session.rules.idle.mode = Mode::Off;
    assert_eq!(session.deadline(), None);
    session.rules.idle.mode = Mode::Auto;
    session.reply.lifetime = None;
    session.turn(300_000);
    assert_eq!(session.deadline(), None);
}

#[test]
fn a_read_that_wrote_or_failed_is_the_last() {
    for warming in [Warming::Wrote, Warming::Failed] {
        let mut session = Session::left_alone(2);
        assert_eq!(session.fire(), Ok(Action::KeepWarm));
        session.policy.handle_warming(warming);
        assert_eq!(session.deadline(), None);
    }
}

#[test]
fn the_timer_stays_set_during_a_read_but_starts_no_second_one() {
    let mut session = Session::left_alone(2);
    assert_eq!(session.fire(), Ok(Action::KeepWarm));
    assert_eq!(session.deadline(), Some(session.now + Duration::from_secs(54 * 60)));
    assert_eq!(session.fire(), Err(SkipReason::ReadUnanswered));
}

#[test]
fn a_summary_waits_until_a_minute_after_the_users_last_action() {
    let mut session = Session::left_alone(0);
    let acted = session.wait(54 * 60 - 10).now;
    session.policy.handle_user_action(acted);
    assert_eq!(session.fire(), Err(SkipReason::NotDue));
    assert_eq!(session.fire(), Ok(IDLE));
    assert_eq!(elapsed(acted, session.now), Duration::from_secs(60));
}

#[test]
fn these_allow_reads_but_no_summary() {
    let changes: [fn(&mut Session); 7] = [
        |session| session.rules.idle.mode = Mode::WarmOnly,
        |session| session.rules.summaries = false,
        |session| session.rules.idle.floor = Tokens(300_001),
        |session| session.circumstances.idle_compaction = false,
        |session| session.circumstances.client_floor = Some(300_001),
        |session| session.policy.handle_decline(),
        |session| {
            session.policy.handle_restore(session.now);
            session.turn(300_000);
        },
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let mut session = Session::left_alone(1);
        change(&mut session);
        assert_eq!(session.idle_out(), (1, NOTHING), "change {index}");
    }
}

#[test]
fn the_clients_floor_replaces_ours() {
    let mut session = Session::left_alone(0);
    session.turn(199_999);
    assert_eq!(session.fire(), NOTHING);
    session.circumstances.client_floor = Some(100_000);
    session.turn(199_999);
    assert_eq!(session.fire(), Ok(IDLE));
}

#[test]
fn a_held_summary_applies_only_once_the_cache_is_cold() {
    let mut session = Session::holding_summary();
    // The summary's own request renewed the cache.
    assert_eq!(session.wait(3_600 - 86).verdict(), Verdict::Keep);
    assert_eq!(session.wait(1).verdict(), Verdict::Apply);

    let mut session = Session::left_alone(0);
    session.fire().unwrap();
    session.finish(Outcome::Written { read_cache: false });
    assert_eq!(session.wait(6 * 60).verdict(), Verdict::Apply);
}

#[test]
fn after_a_warm_return_a_held_summary_serves_again_while_it_is_current() {
    let returned = |context| {
        let mut session = Session::holding_summary();
        session.turn(context);
        assert_eq!(session.verdict(), Verdict::Keep);
        session
    };
    assert_eq!(returned(400_000).fire(), Ok(IDLE));

    let mut session = returned(310_000);
    assert_eq!(session.fire(), NOTHING);
    assert_eq!(session.wait(6 * 60).verdict(), Verdict::Apply);

    let mut session = returned(310_000);
    session.rules.threshold = Threshold::Fixed(Tokens(320_000));
    assert_eq!(session.turn(320_000), None);
    assert_eq!(session.verdict(), Verdict::Apply);
}

#[test]
fn in_ask_mode_the_user_chooses() {
    let mut session = Session::holding_summary();
    session.rules.idle.mode = Mode::Ask;
    assert_eq!(session.wait(3_600).verdict(), Verdict::Ask);
    session.policy.handle_manual(session.now);
    assert_eq!(session.policy.poll(session.now, &session.rules), None);
    assert_eq!(session.verdict(), Verdict::Apply);
}

#[test]
fn a_declined_summary_does_not_apply() {
    let mut session = Session::holding_summary();
    session.policy.handle_decline();
    assert_eq!(session.wait(3_600).verdict(), Verdict::Keep);

    let mut session = Session::left_alone(0);
    session.fire().unwrap();
    session.policy.handle_decline();
    session.finish(WRITTEN);
    assert_eq!(session.wait(7_200).verdict(), Verdict::Keep);
}

#[test]
fn a_cache_that_a_due_summary_will_replace_is_not_kept_warm() {
    let mut session = Session::new();
    session.request(20_000, Ending::ToolCall);
    assert!(session.summarises_at(450_000));
    session.finish(WRITTEN);
    assert_eq!(session.idle_out(), (0, NOTHING));
}

/// The reads made after `breaks` nights away and then a turn of 30 requests.
fn reads_by_the_odds(model: &str, breaks: u32, ending: Ending) -> u32 {
    let mut session = Session::new();
    session.reply.model = Models::default().get(model, false);
    for _ in 0..breaks {
        session.turn(100_000);
        session.wait(10 * 3_600);
    }
    for _ in 0..30 {
        session.request(100_000, Ending::ToolCall);
    }
    session.request(100_000, ending);
    session.idle_out().0
}

#[test]
fn reads_go_on_for_as_long_as_a_return_is_likely() {
    let model = "claude-opus-5-5";
    assert_eq!(reads_by_the_odds(model, 0, Ending::TurnOver), 1);
    assert!((15..=24).contains(&reads_by_the_odds(model, 0, Ending::ToolCall)));
    assert!(reads_by_the_odds(model, 12, Ending::TurnOver) > 10);
}

#[test]
fn dearer_reads_and_unknown_prices_mean_fewer_of_them() {
    let reads = |model| reads_by_the_odds(model, 12, Ending::TurnOver);
    assert!(reads("claude-opus-5") < reads("claude-opus-5-5"));
    assert_eq!(reads("some-model"), reads("claude-opus-5"));
}

#[test]
fn good_odds_do_not_risk_more_than_a_small_share_of_the_cost() {
    let mut session = Session::new();
    for _ in 0..30 {
        session.wait(600).turn(100_000);
    }
    // It has cost $1.38, and a read costs $0.02.
    assert_eq!(session.idle_out().0, 3);
}
