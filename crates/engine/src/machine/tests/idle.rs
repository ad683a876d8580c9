use config::idle::{KeepWarm, Mode};
use config::units::Period;

use super::*;
use crate::machine::idle::{IdleWork, SkipReason, Verdict};

impl Session {
    /// A conversation of 300k tokens whose turn is over, and that no threshold will touch.
    fn left_alone(reads: u8) -> Self {
        let mut session = Self::with_threshold(800_000);
        session.env.rules.idle.keep_warm = KeepWarm::Times(reads);
        session.turn(300_000);
        session
    }

    fn holding_summary() -> Self {
        let mut session = Self::left_alone(0);
        assert_eq!(session.fire(), Ok(IDLE));
        session.wait(85).write();
        session
    }

    fn deadline(&mut self) -> Option<Timestamp> {
        self.machine.poll_timeout(&self.env.cx())
    }

    /// A tick of the timer. `None` if it leaves the idle period as it is, or only postpones.
    fn tick(&mut self) -> Option<Result<Action, SkipReason>> {
        self.machine.common.clock.advance(self.env.now);
        let Machine { common, jobs, scheduler, idle, .. } = &self.machine;
        let decision = idle.decide(self.spent_today, scheduler, jobs, common, &self.env.cx());
        self.machine.handle_timeout(self.spent_today, &mut self.env.cx());
        let action = self.action();
        if self.machine.exchanges.has_step() {
            return action.map(Ok);
        }
        match decision? {
            Ok(IdleWork::Postpone(_)) => None,
            Ok(_) => Some(Ok(action.expect("the work has started"))),
            Err(reason) => Some(action.ok_or(reason)),
        }
    }

    fn fire(&mut self) -> Result<Action, SkipReason> {
        self.env.now = self.deadline().expect("a timer is set");
        self.tick().expect("the timer decides")
    }

    fn warm(&mut self, warming: Warming) {
        self.machine.handle_warming(warming, &mut self.env.cx());
    }

    /// Lets every read succeed. Gives their number, and what came after them.
    fn idle_out(&mut self) -> (u32, Result<Action, SkipReason>) {
        for reads in 0.. {
            match self.fire() {
                Ok(Action::KeepWarm) => self.warm(served(1_000)),
                other => return (reads, other),
            }
        }
        unreachable!()
    }

    fn verdict(&mut self) -> Verdict {
        self.machine.common.clock.advance(self.env.now);
        let Machine { common, jobs, scheduler, idle, .. } = &self.machine;
        idle.verdict(scheduler, jobs, common, &self.env.cx())
    }

    /// Whether a request that is sent now carries a summary.
    fn next_request_swaps(&mut self) -> bool {
        self.turn(self.context);
        self.status().swaps > 0
    }
}

/// A keep-warm request of 1,000 tokens.
fn served(read: u64) -> Warming {
    Warming::Served(Usage::cached(1_000, read, Lifetime::Hour))
}

const NOTHING: Result<Action, SkipReason> = Err(SkipReason::NothingWorthDoing);

#[test]
fn reads_come_every_54_minutes_and_then_a_summary() {
    let mut session = Session::left_alone(2);
    let start = session.env.now;
    assert_eq!(session.wait(54 * 60 - 1).tick(), None);
    assert_eq!(session.idle_out(), (2, Ok(IDLE)));
    assert_eq!(elapsed(start, session.env.now), Duration::from_secs(3 * 54 * 60));
    session.write();
    assert_eq!(session.deadline(), None);
}

#[test]
fn the_short_cache_is_read_every_4_minutes_and_gets_no_summary() {
    let mut session = Session::left_alone(2);
    session.facts.cache_lifetime = Some(Lifetime::FiveMinutes);
    session.turn(300_000);
    let start = session.env.now;
    assert_eq!(session.idle_out(), (2, NOTHING));
    assert_eq!(elapsed(start, session.env.now), Duration::from_secs(3 * 4 * 60));
}

#[test]
fn a_short_lifetime_setting_runs_the_whole_cycle_in_seconds() {
    let mut session = Session::left_alone(1);
    session.env.rules.idle.cache_lifetime = Some(Period::seconds(5));
    session.facts.cache_lifetime = Some(Lifetime::FiveMinutes);
    session.turn(300_000);
    let start = session.env.now;
    assert_eq!(session.idle_out(), (1, Ok(IDLE)));
    session.write();
    assert_eq!(elapsed(start, session.env.now), Duration::from_secs(8));
    assert_eq!(session.wait(5).verdict(), Verdict::Apply);
}

