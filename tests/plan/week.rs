//! A week of sessions, charged to the simulator's meter and recorded in a ledger.
//!
//! The sessions are made up, or with `TRACES=FOLDER` they are drawn from traces as `estimate` reads.

use std::time::Duration;

use config::models::Models;
use config::plan::Plan;
use engine::cost::plan::{Level, Reading};
use fastrand::Rng;
use jiff::Timestamp;
use sim::{Meter, Tariff, Usage};
use store::ledger::{Entry, Ledger, PlanEntry};
use testkit::Home;

const MODEL: &str = "claude-opus-5-6";
const SESSIONS_A_DAY: usize = 12;
const DAY: f64 = 86_400.0;
const WORKING_HOURS: f64 = 12.0;

#[derive(Clone, Copy)]
struct Request {
    /// In seconds.
    start: f64,
    took: f64,
    usage: Usage,
}

pub struct Week {
    pub tariff: Tariff,
    /// In order of time. The session is `None` for a request on another device.
    requests: Vec<(Option<usize>, Request)>,
}

impl Week {
    /// Sessions start at random in each day's working hours, and so overlap. Those on another
    /// device make up a fifth of the use. The allowances are a little above the use.
    pub fn new(seed: u64, tariff: Tariff) -> Self {
        let mut random = Rng::with_seed(seed);
        let (mut requests, mut here, mut elsewhere) = (Vec::new(), 0.0, 0.0);
        for number in 0..7 * SESSIONS_A_DAY {
            let start = random.u8(..7) as f64 * DAY + random.f64() * WORKING_HOURS * 3_600.0;
            let session = session(&mut random).into_iter();
            let session = session.map(|it| Request { start: start + it.start, ..it });
            let session: Vec<_> = session.filter(|request| request.start < 7.0 * DAY).collect();
            let dollars: f64 = session.iter().map(|it| tariff.dollars(MODEL, it.usage)).sum();
            let is_here = elsewhere + dollars / 2.0 > here / 4.0;
            *(if is_here { &mut here } else { &mut elsewhere }) += dollars;
            requests
                .extend(session.into_iter().map(|request| (is_here.then_some(number), request)));
        }
        requests.sort_by(|a, b| a.1.start.total_cmp(&b.1.start));
        let weekly = (here + elsewhere) / 0.8;
        Self { tariff: Tariff { weekly, five_hour: weekly / 6.0, ..tariff }, requests }
    }

    /// Records the first `days` in the home's ledger. Returns the dollars that they were charged,
    /// here and elsewhere.
    pub fn record(&self, home: &Home, days: f64) -> (f64, f64) {
        let (meter, ledger) = (Meter::new(self.tariff), Ledger::open(&home.paths).unwrap());
        let monday = Timestamp::now() - Duration::from_secs_f64(7.0 * DAY);
        let (mut entries, mut here, mut elsewhere) = (Vec::new(), 0.0, 0.0);
        for (session, request) in self.requests.iter().filter(|it| it.1.start < days * DAY) {
            let (started, usage) = (monday + Duration::from_secs_f64(request.start), request.usage);
            let headers = meter.serve(started.try_into().unwrap(), MODEL, usage);
            let Some(session) = session else {
                elsewhere += self.tariff.dollars(MODEL, usage);
                continue;
            };
            here += self.tariff.dollars(MODEL, usage);
            let level = |limit: &str| {
                let value = |field| {
                    let name = format!("anthropic-ratelimit-unified-{limit}-{field}");
                    headers.iter().find(|header| header.0 == name).unwrap().1.as_str()
                };
                let resets = Timestamp::from_second(value("reset").parse().unwrap()).ok();
                Some(Level { used: value("utilization").parse().unwrap(), resets })
            };
            entries.push(Entry {
                started,
                took: Duration::from_secs_f64(request.took),
                session: format!("session-{session}"),
                model: MODEL.into(),
                prices: Models::default().get(MODEL, false).prices,
                plan: Some(PlanEntry {
                    assumes_api_rates: false,
                    account: "subscription 0001".into(),
                    weights: Plan::default().weights(),
                    reading: Reading { five_hour: level("5h"), weekly: level("7d") },
                }),
                usage: engine::cost::Usage {
                    input: usage.input,
                    output: usage.output,
                    cache_read: usage.cache_read,
                    cache_write_5m: 0,
                    cache_write_1h: usage.cache_write_1h,
                },
                ..Entry::default()
            });
        }
        entries.into_iter().for_each(|entry| ledger.record(entry));
        ledger.flush().unwrap();
        (here, elsewhere)
    }
}

fn session(random: &mut Rng) -> Vec<Request> {
    let Some(folder) = std::env::var_os("TRACES") else { return made_up_session(random) };
    let mut paths: Vec<_> =
        std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "csv"));
    paths.sort();
    let mut trace = csv::Reader::from_path(random.choice(paths).unwrap()).unwrap();
    let rows = trace.deserialize::<std::collections::HashMap<String, String>>().map(|row| {
        let row = row.unwrap();
        let number = |name: &str| row[name].parse::<f64>().unwrap_or(0.0);
        let [context, cache_read, cache_write_1h, output] =
            ["context", "cache_read", "cache_write", "output"].map(|name| number(name) as u64);
        let input = context - cache_read - cache_write_1h;
        let usage = Usage { input, cache_read, cache_write_1h, output, ..Usage::default() };
        Request { start: number("t"), took: number("dur"), usage }
    });
    rows.collect()
}

/// Sessions differ in their length, their growth and how much the model writes.
fn made_up_session(random: &mut Rng) -> Vec<Request> {
    let (growth, output) = (random.u64(500..4_000), random.u64(200..2_000));
    let (mut start, mut cached) = (0.0, 0);
    let requests = (0..random.u32(4..16).pow(2)).map(|_| {
        let added = if cached == 0 { random.u64(15_000..60_000) } else { random.u64(..2 * growth) };
        let output = random.u64(..2 * output);
        let usage = Usage { cache_read: cached, cache_write_1h: added, output, ..Usage::default() };
        let request = Request { start, took: 2.0 + output as f64 / 80.0, usage };
        start += request.took + random.f64() * if random.u8(..12) == 0 { 600.0 } else { 10.0 };
        cached += added;
        request
    });
    requests.collect()
}
