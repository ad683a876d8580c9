//! Work that once ran away: loops, hangs and waste.

use super::*;
use crate::event::Notice;
use crate::learned::{Oversized, RequestSize};

impl Session {
    /// A session with a window of 200k, whose history of these steps has never been summarised.
    pub(super) fn outgrown(steps: impl IntoIterator<Item = u64>) -> Self {
        let mut session = Self::new();
        session.facts.model.window = 200_000;
        steps.into_iter().for_each(|tokens| session.history.push(REPLY, tokens));
        session
    }

    /// Rejects each view that exceeds the window, up to the first step that is something else.
    pub(super) fn reject_too_long(&mut self, id: RequestId, mut next: Next) -> Next {
        loop {
            next = self.prepare(id, next);
            let Next::Send { view, .. } = &next else { break };
            let tokens = view.full_weight(&self.history) / conversation::BYTES_PER_TOKEN;
            if tokens <= 200_000 {
                break;
            }
            let cause = Cause::TooLong(Some(Excess { tokens, window: 200_000 }));
            next = self.machine.handle_rejection(id, rejection(400, cause), &mut self.env.cx());
        }
        self.action();
        next
    }

    /// Sends the present history. Returns how many pieces it waited for, and its last step.
    fn rescue(&mut self) -> (u32, Next) {
        self.rescue_with(Ok(draft(self.inserted, true)))
    }

    /// Each piece gets this result.
    fn rescue_with(&mut self, result: Result<Draft, SummaryFailure>) -> (u32, Next) {
        let (id, mut next) = self.begin();
        for pieces in 0.. {
            next = self.reject_too_long(id, next);
            if !matches!(next, Next::Wait) {
                self.machine.handle_end(id, Ending::Failed, &mut self.env.cx());
                return (pieces, next);
            }
            self.finish(result.clone());
            next = self.machine.poll_request(id, &mut self.env.cx());
        }
        unreachable!()
    }
}

#[test]
fn an_opening_that_no_summary_removes_does_not_cost_a_piece_for_each_turn() {
    let mut session = Session::outgrown([155_000].into_iter().chain([600; 100]));
    session.inserted = 157_000;
    assert!(matches!(session.rescue(), (1 | 2, Next::Send { .. })));
}

#[test]
fn no_piece_is_written_once_the_rest_could_not_be_afforded() {
    let mut session = Session::outgrown([175_000].into_iter().chain([5_000; 400]));
    session.inserted = 177_000;
    assert!(matches!(session.rescue(), (1 | 2, Next::PassError)));
    assert!(matches!(session.rescue(), (0, Next::PassError)));
}

#[test]
fn nothing_is_omitted_behind_a_large_opening_where_a_piece_will_do() {
    let mut session = Session::outgrown([]);
    session.history = SyntheticHistory::new(145_000);
    (0..12).for_each(|_| session.history.push(REPLY, 5_000));
    session.inserted = 5_000;
    assert!(matches!(session.rescue(), (1, Next::Send { .. })));
    let is_omission =
        |it: &EventKind| matches!(it, EventKind::Note { notice: Some(Notice::Omitted { .. }), .. });
    assert!(!session.events.iter().any(is_omission));
}

#[test]
fn one_request_buys_two_windows_of_summaries_and_the_user_can_ask_for_the_rest() {
    let mut session = Session::outgrown([20_000; 500]);
    session.inserted = 20_000;
    assert!(matches!(session.rescue(), (2 | 3, Next::Send { .. })));
    let omitted = |event: &EventKind| match event {
        EventKind::Note { notice: Some(Notice::Omitted { tokens, dollars }), .. } => {
            Some((*tokens, *dollars))
        }
        _ => None,
    };
    let [(tokens, Some(dollars))] =
        session.events.iter().filter_map(omitted).collect::<Vec<_>>()[..]
    else {
        panic!("{:?}", session.events)
    };
    assert!(
        (9_500_000..9_800_000).contains(&tokens) && (40.0..70.0).contains(&dollars),
        "{dollars}"
    );

    let step = |session: &mut Session| {
        session.history.push(REPLY, 100);
        let (id, Next::Send { view, .. }) = session.begin() else { panic!("the step waits") };
        let tokens = view.full_weight(&session.history) / conversation::BYTES_PER_TOKEN;
        session.answer(id, tokens, TURN_OVER);
        view.base().unwrap().checkpoint.omitted_tokens
    };
    session.env.rules.threshold = Threshold::Fixed(Tokens(190_000));
    session.facts.limits.reserve_tokens = 0;
    assert_eq!(step(&mut session), tokens);
    assert!(matches!(
        session.command(Command::CompactAll),
        Ok(CommandResult::Started(9_900_000..))
    ));
    let mut pieces = 0;
    while !session.jobs.is_empty() {
        session.write();
        pieces += 1;
    }
    assert_eq!((step(&mut session), (80..=85).contains(&pieces)), (0, true), "{pieces}");
    assert_eq!(session.command(Command::CompactAll), Err(Refused::NothingOmitted));
}