#[test]
fn each_obstacle_stops_idle_work_until_the_next_request() {
    type Change = fn(&mut Session);
    let obstacles: [(Change, SkipReason); 7] = [
        (|session| session.env.session.is_subagent = true, SkipReason::Subagent),
        (|session| session.env.session.open = false, SkipReason::ClientClosed),
        (|session| session.env.session.is_own_fork = true, SkipReason::ClientClosed),
        (|session| session.machine.common.allowance.utilisation = 0.81, SkipReason::NearPlanLimit),
        (|session| session.machine.common.allowance.in_overage = true, SkipReason::Overage),
        (|session| session.spent_today = Some(4.95), SkipReason::DailyCap),
        (|session| session.spent_today = None, SkipReason::DailyCap),
    ];
    for (change, reason) in obstacles {
        for reads in [0, 1] {
            let mut session = Session::left_alone(reads);
            change(&mut session);
            assert_eq!(session.fire(), Err(reason));
            assert_eq!(session.deadline(), None);
            session.env.session = SessionFacts::default();
            session.machine.common.allowance.utilisation = 0.8;
            session.machine.common.allowance.in_overage = false;
            session.spent_today = Some(4.0);
            session.turn(300_000);
            assert!(session.fire().is_ok());
        }
    }
}

#[test]
fn a_timer_that_sleep_made_late_does_nothing() {
    let late_by = |seconds: u64| Session::left_alone(1).wait(54 * 60 + seconds).tick().unwrap();
    assert_eq!(late_by(60), Ok(Action::KeepWarm));
    assert_eq!(late_by(61), Err(SkipReason::Late));
    assert_eq!(late_by(6 * 60), Err(SkipReason::CacheCold));
}

#[test]
fn no_timer_runs_in_flight_when_off_or_without_a_cache() {
    let mut session = Session::left_alone(1);
    let (id, _) = session.begin();
    assert_eq!(session.wait(54 * 60).tick(), None);
    session.machine.handle_end(id, Ending::Failed, &mut session.env.cx());
    assert_eq!(session.deadline(), Some(session.env.now));

    session.env.rules.idle.mode = Mode::Off;
    assert_eq!(session.deadline(), None);
    session.env.rules.idle.mode = Mode::Auto;
    session.facts.cache_lifetime = None;
    session.turn(300_000);
    assert_eq!(session.deadline(), None);
}

#[test]
fn a_read_that_wrote_or_failed_is_the_last() {
    for warming in [served(0), Warming::Failed] {
        let mut session = Session::left_alone(2);
        assert_eq!(session.fire(), Ok(Action::KeepWarm));
        session.warm(warming);
        assert_eq!(session.deadline(), None);
    }
}

#[test]
fn the_timer_stays_set_during_a_read_but_starts_no_second_one() {
    let mut session = Session::left_alone(2);
    assert_eq!(session.fire(), Ok(Action::KeepWarm));
    assert_eq!(session.deadline(), Some(session.env.now + Duration::from_secs(54 * 60)));
    assert_eq!(session.fire(), Err(SkipReason::ReadUnanswered));
}

#[test]
fn a_summary_waits_until_a_minute_after_the_users_last_action() {
    let mut session = Session::left_alone(0);
    let acted = session.wait(54 * 60 - 10).env.now;
    session.machine.handle_hook(Hook::UserAction, &mut session.env.cx());
    assert_eq!(session.wait(10).tick(), None);
    assert_eq!(session.fire(), Ok(IDLE));
    assert_eq!(elapsed(acted, session.env.now), Duration::from_secs(60));
}

