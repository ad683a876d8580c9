//! How long each view takes with a year in the ledger, and what an open page does to the gateway's
//! latency. It needs Chromium: `docs/dashboard.md` has the command.

#[path = "../latency/conversation.rs"]
#[allow(dead_code, reason = "the latency benchmark uses the rest")]
mod conversation;
#[path = "../latency/probe.rs"]
#[allow(dead_code, reason = "the latency benchmark uses the rest")]
mod probe;
#[path = "../latency/upstream.rs"]
mod upstream;
mod year;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;
use serde_json::value::RawValue;
use store::checkpoints::Checkpoints;
use store::ledger::Ledger;
use testkit::Home;

use conversation::{Conversation, Session};
use probe::{Probe, percentile};
use testkit::Browser;

fn main() -> anyhow::Result<()> {
    let home = Home::new(&format!("http://{}", upstream::start()));
    fill(&home)?;
    home.serve();
    let mut browser = Browser::signed_in(&home);
    views(&home, &mut browser)?;
    latency(&home, &mut browser);
    Ok(())
}

/// The ledger has the whole year, and the last month's sessions still have their records.
fn fill(home: &Home) -> anyhow::Result<()> {
    let (ledger, now) = (Ledger::open(&home.paths)?, Timestamp::now());
    let checkpoints = Checkpoints::open(Some(&home.paths.database()))?;
    for row in 0..year::ROWS {
        let entry = year::entry(row, now)?;
        if row % 80 == 2 && row > year::ROWS / 12 * 11 {
            let id = ::conversation::ConversationId::main(&entry.session);
            let title = format!("The first prompt of session {row}");
            let record =
                json!({ "title": title, "model": entry.model, "last_used": entry.started });
            checkpoints.save_conversation(&id, now, Some(&record), &[])?;
        }
        ledger.record(entry);
        if row % 5_000 == 0 {
            ledger.flush()?;
        }
    }
    Ok(())
}

fn views(home: &Home, browser: &mut Browser) -> anyhow::Result<()> {
    let longest = year::session(0);
    let views = [
        ("overview, 7 days", "overview/7", "/overview?days=7", ".chart canvas"),
        ("overview, all", "overview/all", "/overview", ".chart canvas"),
        ("sessions", "sessions", "/history", ".sessions td"),
        (
            "longest session",
            &format!("sessions/{longest}"),
            &format!("/history/{longest}"),
            "canvas",
        ),
        ("settings", "settings", "/settings", "[id='compaction.form']"),
    ];
    println!("{:<20}{:>12}{:>16}", "median of 9, ms", "its data", "until drawn");
    for (name, view, route, selector) in views {
        let (mut data, mut drawn) = (Vec::new(), Vec::new());
        for _ in 0..9 {
            browser.step(json!(["timeView", "#/settings/storage", "[id='storage.keep']"]));
            let start = Instant::now();
            home.client().get::<Box<RawValue>>(route)?;
            data.push(start.elapsed().as_secs_f64() * 1e3);
            drawn.extend(browser.step(json!(["timeView", format!("#/{view}"), selector])).as_f64());
        }
        println!("{name:<20}{:>12.0}{:>16.0}", percentile(&data, 50), percentile(&drawn, 50));
    }
    Ok(())
}

/// The pages take turns, so that the computer's own drift falls on all alike.
fn latency(home: &Home, browser: &mut Browser) {
    let pages = [
        ("no page open", "about:blank".to_owned()),
        ("overview, all", format!("{}/#/overview/all", home.url())),
        ("sessions", format!("{}/#/sessions", home.url())),
    ];
    let conversation = Conversation::of_size(2_000_000);
    let (mut probe, body) = (Probe::to(home.address), conversation.body());
    let mut samples = pages.each_ref().map(|_| Vec::new());
    for _ in 0..4 {
        for ((_, url), samples) in pages.iter().zip(&mut samples) {
            browser.step(json!(["open", url]));
            std::thread::sleep(Duration::from_secs(1));
            for _ in 0..250 {
                samples.push(probe.time(&conversation, "", &body));
                std::thread::sleep(Duration::from_millis(15));
            }
        }
    }
    println!("\n{:<20}{:>8}{:>8}{:>8}", "2 MB request, ms", "p50", "p90", "p99");
    for ((name, _), samples) in pages.iter().zip(samples) {
        let [p50, p90, p99] = [50, 90, 99].map(|rank| percentile(&samples, rank));
        println!("{name:<20}{p50:>8.2}{p90:>8.2}{p99:>8.2}");
    }
}
