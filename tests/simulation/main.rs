//! The whole system under random sessions and faults, with its promises checked on every request.
//!
//! `REQUESTS` makes it run longer, from `FIRST_SEED` on and on `THREADS` threads. It plays on after
//! a failure, and names each seed that failed. `docs/simulator.md` has the command for a million.

mod bounds;
mod client;
mod play;
mod promises;
mod rejections;
mod undo;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// How often each thing happened, by its name.
#[derive(Debug, Default)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub fn add(&mut self, name: &'static str) {
        *self.0.entry(name).or_default() += 1;
    }

    fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }
}

#[derive(Default)]
struct Progress {
    tally: Tally,
    seeds: u64,
    failed: Vec<u64>,
    /// The most that any conversation used of the bound on summaries.
    max_share_of_bound: f64,
}

#[test]
fn the_promises_hold_on_every_request() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, requests) = (number("FIRST_SEED", 0), number("REQUESTS", DEFAULT_REQUESTS));
    // A seed's client, gateway and upstream take turns, so one seed fills less than one core.
    let threads = number("THREADS", 2 * std::thread::available_parallelism().unwrap().get() as u64);
    let (next, progress) = (AtomicU64::new(first), Mutex::new(Progress::default()));
    let start = Instant::now();
    let work = || {
        loop {
            let seed = next.fetch_add(1, Relaxed);
            let thread = std::thread::Builder::new().name(format!("seed {seed}"));
            let outcome = thread.spawn(move || play::play(seed)).unwrap().join();
            let mut progress = progress.lock().unwrap();
            progress.add(seed, outcome.ok());
            if progress.seeds.is_multiple_of(500) {
                println!("{:.0?}: {}", start.elapsed(), progress.tally.get("requests"));
            }
            if progress.tally.get("requests") >= requests || progress.failed.len() >= MAX_FAILURES {
                break;
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));

    let Progress { tally, seeds, failed, max_share_of_bound } = progress.into_inner().unwrap();
    println!("seeds {first} to {} in {:.0?}: {:#?}", first + seeds - 1, start.elapsed(), tally.0);
    println!("summaries used at most {:.0}% of their bound", max_share_of_bound * 100.0);
    assert_eq!(failed, [0; 0], "these seeds failed");
    if first == 0 && requests >= DEFAULT_REQUESTS {
        for name in [
            "with a summary",
            "byte for byte",
            "overflowed",
            "waited",
            "undone",
            "Codex: with a summary",
        ] {
            assert!(tally.get(name) > 0, "no seed got as far as `{name}`");
        }
    }
}

impl Progress {
    fn add(&mut self, seed: u64, outcome: Option<(Tally, f64)>) {
        self.seeds += 1;
        let Some((tally, share_of_bound)) = outcome else { return self.failed.push(seed) };
        for (name, count) in tally.0 {
            *self.tally.0.entry(name).or_default() += count;
        }
        self.max_share_of_bound = self.max_share_of_bound.max(share_of_bound);
    }
}

const DEFAULT_REQUESTS: u64 = 2_000;
const MAX_FAILURES: usize = 20;
