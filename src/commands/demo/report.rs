//! What the demo prints.

use std::io;
use std::time::Duration;

use config::units::{Dollars, Tokens};
use control::EventKind;

use crate::terminal::say;

/// The figures of one run of the scripted session.
pub struct Outcome {
    /// The context of each step of the conversation.
    pub contexts: Vec<u64>,
    pub swaps: usize,
    pub pauses: usize,
    pub waited: Duration,
    pub dollars: f64,
}

pub fn opening() -> io::Result<()> {
    say("A SIMULATION: a scripted session against a stand-in for the API, on a fast clock.\n\
         The gateway is the real one, with its default settings. No account and no network are used.\n\n\
         Three prompts start long tool loops, with a lunch break between. Claude Code would show:\n")
}

pub fn notice(since_start: Duration, kind: &EventKind) -> io::Result<()> {
    let minutes = since_start.as_secs() / 60;
    say(format!("  {}:{:02}  pauseless: {kind}", minutes / 60, minutes % 60))
}

pub fn comparison(with: &Outcome, without: &Outcome) -> io::Result<()> {
    let largest = |outcome: &Outcome| outcome.contexts.iter().copied().max().unwrap_or(0);
    let top = largest(with).max(largest(without));
    say(format!("\nThe context of each request, from 0 to {}:\n", Tokens(top)))?;
    say(format!("  {:<WIDTH$}  with pauseless", "without pauseless"))?;
    for row in (0..HEIGHT).rev() {
        say(
            format!("  {}  {}", chart_row(without, top, row), chart_row(with, top, row)).trim_end()
        )?;
    }
    type Figure<'a> = &'a dyn Fn(&Outcome) -> String;
    let rows: [(&str, Figure); 7] = [
        ("Requests", &|it| it.contexts.len().to_string()),
        ("Largest context", &|it| Tokens(largest(it)).to_string()),
        ("Tokens sent", &|it| Tokens(it.contexts.iter().sum()).to_string()),
        ("Summaries swapped in", &|it| it.swaps.to_string()),
        ("Pauses to compact", &|it| it.pauses.to_string()),
        ("Time spent waiting", &|it| format!("{} s", it.waited.as_secs())),
        ("Cost at API prices", &|it| Dollars(it.dollars).to_string()),
    ];
    say(format!("\n  {:<22}{:>10}{:>10}", "", "without", "with"))?;
    for (name, figure) in rows {
        say(format!("  {name:<22}{:>10}{:>10}", figure(without), figure(with)))?;
    }
    say(format!(
        "\nThis simulated session cost {:.0}% less, summaries included. Short sessions save little or nothing.\n\
         `pauseless estimate` replays your own past sessions, and `pauseless run` starts a real one.",
        100.0 * (1.0 - with.dollars / without.dollars)
    ))
}

/// One line of a bar chart, counted from the bottom.
fn chart_row(outcome: &Outcome, top: u64, row: u64) -> String {
    let column = |column: usize| {
        let context =
            outcome.contexts.get(column * outcome.contexts.len() / WIDTH).copied().unwrap_or(0);
        let eighths = (context * HEIGHT * 8).div_ceil(top.max(1));
        BARS[eighths.saturating_sub(row * 8).min(8) as usize]
    };
    (0..WIDTH).map(column).collect()
}

const WIDTH: usize = 38;
const HEIGHT: u64 = 6;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
