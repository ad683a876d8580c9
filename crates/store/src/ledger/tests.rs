use config::compaction::Trigger;
use config::models::Models;
use engine::cost::{Lifetime, Miss, RequestMetrics, Usage};

use super::*;

struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn open(&self) -> Ledger {
        Ledger::open(&Paths::under(self.0.path())).unwrap()
    }
}

/// Minutes after some noon of the computer's time zone.
fn at(minute: i64) -> Timestamp {
    let noon = TimeZone::system().to_timestamp(jiff::civil::date(2027, 1, 5).at(12, 0, 0, 0));
    noon.unwrap() + jiff::SignedDuration::from_mins(minute)
}

fn entry(minute: i64, kind: Kind, usage: Usage) -> Entry {
    Entry {
        started: at(minute),
        session: "alpha".into(),
        client: "claude".into(),
        repository: Some("/code/one".into()),
        model: "claude-opus-5-5".into(),
        prices: Models::default().get("claude-opus-5-5", false).prices,
        kind,
        usage,
        ..Entry::default()
    }
}

fn turn(minute: i64, history: u64, sent: u64, read: u64) -> Entry {
    let shape = RequestMetrics {
        lifetime: Some(Lifetime::Hour),
        client_limit: 967_000,
        view: (history != sent).then_some(1),
        head: 0,
        client_bytes: history * 4,
        sent_bytes: sent * 4,
    };
    Entry {
        shape: Some(shape),
        ..entry(minute, Kind::Turn, Usage::cached(sent, read, Lifetime::Hour))
    }
}

fn keep_warm(minute: i64) -> Entry {
    entry(minute, Kind::KeepWarm, Usage::cached(100_000, 100_000, Lifetime::Hour))
}

fn cents(dollars: f64) -> i64 {
    (dollars * 100.0).round() as i64
}

#[test]
fn a_swap_is_first_a_loss_and_then_a_saving_across_a_restart() {
    let home = Home::new();
    let ledger = home.open();
    ledger.record(turn(0, 300_000, 300_000, 0));
    let summary = entry(1, Kind::Summary, Usage::of_summary(300_000, 300_000));
    ledger.record(Entry { trigger: Some(Trigger::Size), ..summary });
    ledger.record(turn(3, 300_000, 50_000, 0));
    let totals = ledger.report(&Filter::default()).unwrap().total;
    assert_eq!([totals.summary_dollars, totals.extra_write_dollars].map(cents), [22, 40]);
    assert_eq!(cents(totals.saved_dollars()), 6 - 22 - 40);

    ledger.record(turn(4, 300_000, 50_000, 50_000));
    drop(ledger);
    let ledger = home.open();
    (5..24).for_each(|minute| ledger.record(turn(minute, 300_000, 50_000, 50_000)));
    let totals = ledger.report(&Filter::default()).unwrap().total;
    assert_eq!((totals.requests, cents(totals.saved_dollars())), (22, -56 + 20 * 5));

    let series = ledger.series("alpha", 22).unwrap();
    assert_eq!((series[0].kind, series[0].trigger), (Kind::Summary, Some(Trigger::Size)));
    assert_eq!((series[1].context, series[1].twin_context), (50_000, 300_000));
    assert_eq!((series[1].miss, series[2].miss), (Some(Miss::Swap), None));
}

#[test]
fn a_subagent_has_a_baseline_of_its_own() {
    let home = Home::new();
    let ledger = home.open();
    ledger.record(turn(0, 300_000, 50_000, 0));
    ledger.record(Entry { agent: Some("helper".into()), ..turn(1, 10_000, 10_000, 0) });
    ledger.record(turn(2, 301_000, 51_000, 50_000));
    let series = ledger.series("alpha", 10).unwrap();
    let baselines: Vec<_> = series.iter().map(|point| point.twin_context).collect();
    assert_eq!(baselines, [300_000, 10_000, 301_000]);
}