#[test]
fn a_summary_that_is_lost_before_it_has_paid_for_itself_counts_as_unused() {
    let mut session = Session::with_threshold(100_000);
    let mut written = Vec::new();
    for minute in 0..60 {
        (session.history, session.context) = (SyntheticHistory::new(0), minute);
        if session.wait(59).summarises_at(150_000) {
            session.swap_to(20_000);
            written.push(minute);
        }
    }
    assert!(written.len() <= 6, "{written:?}");
}

#[test]
fn a_piece_outlasts_the_request_that_it_was_started_for() {
    let mut session = Session::outgrown([10_000; 25]);
    for _ in 0..3 {
        let (id, next) = session.begin();
        assert!(matches!(session.reject_too_long(id, next), Next::Wait));
        assert!(
            !session.machine.jobs.is_empty() && session.machine.exchanges.awaits(session.jobs[0])
        );
        session.ask();
        session.machine.handle_end(id, Ending::Failed, &mut session.env.cx());
    }
    assert_eq!(session.jobs.len(), 1);
    session.write();
    assert!(matches!(session.rescue(), (0, Next::Send { .. })));
}

#[test]
fn two_terminals_on_one_session_get_one_summary_each() {
    let mut session = Session::with_threshold(100_000);
    session.turn(20_000);
    let mut other = (session.history.clone(), 19_000);
    session.turn(110_000);
    session.swap_to(30_000);
    let mut started = 0;
    for round in 0..20 {
        let own = (session.history.clone(), session.context);
        (session.history, session.context) = other;
        let context = if round < 6 { 120_000 } else { 30_000 };
        started += u32::from(session.wait(5).summarises_at(context + round));
        other = (session.history.clone(), session.context);
        (session.history, session.context) = own;
        assert_eq!(session.wait(5).turn(30_000 + round), None);
        if round == 5 {
            session.write();
        }
    }
    assert_eq!((started, session.status().swaps), (1, 2));
}

#[test]
fn summaries_that_go_unused_back_off() {
    let mut session = Session::with_threshold(100_000);
    let mut written = Vec::new();
    for minute in 0..60 {
        (session.history, session.context) = (SyntheticHistory::new(0), minute);
        if session.wait(60).summarises_at(150_000) {
            session.write();
            written.push(minute);
        }
    }
    assert_eq!(written, [0, 1, 6, 16, 36]);
}

#[test]
fn a_silent_summary_is_asked_for_once_more_and_then_fails() {
    let mut session = Session::new();
    session.turn(400_000);
    for (begun, minutes) in [(true, 5), (false, 10)] {
        assert!(matches!(session.ask(), JobStep::Ask(_)));
        if begun {
            session.machine.handle_summary_progress(session.jobs[0]);
        }
        for _ in 0..minutes {
            assert!(session.machine.jobs.is_asking(session.jobs[0]));
            session.wait(60);
            session.machine.handle_timeout(Some(0.0), &mut session.env.cx());
        }
        assert!(!session.machine.jobs.is_asking(session.jobs[0]));
    }
    assert!(matches!(session.ask(), JobStep::Done));
}

#[test]
fn a_jump_of_the_clock_is_not_taken_for_silence() {
    let mut session = Session::new();
    session.turn(400_000);
    session.ask();
    session.wait(7_200);
    session.machine.handle_timeout(Some(0.0), &mut session.env.cx());
    assert!(session.machine.jobs.is_asking(session.jobs[0]));
}

#[test]
fn a_subagent_is_summarised_only_while_it_goes_on() {
    let mut session = Session::new();
    session.env.session.is_subagent = true;
    assert_eq!(session.turn(400_000), None);
    assert_eq!(session.request(400_000, TOOL_CALL), Some(BY_SIZE));
    session.turn(400_000);
    assert!(matches!(session.ask(), JobStep::Done));
}

#[test]
fn nothing_starts_once_the_gateway_stops_or_the_session_has_ended() {
    let changes: [fn(&mut Session); 2] = [
        |session| session.env.session.stopping = true,
        |session| _ = session.machine.handle_hook(Hook::Closed, &mut session.env.cx()),
    ];
    for change in changes {
        let mut session = Session::new();
        session.history.push(REPLY, 400_000);
        let (id, _) = session.begin();
        change(&mut session);
        assert_eq!(session.answer(id, 400_000, TOOL_CALL), None);
    }
    let mut session = Session::outgrown([10_000; 25]);
    session.env.session.stopping = true;
    assert!(matches!(session.rescue(), (0, Next::Refuse(LocalError::Stopping))));
}

#[test]
fn a_context_that_is_mostly_the_system_prompt_is_not_summarised() {
    let mut session = Session::with_threshold(50_000);
    (session.history, session.context) = (SyntheticHistory::new(55_000), 55_000);
    assert!(!session.summarises_at(60_000));
    assert!(session.summarises_at(70_000));
}

