use config::awake::{Floor, TimeLimit};
use config::units::Period;

use super::*;

const DESK: Reading =
    Reading { on_mains: true, battery: Some(80), lid_shut: false, hot: false, input: None };
const SHUT: Reading = Reading { lid_shut: true, ..DESK };
const NONE: Sessions = Sessions { open: false, working: false, prompted: None };

fn on() -> Awake {
    Awake { enabled: true, ..Awake::default() }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

#[test]
fn the_gap_that_clear_leaves_between_two_sessions_is_bridged() {
    let (settings, mut policy) = (Awake { during: During::Open, ..on() }, AwakePolicy::default());
    let mut decide =
        |second, open| policy.decide(at(second), &settings, Some(&SHUT), Sessions { open, ..NONE });
    assert_eq!(decide(0, false), Verdict::NoneOpen);
    assert_eq!(decide(1, true), Verdict::Hold);
    assert_eq!(decide(50, false), Verdict::Hold);
    assert_eq!(decide(169, false), Verdict::Hold);
    assert_eq!(decide(170, false), Verdict::NoneOpen);
}

#[test]
fn a_prompt_from_a_phone_starts_the_time_limit_again() {
    let settings = Awake { limit: TimeLimit(Some(Period::seconds(100))), ..on() };
    let mut policy = AwakePolicy::default();
    let prompted = Sessions { prompted: Some(at(90)), ..NONE };
    assert_eq!(policy.decide(at(0), &settings, Some(&DESK), NONE), Verdict::Hold);
    assert_eq!(policy.decide(at(189), &settings, Some(&SHUT), prompted), Verdict::Hold);
    assert_eq!(policy.decide(at(190), &settings, Some(&SHUT), NONE), Verdict::Unused);
    assert_eq!(policy.decide(at(191), &settings, Some(&DESK), NONE), Verdict::Hold);
}

#[test]
fn a_clock_that_is_set_back_does_not_stretch_a_lease() {
    let mut lease = Lease::default();
    lease.renew(at(0), Terms { length: Duration::MAX, mains_only: false });
    assert_eq!(lease.time_left(at(0)), Some(Terms::LONGEST));
    assert_eq!(lease.time_left(at(-3_600)), None);
}

/// A Mac, with a gateway and a daemon that may each be dead.
struct Mac {
    now: i64,
    settings: Awake,
    reading: Reading,
    sessions: Sessions,
    gateway: Option<AwakePolicy>,
    /// What the daemon has stored, which is all that it knows.
    lease: Lease,
    daemon_runs: bool,
    disabled: bool,
    sleeps: u32,
}

impl Mac {
    fn gateway_acts(&mut self) -> Option<Verdict> {
        let policy = self.gateway.as_mut()?;
        let verdict =
            policy.decide(at(self.now), &self.settings, Some(&self.reading), self.sessions);
        if self.daemon_runs {
            let length = if verdict == Verdict::Hold { LEASE } else { 0 };
            let (length, mains_only) =
                (Duration::from_secs(length as u64), self.settings.mode == Mode::Ac);
            self.lease.renew(at(self.now), Terms { length, mains_only });
        }
        Some(verdict)
    }

    /// The daemon crashes if it needs more than `steps`.
    fn daemon_acts(&mut self, mut steps: u32) {
        while self.daemon_runs {
            match self.lease.next_step(at(self.now), self.reading.on_mains, self.disabled) {
                None => return,
                Some(_) if steps == 0 => self.daemon_runs = false,
                Some(Step::Record) => self.lease.earlier = Some(self.disabled),
                Some(Step::SetDisabled(disabled)) => self.disabled = disabled,
                Some(Step::Finish { sleep }) => {
                    self.sleeps += u32::from(sleep);
                    self.lease.earlier = None;
                }
            }
            steps = steps.saturating_sub(1);
        }
    }
}

const LEASE: i64 = 120;

#[test]
fn whatever_happens_it_is_held_only_within_the_mode_and_is_always_restored() {
    let (mut verdicts, mut crashes) = (Vec::new(), 0);
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let earlier = seed % 5 == 0;
        let settings = Awake {
            mode: rng.choice([Mode::Ac, Mode::Always]).unwrap(),
            during: rng.choice([During::On, During::Open, During::Working]).unwrap(),
            limit: TimeLimit(rng.bool().then_some(Period::seconds(300))),
            battery_floor: Floor(rng.u8(5..50)),
            ..on()
        };
        let mut mac = Mac {
            now: 0,
            settings,
            reading: DESK,
            sessions: NONE,
            gateway: Some(AwakePolicy::default()),
            lease: Lease::default(),
            daemon_runs: true,
            disabled: earlier,
            sleeps: 0,
        };
        // The last second at which each of these was true.
        let [mut used, mut needed, mut hot, mut renewed] = [0, i64::MIN / 2, -999, -999];
        let (mut was_needed, mut held) = (false, false);
        for _ in 0..300 {
            mac.now += rng.i64(0..=60);
            match rng.u8(0..40) {
                0..4 => mac.reading.on_mains = rng.u8(..3) > 0,
                4..8 => mac.reading.lid_shut ^= true,
                8..12 => mac.reading.battery = Some(rng.u8(0..=100)),
                12..16 => mac.reading.hot = rng.u8(..6) == 0,
                16..20 => (mac.sessions.open, mac.sessions.working) = (rng.bool(), false),
                20..22 => {
                    mac.sessions =
                        Sessions { open: true, working: true, prompted: Some(at(mac.now)) };
                    used = mac.now;
                }
                22..25 => mac.settings.enabled = rng.u8(..4) > 0,
                25 => mac.gateway = None,
                26..29 => mac.gateway = Some(AwakePolicy::default()),
                29 => mac.daemon_runs = false,
                30..36 => mac.daemon_runs = true,
                _ => {}
            }
            let (reading, now) = (mac.reading, mac.now);
            used = if reading.lid_shut { used } else { now };
            hot = if reading.hot { now } else { hot };
            let is_needed = match settings.during {
                During::On => true,
                During::Open => mac.sessions.open,
                During::Working => mac.sessions.working,
            };
            needed = if is_needed || was_needed { now } else { needed };
            was_needed = is_needed;
            let powered = reading.on_mains
                || (settings.mode == Mode::Always
                    && reading.battery > Some(settings.battery_floor.0));
            let safe = mac.settings.enabled && powered && !reading.hot;
            // A policy that starts with the lid shut can count only from then.
            let fresh = mac.gateway.as_ref().is_some_and(|it| it.used.is_none());
            let allowed_since = if fresh { now } else { used };

            let verdict = mac.gateway_acts();
            verdicts.extend(verdict);
            if verdict == Some(Verdict::Hold) {
                assert!(safe && now - needed < 120, "seed {seed} at {now}");
                assert!(settings.limit.0.is_none() || now - allowed_since < 300, "seed {seed}");
                renewed = now;
            } else if verdict.is_some() && safe && is_needed && !reading.lid_shut {
                assert!(now - hot < 300, "seed {seed} let go at {now} for {verdict:?}");
            }
            used = allowed_since;

            let (ran, sleeps) = (mac.daemon_runs, mac.sleeps);
            mac.daemon_acts(if rng.u8(..8) == 0 { rng.u32(..2) } else { 2 });
            crashes += u32::from(ran && !mac.daemon_runs);
            if !mac.daemon_runs {
                continue;
            }
            let may_hold =
                now - renewed < LEASE && (reading.on_mains || settings.mode == Mode::Always);
            match verdict {
                Some(verdict) => assert_eq!(mac.disabled, earlier || verdict == Verdict::Hold),
                None => assert!(mac.disabled == earlier || may_hold, "seed {seed} at {now}"),
            }
            let let_go = held && !mac.disabled && ran;
            assert!(!let_go || mac.sleeps > sleeps, "seed {seed} let go without sleeping");
            held = mac.disabled;
        }
        (mac.now, mac.daemon_runs) = (mac.now + LEASE, true);
        mac.daemon_acts(2);
        assert_eq!((mac.disabled, mac.lease.earlier), (earlier, None), "seed {seed}");
        assert!(!earlier || mac.sleeps == 0, "seed {seed} slept a Mac that is set never to");
    }
    use Verdict::*;
    for verdict in [Hold, Off, Hot, OnBattery, LowBattery, Unused, NoneOpen, NoneWorking] {
        assert!(verdicts.contains(&verdict), "no sequence led to {verdict:?}");
    }
    assert!(crashes > 100);
}
