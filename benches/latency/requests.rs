//! One client at a time: the time that is added to a request, and to an event of its reply.

use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;

use host::trust::Authority;

use crate::conversation::{Conversation, MODEL, Session};
use crate::peers::{Bench, Peer};
use crate::probe::{Probe, percentile};
use crate::upstream::EPOCH;

/// Makes the upstream report true sizes, so that the gateway summarises.
pub const COUNTED: &str = "x-bytes-a-token: 4\r\n";

pub fn sizes() {
    let bench = Bench::with_high_threshold();
    let litellm = Peer::litellm(&bench.home, &format!("http://{}", bench.upstream));
    for (size, rounds) in [(100_000, 400), (2_000_000, 200), (8_000_000, 100), (80_000_000, 15)] {
        // At 80 MB the gateway would summarise for the bytes alone.
        bench.home.set(&[("compaction.enabled", if size < 15_000_000 { "true" } else { "false" })]);
        let mut conversation = bench.grow(size);
        compare(
            &format!("{} MB", size as f64 / 1e6),
            &bench.targets(),
            &mut conversation,
            rounds,
            plain(""),
        );
        // By itself, since its work goes on after its reply and would slow the others.
        if let Some(litellm) = litellm.as_ref().filter(|_| size <= 8_000_000) {
            let targets = [
                ("direct", bench.upstream),
                ("LiteLLM", litellm.address),
                ("pauseless", bench.home.address),
            ];
            compare("", &targets, &mut conversation, 20, plain(""));
        }
    }
    assert_eq!(bench.swaps(), 0);
}

/// The same body to an endpoint that the gateway does not read: what its HTTP libraries cost.
pub fn unread() {
    let bench = Bench::start(&[]);
    let mut probes = bench.targets().map(|(_, address)| Probe::to(address));
    probes.iter_mut().for_each(|probe| probe.path = "/v1/files?beta=true");
    compare_probes("0.1 MB", "nginx", probes, &mut Conversation::of_size(100_000), 400, plain(""));
}

pub fn swap() {
    for (size, rounds) in [(8_000_000, 100), (80_000_000, 15)] {
        let bench = Bench::start(&[(&format!("models.{MODEL}.window"), "100M")]);
        let mut conversation = Conversation::of_size(size);
        let mut probe = Probe::to(bench.home.address);
        while bench.swaps() == 0 {
            conversation.extend(3);
            probe.time(&conversation, COUNTED, &conversation.body());
            std::thread::sleep(Duration::from_millis(200));
        }
        // The archive is still being written, as it would be just after a swap.
        compare(
            &format!("{} MB", size / 1_000_000),
            &bench.targets(),
            &mut conversation,
            rounds,
            plain(COUNTED),
        );
    }
}

pub fn variants() {
    for size in [2_000_000, 20_000_000] {
        let bench = Bench::start(&[("compaction.enabled", "false")]);
        let label = |what| format!("{what}, {} MB", size / 1_000_000);
        let mut conversation = Conversation::of_size(size);
        compare(&label("gzip"), &bench.targets(), &mut conversation, 15, |conversation| {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(&conversation.body()).unwrap();
            ("content-encoding: gzip\r\n", encoder.finish().unwrap())
        });

        let first = (0..7).map(|_| {
            bench.home.kill_gateway();
            bench.home.serve();
            Probe::to(bench.home.address).time(&conversation, "", &conversation.body())
        });
        println!(
            "{:<24}{:.2} ms in all",
            label("after a restart"),
            percentile(&first.collect::<Vec<_>>(), 50)
        );

        let runtime = tokio::runtime::Runtime::new().unwrap();
        let reply = async |body: axum::body::Body| {
            use http_body_util::BodyExt;
            let mut body = body;
            while body.frame().await.is_some() {}
            let chunks = futures_util::stream::iter([Ok::<_, std::io::Error>(
                claude::api::reply::text_reply("m", "m", "ok", true),
            )]);
            ([("content-type", "text/event-stream")], axum::body::Body::from_stream(chunks))
        };
        let router = axum::Router::new().fallback(reply);
        let direct = runtime.block_on(testkit::net::serve(router.clone()));
        let (address, ca) = runtime.block_on(testkit::net::serve_tls(router, "127.0.0.1"));
        let (url, ca) = (format!("https://{address}"), bench.home.write("ca.pem", ca));
        bench.home.set(&[("upstream.url", &url), ("upstream.extra_ca", ca.to_str().unwrap())]);
        let nginx = Peer::nginx(&bench.home, &url);
        let targets =
            [("direct", direct), ("nginx", nginx.address), ("pauseless", bench.home.address)];
        compare(&label("TLS upstream"), &targets, &mut conversation, 40, plain(""));
    }
}