#[test]
fn a_clock_that_is_set_back_prolongs_no_wait() {
    let mut session = Session::new();
    session.turn(400_000);
    session.finish(FAILED);
    session.env.now -= Duration::from_mins(5);
    assert!(!session.summarises_at(400_000));
    assert!(session.wait(300).summarises_at(400_000));
}

#[test]
fn an_outage_of_signed_summaries_is_retried_before_the_form_changes() {
    let outage = rejection(529, Cause::Compaction);
    let mut session = Session::new();
    session.turn(400_000);
    session.ask();
    for signed in [true, false] {
        let failure = rejected(outage);
        let step = session.machine.handle_summary(session.jobs[0], failure, &mut session.env.cx());
        assert!(matches!(step, JobStep::Ask(plan) if plan.signed == signed));
    }
    session.write();
    session.history.push(REPLY, 1);
    let (id, _) = session.begin();
    let mut reject = || session.machine.handle_rejection(id, outage, &mut session.env.cx());
    assert!(matches!(reject(), Next::Send { view, .. } if view.inserted.signed));
    assert!(matches!(reject(), Next::Build(plan) if !plan.signed));
}

#[test]
fn a_tool_call_in_place_of_a_summary_is_refused_once() {
    let mut session = Session::new();
    session.env.rules.signed = false;
    session.turn(400_000);
    session.ask();
    let mut call_a_tool = || {
        let failure = Err(Unusable::CalledTool.into());
        session.machine.handle_summary(session.jobs[0], failure, &mut session.env.cx())
    };
    assert!(matches!(call_a_tool(), JobStep::Ask(plan) if plan.refuse_calls));
    assert!(matches!(call_a_tool(), JobStep::Done));
}

#[test]
fn pieces_that_keep_failing_are_not_paid_for_with_each_request() {
    let mut session = Session::outgrown([10_000; 25]);
    let pieces: Vec<_> = (0..20).map(|_| session.wait(60).rescue_with(FAILED).0).collect();
    assert_eq!((pieces[0], pieces.iter().sum::<u32>()), (3, 3));
}

#[test]
fn a_passing_fault_in_a_rescue_reaches_the_client_as_one_that_it_retries() {
    let passed = |(_, next)| match next {
        Next::PassSummaryError(Rejection { status, retry_after, .. }) => {
            (status, retry_after.map(|wait| wait.as_secs()))
        }
        other => panic!("{other:?}"),
    };
    let mut session = Session::outgrown([10_000; 25]);
    let throttled = Rejection::transient(429, Cause::Limit, Some(Duration::from_secs(30)));
    let throttled = rejected(throttled);
    assert_eq!(passed(session.rescue_with(throttled)), (429, Some(30)));
    assert_eq!(passed(session.wait(10).rescue()), (429, Some(20)));
    assert_eq!(passed(session.wait(20).rescue_with(Err(SummaryFailure::Silent))), (504, None));
    assert!(matches!(session.rescue(), (1, Next::Send { .. })));
}

#[test]
fn a_queued_summary_is_not_sent_once_compaction_is_off_or_the_gateway_stops() {
    let changes: [fn(&mut SessionFacts); 2] =
        [|facts| facts.off = true, |facts| facts.stopping = true];
    for change in changes {
        let mut session = Session::with_threshold(100_000);
        assert!(session.summarises_at(110_000));
        change(&mut session.env.session);
        assert!(matches!(session.ask(), JobStep::Done));
    }
}

#[test]
fn a_restore_during_the_request_that_swaps_holds() {
    let mut session = Session::with_threshold(100_000);
    session.turn(20_000);
    session.turn(110_000);
    session.write();
    session.history.push(REPLY, 1_000);
    let (id, Next::Send { view, .. }) = session.begin() else { panic!("it was not sent") };
    assert!(view.base().is_some());
    session.command(Command::Restore).unwrap();
    let tokens = view.full_weight(&session.history) / conversation::BYTES_PER_TOKEN;
    session.answer(id, tokens, TURN_OVER);
    session.history.push(REPLY, 1_000);
    assert!(matches!(session.begin(), (_, Next::Send { view, .. }) if view.base().is_none()));
}

#[test]
fn a_learned_limit_in_bytes_never_rises_and_goes_once_it_is_passed() {
    let mut session = Session::new();
    session.facts.limits.max_bytes = 1_000_000;
    let facts = session.facts;
    let refuse = |Environment { quirks, now, .. }: &mut Environment, bytes| {
        let (size, cause) = (RequestSize { tokens: 0, bytes }, Cause::TooLarge);
        let oversized =
            Oversized { size, status: 413, cause, is_inferred: false, served_tokens: None };
        quirks.limits.handle_oversized(facts, oversized, &quirks.servers, *now);
    };
    refuse(&mut session.env, 2_000_000);
    assert_eq!(session.env.cx().max_bytes(facts), 1_000_000);
    refuse(&mut session.env, 500_000);
    session.turn(10_000);
    assert_eq!(session.env.cx().max_bytes(facts), 500_000);
    session.turn(150_000);
    assert_eq!(session.env.cx().max_bytes(facts), 1_000_000);
}