#[test]
fn these_allow_reads_but_no_summary() {
    let changes: [fn(&mut Session); 7] = [
        |session| session.env.rules.idle.mode = Mode::WarmOnly,
        |session| session.env.session.can_store = false,
        |session| session.env.rules.idle.floor = Tokens(300_001),
        |session| session.env.session.idle_compaction = false,
        |session| session.env.session.idle_floor = Some(300_001),
        |session| _ = session.command(Command::Decline),
        |session| {
            session.inserted = 40_000;
            session.command(COMPACT).unwrap();
            session.swap_to(40_000);
            session.command(Command::Restore).unwrap();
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
    session.env.session.idle_floor = Some(100_000);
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
    session.finish(Ok(draft(1_000, false)));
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
    session.env.rules.threshold = Threshold::Fixed(Tokens(320_000));
    assert_eq!(session.turn(320_000), None);
    assert!(session.next_request_swaps());
}

#[test]
fn in_ask_mode_the_user_chooses() {
    let mut session = Session::holding_summary();
    session.env.rules.idle.mode = Mode::Ask;
    assert_eq!(session.wait(3_600).verdict(), Verdict::Ask);
    assert_eq!(session.command(COMPACT), Ok(CommandResult::Ready));
    assert!(session.next_request_swaps());
}

#[test]
fn a_declined_summary_does_not_apply() {
    let mut session = Session::holding_summary();
    assert_eq!(session.command(Command::Decline), Ok(CommandResult::Dropped));
    assert!(!session.wait(3_600).next_request_swaps());

    let mut session = Session::left_alone(0);
    session.fire().unwrap();
    assert_eq!(session.command(Command::Decline), Ok(CommandResult::Dropped));
    session.write();
    assert!(!session.wait(7_200).next_request_swaps());
}

#[test]
fn a_summary_that_is_withdrawn_while_it_is_stored_does_not_apply() {
    let mut session = Session::left_alone(0);
    session.command(COMPACT).unwrap();
    session.ask();
    let job = session.jobs.remove(0);
    let written = Ok(draft(session.inserted, true));
    let step = session.machine.handle_summary(job, written, &mut session.env.cx());
    let JobStep::Store(checkpoint) = step else { panic!("the summary is not stored") };
    assert_eq!(session.command(Command::Withdraw), Ok(CommandResult::Dropped));
    assert!(!session.next_request_swaps());
    session.machine.handle_stored(job, Ok(checkpoint), &mut session.env.cx());
    assert!(!session.next_request_swaps());
}

#[test]
fn a_cache_that_a_due_summary_will_replace_is_not_kept_warm() {
    let mut session = Session::new();
    session.request(20_000, TOOL_CALL);
    assert!(session.summarises_at(450_000));
    session.write();
    assert_eq!(session.idle_out(), (0, NOTHING));
}

/// The reads made after `breaks` nights away and then a turn of 30 requests.
fn reads_by_the_odds(model: &str, breaks: u32, ending: Ending) -> u32 {
    let mut session = Session::new();
    session.facts.model = Models::default().get(model, false);
    for _ in 0..breaks {
        session.turn(100_000);
        session.wait(10 * 3_600);
    }
    for _ in 0..30 {
        session.request(100_000, TOOL_CALL);
    }
    session.request(100_000, ending);
    session.idle_out().0
}

#[test]
fn reads_go_on_for_as_long_as_a_return_is_likely() {
    let model = "claude-opus-5-5";
    assert_eq!(reads_by_the_odds(model, 0, TURN_OVER), 1);
    assert!((15..=24).contains(&reads_by_the_odds(model, 0, TOOL_CALL)));
    assert!(reads_by_the_odds(model, 12, TURN_OVER) > 10);
}

#[test]
fn dearer_reads_and_unknown_prices_mean_fewer_of_them() {
    let reads = |model| reads_by_the_odds(model, 12, TURN_OVER);
    assert!(reads("claude-opus-5") < reads("claude-opus-5-5"));
    assert_eq!(reads("some-model"), reads("claude-opus-5"));
}

#[test]
fn good_odds_do_not_risk_more_than_a_small_share_of_the_cost() {
    let mut session = Session::new();
    for _ in 0..30 {
        session.wait(600).turn(100_000);
    }
    // The conversation has cost $1.38, and a read costs $0.02.
    assert_eq!(session.idle_out().0, 3);
}

#[test]
fn a_read_that_draws_a_400_goes_once_more_without_the_optional_fields() {
    let mut session = Session::left_alone(2);
    session.facts.has_optional_fields = true;
    session.turn(300_000);
    session.fire().unwrap();
    for again in [Some(Action::KeepWarm), None] {
        session.warm(Warming::Rejected(rejection(400, Cause::Invalid)));
        assert_eq!(session.action(), again);
    }
    assert_eq!(session.deadline(), None);
}

#[test]
fn idle_summaries_that_go_unused_back_off() {
    let mut session = Session::left_alone(0);
    session.env.rules.idle.floor = Tokens(10_000);
    let (mut context, mut written) = (20_000, Vec::new());
    for hour in 0..12 {
        // Each return is to a warm cache, and adds enough that the held summary is out of date.
        context += context / 4;
        session.turn(context);
        if session.fire() == Ok(IDLE) {
            session.write();
            written.push(hour);
        }
    }
    assert_eq!((written, session.status().swaps), (vec![0, 1, 4, 9], 0));
}
