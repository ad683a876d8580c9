//! The whole system under random sessions and faults, with its promises checked on every request.
//!
//! `REQUESTS` makes it run longer, from `FIRST_SEED` on and on `THREADS` threads. It plays on after
//! a failure, and names each seed that failed. `docs/simulator.md` has the command for a million.

mod bounds;
mod client;
mod differential;
mod personality;
mod play;
mod promises;
mod rejections;
mod timeliness;
mod trace;
mod undo;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

#[derive(Debug, Default)]
pub struct Tally {
    /// How often each thing happened, by its name.
    counts: BTreeMap<&'static str, u64>,
    /// The most that any conversation used of the bound on summaries.
    pub max_share_of_bound: f64,
}

impl Tally {
    pub fn add(&mut self, name: &'static str) {
        *self.counts.entry(name).or_default() += 1;
    }

    fn get(&self, name: &str) -> u64 {
        self.counts.get(name).copied().unwrap_or(0)
    }

    fn merge(&mut self, other: Self) {
        for (name, count) in other.counts {
            *self.counts.entry(name).or_default() += count;
        }
        self.max_share_of_bound = self.max_share_of_bound.max(other.max_share_of_bound);
    }
}

#[derive(Default)]
struct Progress {
    tally: Tally,
    seeds: u64,
    failed: Vec<u64>,
}

#[test]
fn the_promises_hold_on_every_request() {
    let reached = [
        "with a summary",
        "byte for byte",
        "overflowed",
        "waited",
        "undone",
        "Codex: with a summary",
        "ignored",
        "summaries in time",
    ];
    let tally = run_seeds(play::play, 2_000, &reached);
    println!("summaries used at most {:.0}% of their bound", tally.max_share_of_bound * 100.0);
}

#[test]
fn each_turn_that_finishes_without_the_gateway_finishes_with_it() {
    run_seeds(differential::play, 400, &["turns finished both ways"]);
}

/// Plays seeds until they have made the requests. A default run must count each name in `reached`.
fn run_seeds(
    play: impl AsyncFn(u64) -> Tally + Copy + Send + Sync + 'static,
    default_requests: u64,
    reached: &[&str],
) -> Tally {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, requests) = (number("FIRST_SEED", 0), number("REQUESTS", default_requests));
    // A seed's client, gateway and upstream take turns, so one seed fills less than one core.
    let threads = number("THREADS", 2 * std::thread::available_parallelism().unwrap().get() as u64);
    let (next, progress) = (AtomicU64::new(first), Mutex::new(Progress::default()));
    let start = Instant::now();
    let play = move |seed| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(play(seed))
    };
    let work = || {
        loop {
            let seed = next.fetch_add(1, Relaxed);
            let thread = std::thread::Builder::new().name(format!("seed {seed}"));
            let outcome = thread.spawn(move || play(seed)).unwrap().join();
            let mut progress = progress.lock().unwrap();
            progress.seeds += 1;
            match outcome {
                Ok(tally) => progress.tally.merge(tally),
                Err(_) => progress.failed.push(seed),
            }
            if progress.seeds.is_multiple_of(500) {
                println!("{:.0?}: {}", start.elapsed(), progress.tally.get("requests"));
            }
            // A run of one request is for one seed, whether or not that passes.
            let is_done = progress.tally.get("requests").max(progress.seeds) >= requests;
            if is_done || progress.failed.len() >= MAX_FAILURES {
                break;
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));

    let Progress { tally, seeds, failed } = progress.into_inner().unwrap();
    let last = first + seeds - 1;
    println!("seeds {first} to {last} in {:.0?}: {:#?}", start.elapsed(), tally.counts);
    assert_eq!(failed, [0; 0], "these seeds failed");
    if first == 0 && requests >= default_requests {
        for name in reached {
            assert!(tally.get(name) > 0, "no seed got as far as `{name}`");
        }
    }
    tally
}

const MAX_FAILURES: usize = 20;
