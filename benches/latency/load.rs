//! Many sessions, long sessions, and none.

use std::time::Duration;

use crate::conversation::{Conversation, Session};
use crate::peers::Bench;
use crate::probe::{Probe, percentile};
use crate::requests::COUNTED;

/// Twenty sessions that each send five requests a second, which is many times a real one's pace.
pub fn busy() {
    let bench = Bench::start(&[]);
    let p99 = bench.targets().map(|(name, address)| {
        let session = move |seed| {
            let (mut conversation, mut probe) =
                (Conversation::of_size(2_000_000), Probe::to(address));
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut times = Vec::new();
            for round in 0..60 {
                std::thread::sleep(Duration::from_millis(rng.u64(..400)));
                conversation.extend(3);
                // Each passes its threshold at another time.
                let headers = if round > 2 * seed + 4 { COUNTED } else { "" };
                times.push(probe.time(&conversation, headers, &conversation.body()));
            }
            times.split_off(3)
        };
        let threads: Vec<_> =
            (0..20).map(|seed| std::thread::spawn(move || session(seed))).collect();
        let times: Vec<_> = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
        println!(
            "{name:<12}p50 {:.2} ms, p99 {:.2} ms",
            percentile(&times, 50),
            percentile(&times, 99)
        );
        percentile(&times, 99)
    });
    println!(
        "p99 {:.2}× nginx's, with {} swaps; {:.0} MiB at the peak",
        p99[2] / p99[1],
        bench.swaps(),
        bench.memory("VmHWM")
    );
}

pub fn memory() {
    let bench = Bench::with_high_threshold();
    let status = format!("/proc/{}/status", bench.home.gateway_pid().unwrap());
    let wake_ups = || crate::peers::field(&status, "voluntary_ctxt_switches");
    std::thread::sleep(Duration::from_secs(1));
    let before = wake_ups();
    std::thread::sleep(Duration::from_secs(20));
    let woken = wake_ups() - before;
    println!(
        "at rest: {:.1} MiB, of which {:.1} its own and the rest pages of the program; woken {woken} times in 20 s",
        bench.memory("VmRSS"),
        bench.memory("RssAnon")
    );

    let (mut conversation, mut probe) = (bench.grow(8_000_000), Probe::to(bench.home.address));
    for (what, headers) in [("one 8 MB session", ""), ("and summarising and archiving it", COUNTED)]
    {
        for _ in 0..50 {
            conversation.extend(3);
            probe.time(&conversation, headers, &conversation.body());
            std::thread::sleep(Duration::from_millis(100));
        }
        println!(
            "{what}: {:.1} MiB at the peak, with {} swaps",
            bench.memory("VmHWM"),
            bench.swaps()
        );
    }
}

pub fn long_loop() {
    let bench = Bench::start(&[("compaction.threshold", "60k")]);
    let (mut conversation, mut probe) = (Conversation::of_size(0), Probe::to(bench.home.address));
    for request in 1..=5_000 {
        conversation.extend(3);
        let body = conversation.body();
        probe.time(&conversation, COUNTED, &body);
        // Still a thousand times a real session's pace, but one that summaries can keep up with.
        std::thread::sleep(Duration::from_millis(5));
        if request % 1_000 == 0 {
            let sent = bench.home.status().conversations[0].sent_tokens / 1_000;
            let (held, memory) = (body.len() as f64 / f64::from(1 << 20), bench.memory("RssAnon"));
            println!(
                "request {request}: the client sends {held:.1} MiB, {sent}k tokens go on, {} swaps, {memory:.1} MiB of its own",
                bench.swaps()
            );
        }
    }
}
