use super::*;

const SESSION: EndedSession = EndedSession {
    has_request: true,
    has_new_history: true,
    has_transcript: true,
    attended: true,
    prompts: 3,
};
const JOB: PendingJob = PendingJob {
    attempts: 0,
    forced: false,
    ended: Timestamp::UNIX_EPOCH,
    not_before: None,
    can_sign_in: true,
};

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

#[test]
fn the_transcript_is_not_read_when_the_hooks_settle_it() {
    for (session, expected) in [
        (SESSION, None),
        (EndedSession { attended: false, ..SESSION }, None),
        (EndedSession { has_request: false, ..SESSION }, Some(SkipReason::NoRequest)),
        (EndedSession { has_new_history: false, ..SESSION }, Some(SkipReason::NoNewHistory)),
        (EndedSession { attended: false, prompts: 1, ..SESSION }, Some(SkipReason::OneShot)),
        (EndedSession { has_transcript: false, ..SESSION }, Some(SkipReason::NoTranscript)),
    ] {
        let reason = session.skip_reason(&Handoff::default(), || panic!("read for {session:?}"));
        assert_eq!(reason, expected);
    }
}

#[test]
fn a_session_of_few_prompts_needs_enough_work_in_its_transcript() {
    let session = EndedSession { prompts: 1, ..SESSION };
    let reason = |work| session.skip_reason(&Handoff::default(), || work);
    assert_eq!(reason(Some(Work { prompts: 3, changed_files: 0 })), None);
    assert_eq!(reason(Some(Work { prompts: 1, changed_files: 3 })), None);
    assert_eq!(reason(None), None);
    let short = reason(Some(Work { prompts: 2, changed_files: 1 })).unwrap();
    assert_eq!(short.to_string(), "a short session (2 of 3 prompts, 1 of 3 changed files)");
}

#[test]
fn the_cap_holds_when_it_is_reached_and_when_spending_is_unknown() {
    let settings = Handoff::default();
    let reached = Decision::Wait(WaitReason::CapReached(settings.daily_cap));
    for (spent, expected) in [
        (Some(9.99), Decision::Start),
        (Some(10.0), reached),
        (Some(f64::NAN), reached),
        (None, Decision::Wait(WaitReason::SpendingUnknown)),
    ] {
        assert_eq!(JOB.decide(at(1), &settings, spent), expected);
        let forced = PendingJob { forced: true, ..JOB };
        assert_eq!(forced.decide(at(1), &settings, spent), Decision::Start);
    }
}

#[test]
fn a_forced_job_outlives_the_age_limit_but_still_needs_the_feature_and_a_credential() {
    let (settings, late) = (Handoff::default(), at(15 * 86_400));
    let forced = PendingJob { forced: true, ..JOB };
    assert_eq!(JOB.decide(late, &settings, Some(0.0)), Decision::GiveUp);
    assert_eq!(forced.decide(late, &settings, Some(0.0)), Decision::Start);
    let signed_out = PendingJob { can_sign_in: false, ..forced };
    let waits = Decision::Wait(WaitReason::NoCredential);
    assert_eq!(signed_out.decide(late, &settings, Some(0.0)), waits);
    let off = Handoff { enabled: false, ..settings };
    assert_eq!(forced.decide(late, &off, Some(0.0)), Decision::Skip(SkipReason::Disabled));
}

#[test]
fn a_job_that_keeps_failing_makes_eight_attempts_over_eighteen_hours() {
    let (settings, mut job, mut now) = (Handoff::default(), JOB, at(0));
    loop {
        assert_eq!(job.decide(now, &settings, Some(0.0)), Decision::Start);
        job.attempts += 1;
        let Retry::After(backoff) = FailureKind::Transient.retry(job.attempts) else { break };
        job.not_before = Some(now + backoff);
        let early = now + backoff - Duration::from_secs(1);
        assert_eq!(job.decide(early, &settings, Some(0.0)), Decision::Wait(WaitReason::Backoff));
        now += backoff;
    }
    assert_eq!((job.attempts, now.as_second() / 3_600), (8, 18));
    // A gateway that died during each attempt has recorded no failure.
    assert_eq!(job.decide(now, &settings, Some(0.0)), Decision::GiveUp);
}

#[test]
fn only_another_way_to_sign_in_is_tried_at_once() {
    let refused = |has_stored_login| FailureKind::CredentialRefused { has_stored_login };
    assert_eq!(refused(true).retry(1), Retry::AtOnce);
    assert_eq!(FailureKind::StoredLoginRefused.retry(1), Retry::AtOnce);
    assert_eq!(refused(false).retry(2), Retry::After(Duration::from_secs(180)));
    assert_eq!(refused(true).retry(8), Retry::Never);
    assert_eq!(FailureKind::Permanent.retry(1), Retry::Never);
}
