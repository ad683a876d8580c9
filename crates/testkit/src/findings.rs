//! A model whose summaries are numbered, so that a test can tell which of them a request carries.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sim::{Record, Reply, Sim};

/// Makes each section of the gateway's Nth summary say `SECTION-N.`, such as `decisions-2.`. The
/// state is padded with `padding` bytes.
pub fn number_summaries(sim: &Sim, padding: usize) {
    let count = AtomicUsize::new(0);
    sim.set_model(move |request| {
        let number = request.kind.is_summary().then(|| count.fetch_add(1, Relaxed) + 1)?;
        let section = |tag| {
            let rest = match tag {
                "goal" => request.chain().to_string(),
                "state" => "fact ".repeat(padding / 5),
                _ => String::new(),
            };
            format!("<{tag}>{tag}-{number}. {rest}</{tag}>\n")
        };
        let tags = ["goal", "rules", "decisions", "state", "questions", "next"];
        Some(Reply::text(tags.map(section).concat()))
    });
}

/// The numbers of the summaries whose `section` the request has, in ascending order. A number is
/// listed as often as its section occurs.
pub fn numbers_in(record: &Record, section: &str) -> Vec<usize> {
    let body = String::from_utf8_lossy(&record.body);
    let times =
        |number| std::iter::repeat_n(number, body.matches(&format!("{section}-{number}.")).count());
    (1..100).flat_map(times).collect()
}
