//! What a seed has done, for a failure that the order of threads may not let anyone repeat.

use std::fmt::Arguments;

use sim::{Config, Record};

use crate::promises::summary_in;

const LINES_OF_A_FAILURE: usize = 60;

/// When it is dropped, it prints all of its lines if `TRACE` is set, and the last ones in a panic.
pub struct Trace {
    heading: String,
    lines: Vec<String>,
}

impl Trace {
    pub fn new(seed: u64, config: &Config, settings: Arguments) -> Self {
        let Config { personality, unknowns, openai, too_long, .. } = config;
        let heading = format!(
            "seed {seed}: {settings}, {personality:?}, {unknowns:?}, {openai:?}, {too_long:?}"
        );
        Self { heading, lines: Vec::new() }
    }

    pub fn note(&mut self, line: String) {
        self.lines.push(line);
    }

    pub fn note_request(&mut self, record: &Record) {
        self.note(format!("  {}", describe(record)));
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        let skipped = match std::env::var_os("TRACE") {
            Some(_) => 0,
            None if std::thread::panicking() => self.lines.len().saturating_sub(LINES_OF_A_FAILURE),
            None => return,
        };
        println!("{}\n{}", self.heading, self.lines[skipped..].join("\n"));
    }
}

pub fn describe(record: &Record) -> String {
    let Record { id, kind, model, status, fault, holds_signed_block, thinking_kept, .. } = record;
    let (summary, items) = (summary_in(record), record.chain.items);
    format!(
        "{id} {kind:?} {model} {status} {fault:?}: {items} items, {} tokens, {summary:?}, signed \
         {holds_signed_block}, {thinking_kept} thinking blocks{}{}",
        record.usage.prompt(),
        if record.is_ignored { ", ignored" } else { "" },
        record.error.as_ref().map(|error| format!(", {}", error.message)).unwrap_or_default(),
    )
}
