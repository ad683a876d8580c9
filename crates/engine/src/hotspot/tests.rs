use config::hotspot::Misses;
use config::units::Period;

use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

#[test]
fn by_default_it_joins_at_the_second_miss_and_each_minute_for_half_an_hour() {
    let (settings, mut watcher) = (Hotspot::default(), Watcher::default());
    let mut joins = Vec::new();
    for second in (0..3_600).step_by(5) {
        if watcher.decide(at(second), &settings, Finding::Offline) == Verdict::Join {
            joins.push(second);
            watcher.handle_join_end(at(second));
        }
    }
    assert_eq!(joins, (5..1_805).step_by(60).collect::<Vec<_>>());
    assert_eq!(watcher.decide(at(3_600), &settings, Finding::Offline), Verdict::GaveUp);
    // The computer wakes somewhere else.
    assert_ne!(watcher.decide(at(9_000), &settings, Finding::Offline), Verdict::Join);
    assert_eq!(watcher.decide(at(9_005), &settings, Finding::Offline), Verdict::Join);
}

#[test]
fn whatever_happens_it_joins_when_it_is_due_and_at_no_other_time() {
    use Finding::*;
    let (mut joins, mut surrenders) = (0, 0);
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (misses, retry, patience) = (rng.u8(1..5), rng.i64(0..90), rng.i64(0..400));
        let settings = Hotspot {
            misses: Misses(misses),
            retry_after: Period::seconds(retry as u64),
            give_up_after: Period::seconds(patience as u64),
            ..Hotspot::default()
        };
        let (mut watcher, mut now, mut finding) = (Watcher::default(), 0, Online);
        // This counts from when the computer was last online, asleep or restarted.
        let (mut missed, mut tries) = (0, Vec::<(i64, i64)>::new());
        for _ in 0..500 {
            now += rng.i64(5..10);
            let event = rng.u8(..60);
            match event {
                0 => watcher = Watcher::default(),
                1 => now += rng.i64(60..10_000),
                2 => now -= rng.i64(60..10_000),
                3..6 => {
                    finding = rng.choice([NoSession, LidOpen, Online, Outage, Attached]).unwrap()
                }
                6..20 => finding = Offline,
                _ => {}
            }
            if event < 3 || finding != Offline {
                (missed, tries) = (0, Vec::new());
            }
            missed += u32::from(finding == Offline);
            let due = match (tries.first(), tries.last()) {
                (Some(first), Some(last)) => now - first.0 < patience && now - last.1 >= retry,
                _ => missed >= misses.into(),
            };
            let verdict = watcher.decide(at(now), &settings, finding);
            assert_eq!(verdict == Verdict::Join, due, "seed {seed} at {now}, {finding:?}");
            surrenders += u32::from(verdict == Verdict::GaveUp);
            if due {
                tries.push((now, now + rng.i64(0..60)));
                now = tries[tries.len() - 1].1;
                watcher.handle_join_end(at(now));
                joins += 1;
            }
        }
    }
    assert!(joins > 1_000 && surrenders > 1_000);
}