/// The modes in which the client speaks TLS to the gateway. nginx gets TLS too, with no tunnel.
pub fn modes() {
    let bench = Bench::start(&[("compaction.enabled", "false")]);
    let authority = Authority::load_or_create(&bench.home.paths, claude::app::API_HOST).unwrap();
    let leaf = authority.issue(claude::app::API_HOST, jiff::Timestamp::now()).unwrap();
    let nginx = Peer::nginx_with_tls(&bench.home, &format!("http://{}", bench.upstream), &leaf);
    for (size, rounds) in [(100_000, 400), (2_000_000, 100), (20_000_000, 30)] {
        for mode in ["proxy", "hosts"] {
            let probes = [
                Probe::to(bench.upstream),
                Probe::encrypted(nginx.address, &authority.certificate, false),
                Probe::encrypted(bench.home.address, &authority.certificate, mode == "proxy"),
            ];
            let label = format!("{mode}, {} MB", size as f64 / 1e6);
            compare_probes(
                &label,
                "nginx",
                probes,
                &mut Conversation::of_size(size),
                rounds,
                plain(""),
            );
        }
    }
}

pub fn events() {
    let bench = Bench::start(&[]);
    let conversation = Conversation::of_size(100_000);
    let mut delays = [(); 3].map(|()| Vec::new());
    for _ in 0..4 {
        for ((_, address), delays) in bench.targets().into_iter().zip(&mut delays) {
            Probe::to(address).exchange(
                &conversation,
                "x-stamps: 1\r\n",
                &conversation.body(),
                |chunk| {
                    let now = EPOCH.elapsed().as_nanos() as f64;
                    let stamps = str::from_utf8(chunk).unwrap().split('@').skip(1).step_by(2);
                    delays.extend(stamps.map(|stamp| (now - stamp.parse::<f64>().unwrap()) / 1e3));
                },
            );
        }
    }
    for ((name, _), own) in bench.targets().into_iter().zip(&delays).skip(1) {
        let added = |rank| percentile(own, rank) - percentile(&delays[0], rank);
        println!(
            "{name:<12}adds {:.0} µs to an event at p50, {:.0} µs at p99",
            added(50),
            added(99)
        );
    }
}

impl Bench {
    /// A gateway that summarises a history of 8 MB only once it is [`COUNTED`].
    pub fn with_high_threshold() -> Self {
        Self::start(&[(&format!("models.{MODEL}.window"), "100M"), ("compaction.threshold", "1M")])
    }

    /// A conversation that the gateway has seen grow, and so holds in many pieces.
    pub fn grow(&self, size: usize) -> Conversation {
        let (mut conversation, mut probe) =
            (Conversation::of_size(0), Probe::to(self.home.address));
        for step in 1..=100 {
            conversation.grow_to(size / 100 * step);
            probe.time(&conversation, "", &conversation.body());
        }
        conversation
    }

    pub fn targets(&self) -> [(&'static str, SocketAddr); 3] {
        [("direct", self.upstream), ("nginx", self.nginx.address), ("pauseless", self.home.address)]
    }
}

pub fn plain<S: Session>(headers: &'static str) -> impl Fn(&S) -> (&'static str, Vec<u8>) {
    move |conversation| (headers, conversation.body())
}

fn compare(
    label: &str,
    targets: &[(&str, SocketAddr); 3],
    conversation: &mut Conversation,
    rounds: usize,
    encode: impl Fn(&Conversation) -> (&'static str, Vec<u8>),
) {
    let probes = targets.map(|(_, address)| Probe::to(address));
    compare_probes(label, targets[1].0, probes, conversation, rounds, encode);
}

/// Each round sends the same new request to the direct path, the peer and the gateway, in a shuffled
/// order. What one adds is its difference from the direct path in that round. Returns that of the peer
/// and of the gateway.
pub fn compare_probes<S: Session>(
    label: &str,
    peer_name: &str,
    mut probes: [Probe; 3],
    conversation: &mut S,
    rounds: usize,
    encode: impl Fn(&S) -> (&'static str, Vec<u8>),
) -> [f64; 2] {
    let mut added = [Vec::new(), Vec::new()];
    let (mut order, mut rng) = ([0, 1, 2], fastrand::Rng::with_seed(0));
    let (size, mut age) = (conversation.body().len(), 0);
    while added[0].len() < rounds {
        // A small conversation would soon be of another size.
        if conversation.body().len() > size + size / 4 {
            (*conversation, age) = (S::of_size(size - size / 8), 0);
        }
        age += 1;
        conversation.extend(3);
        let (headers, body) = encode(conversation);
        let mut times = [0.0; 3];
        rng.shuffle(&mut order);
        for target in order {
            std::thread::sleep(Duration::from_millis(5));
            times[target] = probes[target].time(conversation, headers, &body);
        }
        if age > WARM_UP {
            added.iter_mut().zip(&times[1..]).for_each(|(added, time)| added.push(time - times[0]));
        }
    }
    let [peer, ours] = added.map(|added| percentile(&added, 50));
    println!(
        "{label:<24}{peer_name} adds {peer:.3} ms, pauseless {ours:.3} ms: {:.3}×",
        ours / peer
    );
    [peer, ours]
}

const WARM_UP: usize = 3;