#[test]
fn groups_and_filters_divide_the_same_total() {
    let home = Home::new();
    let ledger = home.open();
    ledger.record(turn(0, 100_000, 100_000, 0));
    ledger.record(turn(24 * 60, 100_000, 100_000, 0));
    let other = Entry { session: "beta".into(), repository: None, ..turn(24 * 60 + 1, 9, 9, 0) };
    ledger.record(Entry { model: "novel".into(), prices: None, client: "codex".into(), ..other });

    let report = ledger.report(&Filter::default()).unwrap();
    assert_eq!(report.by_session[1].repository.as_deref(), Some("/code/one"));
    let rows = |groups: Vec<Group>| -> Vec<_> {
        groups.iter().map(|it| format!("{} {}", it.key, it.totals.requests)).collect()
    };
    assert_eq!(rows(report.by_day), ["2027-01-06 2", "2027-01-05 1"]);
    assert_eq!(rows(report.by_session), ["beta 1", "alpha 2"]);
    assert_eq!(rows(report.by_repository), ["/code/one 2", " 1"]);
    assert_eq!(rows(report.by_model), ["claude-opus-5-5 2", "novel 1"]);
    assert_eq!(rows(report.by_client), ["claude 2", "codex 1"]);

    let count = |filter| ledger.report(&filter).unwrap().total.requests;
    assert_eq!(count(Filter { since: "2027-01-06".parse().ok(), ..Filter::default() }), 2);
    assert_eq!(count(Filter { session: Some("be".into()), ..Filter::default() }), 1);
    assert_eq!(count(Filter { session: Some("%".into()), ..Filter::default() }), 0);
    assert_eq!(count(Filter { repository: Some("/code/one".into()), ..Filter::default() }), 2);
    assert_eq!(count(Filter { client: Some("codex".into()), ..Filter::default() }), 1);
    assert_eq!(ledger.series("beta", 1).unwrap()[0].dollars, None);
}

#[test]
fn the_days_idle_spending_outlives_forget_and_a_restart_but_not_the_day() {
    let home = Home::new();
    let ledger = home.open();
    ledger.record(keep_warm(0));
    ledger.record(Entry { prices: None, session: "beta".into(), ..keep_warm(1) });
    for trigger in [Trigger::Idle, Trigger::Size] {
        let summary = entry(2, Kind::Summary, Usage::of_summary(200_000, 200_000));
        ledger.record(Entry { trigger: Some(trigger), ..summary });
    }
    // A late record of yesterday's does not start today anew.
    ledger.record(keep_warm(-24 * 60));
    assert_eq!(cents(ledger.spent_today(at(3)).idle), 2 + 5 + 20);

    ledger.forget(Some("alpha")).unwrap();
    assert_eq!(ledger.report(&Filter::default()).unwrap().total.keep_warm_reads, 1);
    assert_eq!(ledger.series("alpha", 10).unwrap(), []);
    ledger.forget(None).unwrap();
    assert_eq!(ledger.report(&Filter::default()).unwrap().total, Totals::default());
    drop(ledger);

    let file = std::fs::read(home.0.path().join("ledger.db")).unwrap();
    assert!(!file.windows(9).any(|bytes| bytes == b"/code/one"));
    let ledger = home.open();
    assert_eq!(cents(ledger.spent_today(at(3)).idle), 27);
    assert_eq!(ledger.spent_today(at(24 * 60)), Spending::default());
}

#[test]
fn rows_reach_the_file_unasked() {
    let home = Home::new();
    let (writer, reader) = (home.open(), home.open());
    writer.record(keep_warm(0));
    let arrived = (0..200).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        !reader.series("alpha", 1).unwrap().is_empty()
    });
    assert!(arrived);
}

#[test]
fn a_batch_that_cannot_be_written_is_reported_and_kept() {
    let home = Home::new();
    let ledger = home.open();
    let refuse = |on: bool| ledger.shared.connection.lock().pragma_update(None, "query_only", on);
    refuse(true).unwrap();
    ledger.record(turn(0, u64::MAX / 4, u64::MAX / 4, 0));
    assert!(ledger.flush().is_err() && ledger.error().is_some());
    refuse(false).unwrap();
    assert_eq!(ledger.report(&Filter::default()).unwrap().total.requests, 1);
    assert_eq!(ledger.error(), None);
}
